//! Why an install will not use this machine's GPU.

use camino::Utf8Path;
use itertools::Itertools;

use super::{Receipt, Wanted, detect};
use crate::formats::manifest::{Finding, Severity};
use crate::formats::types::{GpuKind, Os};
use crate::gpu::{self, Machine};
use crate::sys::platform;

pub fn diagnose(folder: &Utf8Path, receipt: &Receipt, wanted: &Wanted) -> Vec<Finding> {
    let Receipt { recipe, from, asset, .. } = receipt;
    let words =
        ["crossdock", "install", recipe, "--from", &from.to_string(), "--into", folder.as_str()]
            .map(platform::quote);
    let install = format!("run `{}`", words.join(" "));
    let mut findings = Vec::new();
    let mut error = |check: &str, path: &str, message: String, remedy: &str| {
        findings.push(Finding::new(check, Severity::Error, path, message, remedy));
    };

    if receipt.unfinished.is_some() {
        error("files", Receipt::FILE, "the install is unfinished".to_owned(), &install);
    } else if let Some(path) = receipt.damage(folder) {
        error("files", path.as_str(), "it is missing or changed".to_owned(), &install);
    }
    let archive = &*asset.file.name;
    let other_system = (asset.os != wanted.os).then(|| format!("is for {}", asset.os));
    if let Some(reason) =
        other_system.or_else(|| wanted.why_it_cannot_run(asset, &receipt.cpu_level()))
    {
        error("system", archive, format!("it {reason}"), &install);
    }
    let served = asset.gpus().join(", ");
    match &wanted.gpu {
        // Any maker's GPU will do, also one that Crossdock cannot name.
        _ if asset.gpu_kind() == GpuKind::Vulkan => {}
        _ if asset.gpu_kind() == GpuKind::None => error(
            "gpu",
            archive,
            "it is built for the CPU alone".to_owned(),
            "install a recipe for your GPU; `crossdock plan` lists them",
        ),
        None => error(
            "gpu",
            archive,
            format!("it is for {served}, and the kernel reports no GPU"),
            "check that the GPU's driver is loaded, and that a container is given the device",
        ),
        // A GPU that the table lacks is served by nothing.
        Some(gpu) if !wanted.suits_gpu(asset).unwrap_or(false) => {
            let message = format!("it has code for {served}, and this machine has {gpu}");
            error("gpu", archive, message, &install);
        }
        Some(_) => {}
    }
    let machine =
        Machine { sysfs: &detect::sysfs(), rocm_path: wanted.rocm_path, policy: wanted.policy };
    // Only the drivers of Linux are known.
    if wanted.os == Os::Linux {
        findings.extend(gpu::diagnose(asset, &machine));
    }
    findings
}
