//! Applies a patch, and notices when the source already has it.

use std::time::Duration;

use camino::Utf8Path;

use crate::sys::{Command, Result, Scratch, fault, ui};

pub const TOOL: &str = "patch";

pub enum PatchState {
    Applied,
    /// The source had the patch already.
    Present,
    Failed(String),
}

/// Applies a patch with no fuzz, or changes nothing. A patch with little context may fit in both
/// directions, and `is_likely_present` then decides.
pub fn try_patch(
    name: &str,
    text: &[u8],
    tree: &Utf8Path,
    is_likely_present: bool,
) -> Result<PatchState> {
    let scratch = Scratch::beside(tree)?;
    let file = scratch.path().join(name);
    fs_err::write(&file, text)?;
    let failure = |options: &[&str]| {
        let patch = Command::new(TOOL).args(["--strip=1", "--fuzz=0", "--no-backup-if-mismatch"]);
        let patch = patch.args(["--input", file.as_str()]);
        patch.args(options).folder(tree).output(Duration::MAX).map(|output| output.failure())
    };
    let misfit = failure(&["--forward", "--batch", "--dry-run"])?;
    if (is_likely_present || misfit.is_some())
        && failure(&["--reverse", "--force", "--dry-run"])?.is_none()
    {
        return Ok(PatchState::Present);
    }
    if let Some(misfit) = misfit {
        return Ok(PatchState::Failed(misfit));
    }
    Ok(failure(&["--forward", "--batch"])?.map_or(PatchState::Applied, PatchState::Failed))
}

pub fn apply(name: &str, text: &[u8], tree: &Utf8Path, is_local: bool) -> Result<()> {
    match try_patch(name, text, tree, is_local)? {
        PatchState::Applied => ui::step("Patching", name),
        PatchState::Present if is_local => ui::step("Found", format!("{name} in the checkout")),
        PatchState::Present => ui::warn(no_longer_needed(name)),
        PatchState::Failed(failure) => {
            return Err(fault!("the patch {name} {failure}")
                .help("update the patch for this source, or remove it from the pin or its range"));
        }
    }
    Ok(())
}

pub fn no_longer_needed(name: &str) -> String {
    format!("the patch {name} is no longer needed, since upstream has merged it")
}
