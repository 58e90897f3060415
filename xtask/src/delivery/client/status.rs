//! Whether an install is the right one for this machine.

use camino::Utf8Path;
use derive_more::Display;
use serde::Serialize;

use super::choose::Offer;
use super::{Receipt, Wanted};
use crate::delivery::store;
use crate::formats::manifest::signatures::Trust;
use crate::formats::types::Destination;
use crate::sys::{Error, Result, ui};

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
