//! The audit's checks of AMD GPU code. Each has its own file.

mod gpu_code;
mod kernel_data;
mod kernel_packs;

pub use self::gpu_code::served_isas;
use crate::gpu::GpuCheck;

const NO_ISA: &str = "no AMD GPU is claimed";

pub const ALL: [GpuCheck; 3] = [
    GpuCheck {
        name: "gpu-code",
        summary: "The bundle has GPU code, and every fat binary has code for every claimed ISA.",
        run: gpu_code::check,
        applies_to_windows: true,
    },
    GpuCheck {
        name: "kernel-packs",
        summary: "Every `.kpack` file that a library refers to exists for each claimed ISA, at that path from the library's folder.",
        run: kernel_packs::check,
        applies_to_windows: true,
    },
    GpuCheck {
        name: "kernel-data",
        summary: "rocBLAS and hipBLASLt have complete kernel data for each claimed ISA or, with no claim, for each ISA that the engine has code for.",
        run: kernel_data::check,
        applies_to_windows: true,
    },
];
