//! What is particular to each kind of GPU: its audit checks, its simulator, how it is found on a
//! machine, and for ROCm its SDK. The plan decides a job's `GpuKind`, and the functions here choose
//! by it.

pub mod adreno;
pub mod ggml;
mod machine;
pub mod rocm;
pub mod simulator;
mod vulkan;

use camino::Utf8Path;

pub use self::machine::Machine;
use self::simulator::SimulatorBuilder;
use crate::formats::artifact::{Artifact, CheckOutcome};
use crate::formats::manifest::{Asset, Finding};
use crate::formats::recipe::Policy;
use crate::formats::types::GpuKind;

/// How the names of the GPU runtimes' environment variables start.
pub const VARIABLE_PREFIXES: [&str; 7] = ["HSA_", "HIP_", "ROCR_", "OCL_", "VK_", "RADV_", "MESA_"];

/// A check of the audit that belongs to one kind of GPU.
pub struct GpuCheck {
    pub name: &'static str,
    /// One sentence for users that says what must hold for the check to pass.
    pub summary: &'static str,
    pub run: fn(&Artifact) -> CheckOutcome,
    pub applies_to_windows: bool,
}

/// The checks of every kind. The audit also reads other people's archives, which have no plan, so
/// each check decides from the claims whether it applies.
pub fn checks() -> impl Iterator<Item = &'static GpuCheck> {
    rocm::CHECKS.iter().chain(&adreno::CHECKS).chain(&vulkan::CHECKS)
}

/// How code of this kind runs on a machine that has no GPU.
pub fn simulator_for(kind: GpuKind) -> Option<&'static dyn SimulatorBuilder> {
    match kind {
        GpuKind::None => None,
        GpuKind::Rocm => Some(&rocm::simulator::Builder),
        GpuKind::OpenCl => Some(&adreno::simulator::Builder),
        GpuKind::Vulkan => Some(&vulkan::lavapipe::Builder),
    }
}

/// An environment variable of this process that could put a simulator in place of the GPU.
pub fn simulator_variable() -> Option<&'static str> {
    let kinds = [GpuKind::Rocm, GpuKind::OpenCl, GpuKind::Vulkan];
    let simulators = kinds.into_iter().filter_map(simulator_for);
    let names = simulators.flat_map(|simulator| simulator.simulator_variables());
    let mut names = names.chain(&["LD_PRELOAD", simulator::journal::VARIABLE]).copied();
    names.find(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

/// This machine's ISA or board, by the name that `--gpu` takes. The tools of an installed ROCm are
/// slow, so they are asked only if the kernel reports no GPU.
pub fn detect(sysfs: &Utf8Path, rocm_path: Option<&Utf8Path>, policy: &Policy) -> Option<String> {
    rocm::machine::best(rocm::machine::from_kernel(sysfs), policy)
        .or_else(|| adreno::detect_board(sysfs, policy))
        .or_else(|| rocm::machine::best(rocm::machine::from_tools(rocm_path, policy)?, policy))
}

/// What keeps an asset from using this machine's GPU: the driver, access to the device, or a
/// variable.
pub fn diagnose(asset: &Asset, machine: &Machine) -> Vec<Finding> {
    match asset.gpu_kind() {
        GpuKind::None => Vec::new(),
        GpuKind::Rocm => rocm::diagnose(asset, machine),
        GpuKind::OpenCl => adreno::diagnose(),
        GpuKind::Vulkan => vulkan::diagnose(),
    }
}
