//! The audit's checks of AMD GPU code, a file each.

mod gpu_code;
mod kernel_data;
mod kernel_packs;

pub use self::gpu_code::served_isas;
use crate::gpu::GpuCheck;

const NO_ISA: &str = "no AMD GPU is claimed";

pub const ALL: [GpuCheck; 3] = [
    GpuCheck { name: "gpu-code", run: gpu_code::check, applies_to_windows: true },
    GpuCheck { name: "kernel-packs", run: kernel_packs::check, applies_to_windows: true },
    GpuCheck { name: "kernel-data", run: kernel_data::check, applies_to_windows: true },
];
