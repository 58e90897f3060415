//! Removes what the receipt lists, and nothing else.

use camino::Utf8Path;

use super::Receipt;
use super::update::{OwnedPaths, Update};
use crate::sys::Result;
use crate::sys::files::{self, LockedFolder};

/// Returns the receipt that the folder had. The folder goes too, if that leaves it empty.
pub fn uninstall(folder: &Utf8Path, dry_run: bool) -> Result<Receipt> {
    // Locking would create a folder that is not there.
    Receipt::require(folder)?;
    let lock = LockedFolder::open(folder)?;
    let receipt = Receipt::require(folder)?;
    let removal = Update { folder, old: &receipt.owned_paths(), new: &OwnedPaths::default() };
    removal.check()?;
    if dry_run {
        return Ok(receipt);
    }
    // The receipt goes last, so that a rerun finishes the work of a killed one. Nothing is
    // written, since the disk may be full.
    removal.apply(folder)?;
    files::remove(&folder.join(Receipt::FILE))?;
    drop(lock);
    // It stays if it is a mount point, or holds anything of the user's.
    let _ = fs_err::remove_dir(folder);
    Ok(receipt)
}
