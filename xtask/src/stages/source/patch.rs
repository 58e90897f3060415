//! Applies a pin's patches, exactly.

use std::time::Duration;

use camino::Utf8Path;

use crate::sys::{Command, Result, Scratch, fault, ui};

pub const TOOL: &str = "patch";

/// A local checkout `may_have_it` already.
pub fn apply(name: &str, text: &[u8], tree: &Utf8Path, may_have_it: bool) -> Result<()> {
    let scratch = Scratch::beside(tree)?;
    let file = scratch.path().join(name);
    fs_err::write(&file, text)?;
    let failure = |options: &[&str]| {
        let patch = Command::new(TOOL).args(["--strip=1", "--fuzz=0", "--no-backup-if-mismatch"]);
        let patch = patch.args(["--input", file.as_str()]);
        patch.args(options).folder(tree).output(Duration::MAX).map(|output| output.failure())
    };
    if may_have_it && failure(&["--reverse", "--force", "--dry-run"])?.is_none() {
        ui::step("Found", format!("{name} in the checkout"));
        return Ok(());
    }
    ui::step("Patching", name);
    failure(&["--forward", "--batch"])?.map_or(Ok(()), |failure| {
        Err(fault!("the patch {name} {failure}")
            .help("refresh it for this source, or take it off the pin"))
    })
}
