//! What keeps a ROCm build from this machine's AMD GPU.

use super::sdk::installed_version;
use crate::formats::manifest::{Asset, Finding, Severity};
use crate::formats::types::Isa;
use crate::gpu::Machine;
use crate::gpu::machine::{access, render_nodes, variable};

const NO_DRIVER: &str =
    "load the kernel's amdgpu driver; give a container `--device /dev/kfd --device /dev/dri`";

pub fn diagnose(asset: &Asset, machine: &Machine) -> Vec<Finding> {
    let gpus = super::detect::from_kernel(machine.sysfs).len();
    let findings = [
        access("/dev/kfd", &["/dev/kfd".into()], NO_DRIVER),
        access("/dev/dri/renderD*", &render_nodes(), NO_DRIVER),
        missing_sdk(asset, machine),
        variable("HSA_OVERRIDE_GFX_VERSION", |value| override_effect(value, asset)),
    ];
    // HIP reads CUDA's variable only if its own is not set.
    let of_hip = std::env::var_os("HIP_VISIBLE_DEVICES")
        .map_or("CUDA_VISIBLE_DEVICES", |_| "HIP_VISIBLE_DEVICES");
    let lists = ["ROCR_VISIBLE_DEVICES", of_hip]
        .map(|name| variable(name, |value| list_effect(value, gpus)));
    findings.into_iter().chain(lists).flatten().collect()
}

fn missing_sdk(asset: &Asset, machine: &Machine) -> Option<Finding> {
    let needed = asset.rocm.as_ref().filter(|_| asset.needs_rocm)?.major_minor();
    let found = match installed_version(machine.rocm_path, &machine.policy.rocm) {
        Ok(installed) if installed.major_minor() == needed => return None,
        Ok(installed) => format!("this machine has {installed}"),
        Err(_) => "none was found".to_owned(),
    };
    let message = format!("it needs an installed ROCm {needed}, and {found}");
    let remedy = format!(
        "install ROCm {needed} or name it with --rocm-path, or install a build with ROCm inside"
    );
    Some(Finding::new("sdk", Severity::Error, &asset.file.name, message, &remedy))
}

/// The runtime then loads the code of the ISA that is named, whatever the GPU is.
fn override_effect(value: &str, asset: &Asset) -> Option<(Severity, String)> {
    let numbers: Option<Vec<_>> = value.split('.').map(|part| part.parse::<u16>().ok()).collect();
    let isa = match numbers.as_deref() {
        Some(&[major, minor, step]) => Isa::from_kfd_version(
            u32::from(major) * 10_000 + u32::from(minor) * 100 + u32::from(step),
        ),
        _ => None,
    };
    match isa {
        _ if value.is_empty() => None,
        None => Some((Severity::Error, "is not a version such as 11.0.0".to_owned())),
        Some(isa) if asset.isas.contains(&isa) => {
            Some((Severity::Warning, format!("runs the code for {isa} on any GPU")))
        }
        Some(isa) => {
            Some((Severity::Error, format!("asks for {isa}, and this build has no code for it")))
        }
    }
}

/// A list ends at its first entry that names no GPU.
fn list_effect(value: &str, gpus: usize) -> Option<(Severity, String)> {
    let first = value.split(',').next().unwrap_or_default().trim();
    let names_a_gpu =
        first.starts_with("GPU-") || first.parse().is_ok_and(|index: usize| index < gpus.max(1));
    match names_a_gpu {
        false => Some((Severity::Error, "hides every GPU".to_owned())),
        true => (gpus > 1)
            .then(|| (Severity::Warning, "hides the GPUs that it does not list".to_owned())),
    }
}
