//! Whether an install is the right one for this machine.

use camino::Utf8Path;
use serde::Serialize;

use super::choose::choose;
use super::{Receipt, Wanted};
use crate::delivery::store;
use crate::formats::types::{Destination, Precedence};
use crate::sys::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    NotInstalled,
    /// It is unfinished or damaged, cannot serve this machine, or is not the tag that was asked
    /// for.
    UpdateRequired,
    /// It works, and a later release would too.
    UpdateAvailable,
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
        let rocm =
            asset.sdk_version.iter().map(|rocm| format!(" with ROCm {rocm}")).collect::<String>();
        return Ok((
            State::UpdateRequired,
            format!(
                "it is for {} on {}{rocm}, which is not what this machine needs",
                asset.target, asset.os
            ),
        ));
    }
    if let Some(reason) = wanted.why_it_cannot_run(asset).filter(|_| !wanted.is_target_named) {
        return Ok((State::UpdateRequired, format!("it {reason}")));
    }
    if let Some(other) = &wanted.tag {
        return Ok(match wanted.has_tag(tag, asset) {
            true => (State::Installed, "it is the tag that was asked for".to_owned()),
            false => (State::UpdateRequired, format!("{other} was asked for")),
        });
    }
    let key = receipt.remembered_key()?;
    // Whatever is wrong with the store, the install is sound, and exit 1 would say that it is not.
    let choice = choose(&*store::open(from)?, &receipt.recipe, wanted, key.as_ref());
    let latest = choice.map_err(Error::into_cannot_run)?.manifest.tag;
    Ok(if latest == *tag || Precedence::of(&latest) < Precedence::of(tag) {
        (State::Installed, format!("{from} has nothing later"))
    } else {
        (State::UpdateAvailable, format!("{from} has {latest}"))
    })
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NotInstalled => "not installed",
            Self::UpdateRequired => "update required",
            Self::UpdateAvailable => "update available",
            Self::Installed => "installed",
        })
    }
}
