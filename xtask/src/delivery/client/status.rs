//! Checks an install against this machine. `status` says whether it needs an update, and `diagnose`
//! says why it would not use the GPU.

use camino::Utf8Path;
use derive_more::Display;
use itertools::Itertools;
use serde::Serialize;

use super::choose::Offer;
use super::{Receipt, Wanted, wanted};
use crate::delivery::store;
use crate::formats::manifest::signatures::Trust;
use crate::formats::manifest::{Finding, Severity};
use crate::formats::types::{Destination, GpuKind, Os};
use crate::gpu::{self, Machine};
use crate::sys::{Error, Result, platform, ui};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[display("not installed")]
    NotInstalled,
    /// The install is unfinished, damaged or withdrawn, does not suit this machine, or is not the
    /// requested tag.
    #[display("update required")]
    UpdateRequired,
    /// The install works, and a later release suits this machine too.
    #[display("update available")]
    UpdateAvailable,
    #[display("installed")]
    Installed,
}

/// Returns the state, and a sentence that explains it.
pub fn status(
    folder: &Utf8Path,
    receipt: &Receipt,
    wanted: &Wanted,
    from: &Destination,
) -> Result<(State, String)> {
    let Receipt { tag, asset, .. } = receipt;
    if receipt.unfinished.is_some() {
        return Ok((State::UpdateRequired, format!("the install of {tag} is unfinished")));
    }
    if let Some(path) = receipt.damage(folder) {
        return Ok((State::UpdateRequired, format!("{path} is missing or changed")));
    }
    if !wanted.is_served_by(asset)? {
        let rocm = asset.rocm.as_ref().map(|rocm| format!(" with ROCm {rocm}")).unwrap_or_default();
        let target = &asset.target;
        let os = asset.os;
        let why = format!("it is for {target} on {os}{rocm}, which is not what this machine needs");
        return Ok((State::UpdateRequired, why));
    }
    if let Some(reason) = wanted.obstacle(asset, &receipt.cpu_level()) {
        return Ok((State::UpdateRequired, format!("it {reason}")));
    }
    if let Some(other) = &wanted.tag
        && !wanted.has_tag(tag, asset)
    {
        return Ok((State::UpdateRequired, format!("the requested tag is {other}")));
    }
    let as_asked = (State::Installed, "it is the requested tag".to_owned());
    match compare_with_store(receipt, wanted, from) {
        Ok(status @ (State::UpdateRequired, _)) => Ok(status),
        Ok(_) if wanted.tag.is_some() => Ok(as_asked),
        Err(error) if wanted.tag.is_some() => {
            ui::warn(format!("cannot check whether {tag} was withdrawn: {}", error.cause()));
            Ok(as_asked)
        }
        // A problem with the store must not give exit code 1, which would mean that the install is
        // broken.
        result => result.map_err(Error::into_cannot_run),
    }
}

fn compare_with_store(
    receipt: &Receipt,
    wanted: &Wanted,
    from: &Destination,
) -> Result<(State, String)> {
    let tag = &receipt.tag;
    let store = store::open(from)?;
    let offer = Offer::of(&*store, &receipt.recipe, &[tag])?;
    if let Some(withdrawal) = offer.withdrawal_of(tag) {
        return Ok((State::UpdateRequired, withdrawal));
    }
    let nothing_later = (State::Installed, format!("{from} has nothing later"));
    if wanted.tag.is_some() {
        return Ok(nothing_later);
    }
    let trust = receipt.trust()?.unwrap_or(Trust::Unchecked);
    let latest = offer.choose(wanted, &trust)?.sealed.manifest;
    if latest.tag == *tag || Some(latest.version()) < offer.version_of(receipt) {
        return Ok(nothing_later);
    }
    Ok((State::UpdateAvailable, format!("{from} has {}", latest.tag)))
}

/// Lists the reasons why an install would not use this machine's GPU.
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
    let archive = asset.file.name.as_str();
    let obstacle = if asset.os == wanted.os {
        wanted.why_it_cannot_run(asset, &receipt.cpu_level())
    } else {
        Some(format!("is for {}", asset.os))
    };
    if let Some(reason) = obstacle {
        error("system", archive, format!("it {reason}"), &install);
    }
    let served = asset.gpus().join(", ");
    match &wanted.gpu {
        // Vulkan runs on any vendor's GPU, including one that Crossdock does not know.
        _ if asset.gpu_kind() == GpuKind::Vulkan => {}
        _ if asset.gpu_kind() == GpuKind::None => error(
            "gpu",
            archive,
            "it is a CPU-only build".to_owned(),
            "install a recipe for your GPU; `crossdock plan` lists them",
        ),
        None => error(
            "gpu",
            archive,
            format!("it is for {served}, and the kernel reports no GPU"),
            "check that the GPU's driver is loaded, and that any container has access to the device",
        ),
        // No asset supports a GPU that is missing from the GPU table.
        Some(gpu) if !wanted.suits_gpu(asset).unwrap_or(false) => {
            let message = format!("it has code for {served}, and this machine has {gpu}");
            error("gpu", archive, message, &install);
        }
        Some(_) => {}
    }
    let machine =
        Machine { sysfs: &wanted::sysfs(), rocm_path: wanted.rocm_path, policy: wanted.policy };
    // The driver checks exist only for Linux.
    if wanted.os == Os::Linux {
        findings.extend(gpu::diagnose(asset, &machine));
    }
    findings
}
