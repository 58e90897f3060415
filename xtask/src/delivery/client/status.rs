//! Says whether an install needs an update.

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
