//! Whether an install is the right one for this machine.

use camino::Utf8Path;
use serde::Serialize;

use super::{Receipt, Wanted, choose};
use crate::error::Result;
use crate::store;
use crate::types::Destination;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    NotInstalled,
    /// It cannot serve this machine, or is not the tag that was asked for.
    UpdateRequired,
    /// It works, and a later release would too.
    UpdateAvailable,
    Installed,
}

/// With the reason.
pub fn status(
    folder: &Utf8Path,
    receipt: &Receipt,
    wanted: &Wanted,
    from: &Destination,
) -> Result<(State, String)> {
    let Receipt { tag, asset, .. } = receipt;
    if let Some(path) = receipt.damage(folder) {
        return Ok((State::UpdateRequired, format!("{path} is missing or changed")));
    }
    if !wanted.is_served_by(asset)? {
        let rocm = asset.rocm.iter().map(|rocm| format!(" with ROCm {rocm}")).collect::<String>();
        return Ok((
            State::UpdateRequired,
            format!(
                "it is for {} on {}{rocm}, which is not what this machine needs",
                asset.target, asset.os
            ),
        ));
    }
    if let Some(other) = &wanted.tag {
        return Ok(match wanted.has_tag(tag, asset) {
            true => (State::Installed, "it is the tag that was asked for".to_owned()),
            false => (State::UpdateRequired, format!("{other} was asked for")),
        });
    }
    let latest = choose(&*store::open(from)?, &receipt.recipe, wanted, None)?.manifest.tag;
    Ok(if latest == *tag {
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
