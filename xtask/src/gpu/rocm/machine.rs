//! This machine's AMD GPU: which one it is, and what keeps a ROCm build from using it.

use std::time::Duration;

use camino::Utf8Path;
use itertools::Itertools;

use super::sdk::{self, installed_version};
use crate::formats::manifest::{Asset, Finding, Severity};
use crate::formats::recipe::Policy;
use crate::formats::types::Isa;
use crate::gpu::Machine;
use crate::gpu::machine::{access, render_nodes, variable};
use crate::sys::{Command, files};

/// Each tool is run by its path under the ROCm root, because PATH may lead to another ROCm.
const TOOLS: [(&str, &[&str]); 2] = [("bin/amd-smi", &["static", "--asic"]), ("bin/rocminfo", &[])];

/// A discrete GPU wins over an integrated one.
pub fn best(isas: Vec<Isa>, policy: &Policy) -> Option<String> {
    // An ISA that the policy does not list is probably new and discrete. Choosing it leads to the
    // error that says it is unknown.
    let is_integrated =
        |isa: &Isa| policy.gpus.processors().any(|(known, each)| known == isa && each.integrated);
    isas.into_iter().min_by_key(is_integrated).map(|isa| isa.to_string())
}

/// The ISAs of the GPUs that the amdkfd driver reports.
pub fn from_kernel(sysfs: &Utf8Path) -> Vec<Isa> {
    let nodes = sysfs.join("class/kfd/kfd/topology/nodes");
    let names = files::list(&nodes).unwrap_or_default();
    let numbers = names.iter().filter_map(|name| name.parse().ok()).sorted();

    let isa = |node: u32| {
        let properties = files::read_text(&nodes.join(format!("{node}/properties"))).ok()?;
        let version = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "));
        Isa::from_kfd_version(version?.trim().parse().ok()?)
    };
    numbers.filter_map(isa).collect()
}

/// The ISAs that the tools of an installed ROCm report.
pub fn from_tools(rocm_path: Option<&Utf8Path>, policy: &Policy) -> Option<Vec<Isa>> {
    let root = sdk::locate(rocm_path, &policy.rocm).ok()?;
    TOOLS.iter().find_map(|(tool, arguments)| {
        let said =
            Command::new(root.join(tool)).args(*arguments).run(Duration::from_secs(30)).ok()?;
        let isas: Vec<Isa> = Isa::all_in(&said).collect();
        if isas.is_empty() { None } else { Some(isas) }
    })
}

const NO_DRIVER: &str =
    "load the kernel's amdgpu driver; give a container `--device /dev/kfd --device /dev/dri`";

/// Finds what keeps a ROCm build from using this machine's AMD GPU.
pub fn diagnose(asset: &Asset, machine: &Machine) -> Vec<Finding> {
    let gpus = from_kernel(machine.sysfs);
    let findings = [
        access("/dev/kfd", &["/dev/kfd".into()], NO_DRIVER),
        access("/dev/dri/renderD*", &render_nodes(), NO_DRIVER),
        missing_sdk(asset, machine),
        variable("HSA_OVERRIDE_GFX_VERSION", |value| override_effect(value, asset)),
    ];
    // HIP reads CUDA's variable only if its own is not set.
    let hip_variable = if std::env::var_os("HIP_VISIBLE_DEVICES").is_some() {
        "HIP_VISIBLE_DEVICES"
    } else {
        "CUDA_VISIBLE_DEVICES"
    };
    let names = ["ROCR_VISIBLE_DEVICES", hip_variable];
    let visible = visible(&gpus, names);
    let count_served = |isas: &[Isa]| isas.iter().filter(|isa| asset.isas.contains(isa)).count();
    let hides_served =
        visible.as_deref().map_or(gpus.len() > 1, |seen| count_served(seen) < count_served(&gpus));
    let lists =
        names.map(|name| variable(name, |value| list_effect(value, gpus.len(), hides_served)));
    let unserved = visible.and_then(|visible| unserved_gpu(asset, &gpus, &visible));
    findings.into_iter().chain(lists).chain([unserved]).flatten().collect()
}

/// The GPUs that remain after each of these variables has chosen among them. `None` if one chooses
/// by UUID.
fn visible(gpus: &[Isa], variables: [&str; 2]) -> Option<Vec<Isa>> {
    let mut visible = gpus.to_vec();
    for list in variables.into_iter().filter_map(|name| std::env::var(name).ok()) {
        if list.contains("GPU-") {
            return None;
        }
        let chosen =
            list.split(',').map_while(|entry| visible.get(entry.trim().parse::<usize>().ok()?));
        visible = chosen.cloned().collect();
    }
    Some(visible)
}

/// The engines spread their work over every visible GPU, so one with no code fails even beside one
/// that has.
fn unserved_gpu(asset: &Asset, gpus: &[Isa], visible: &[Isa]) -> Option<Finding> {
    let is_served = |isa: &&Isa| asset.isas.contains(isa);
    let served = gpus.iter().positions(|isa| is_served(&isa)).join(",");
    let others = visible.iter().filter(|isa| !is_served(isa)).unique().join(" and ");
    let poses_as_another =
        std::env::var_os("HSA_OVERRIDE_GFX_VERSION").is_some_and(|value| !value.is_empty());
    if served.is_empty() || others.is_empty() || poses_as_another {
        return None;
    }
    let message = format!(
        "it has no code for this machine's {others}, and the engine uses every visible GPU"
    );
    let remedy = format!("set ROCR_VISIBLE_DEVICES={served}, and no other list of visible devices");
    Some(Finding::new("gpu", Severity::Error, &asset.file.name, message, &remedy))
}

fn missing_sdk(asset: &Asset, machine: &Machine) -> Option<Finding> {
    if !asset.needs_rocm {
        return None;
    }
    let needed = asset.rocm.as_ref()?.major_minor();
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

/// With HSA_OVERRIDE_GFX_VERSION, the runtime loads the code of the named ISA, whatever the GPU is.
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

/// The runtime stops reading a list of visible devices at the first entry that names no GPU.
fn list_effect(value: &str, gpus: usize, hides_served: bool) -> Option<(Severity, String)> {
    let first = value.split(',').next().unwrap_or_default().trim();
    let names_a_gpu =
        first.starts_with("GPU-") || first.parse().is_ok_and(|index: usize| index < gpus.max(1));
    if !names_a_gpu {
        Some((Severity::Error, "hides every GPU".to_owned()))
    } else if hides_served {
        Some((Severity::Warning, "hides the GPUs that it does not list".to_owned()))
    } else {
        None
    }
}
