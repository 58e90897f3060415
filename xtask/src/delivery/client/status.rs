//! Whether an install is the right one for this machine.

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
    /// It is unfinished, damaged or withdrawn, cannot serve this machine, or is not the tag that
    /// was asked for.
    #[display("update required")]
    UpdateRequired,
    /// It works, and a later release would too.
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
        let rocm = asset.rocm.iter().map(|rocm| format!(" with ROCm {rocm}")).collect::<String>();
        let (target, os) = (&asset.target, asset.os);
        let why = format!("it is for {target} on {os}{rocm}, which is not what this machine needs");
        return Ok((State::UpdateRequired, why));
    }
    if let Some(reason) = wanted.obstacle(asset, &receipt.cpu_level()) {
        return Ok((State::UpdateRequired, format!("it {reason}")));
    }
    if let Some(other) = wanted.tag.as_ref().filter(|_| !wanted.has_tag(tag, asset)) {
        return Ok((State::UpdateRequired, format!("{other} was asked for")));
    }
    let as_asked = (State::Installed, "it is the tag that was asked for".to_owned());
    match compare_with_store(receipt, wanted, from) {
        Ok(verdict @ (State::UpdateRequired, _)) => Ok(verdict),
        Ok(_) if wanted.tag.is_some() => Ok(as_asked),
        Err(error) if wanted.tag.is_some() => {
            ui::warn(format!("whether {tag} was withdrawn is not known: {}", error.cause()));
            Ok(as_asked)
        }
        // Whatever is wrong with the store, the install is sound, and exit 1 would deny that.
        verdict => verdict.map_err(Error::into_cannot_run),
    }
}

fn compare_with_store(
    receipt: &Receipt,
    wanted: &Wanted,
    from: &Destination,
) -> Result<(State, String)> {
    let (tag, store) = (&receipt.tag, store::open(from)?);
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

// Why an install will not use this machine's GPU.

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
        Machine { sysfs: &wanted::sysfs(), rocm_path: wanted.rocm_path, policy: wanted.policy };
    // Only the drivers of Linux are known.
    if wanted.os == Os::Linux {
        findings.extend(gpu::diagnose(asset, &machine));
    }
    findings
}
