//! Scratch folders, and the atomic replacement of a file or folder.
//!
//! A process that is killed cannot clean up, and its scratch folders may be large or hold a copy of
//! a secret key. So each folder is locked with `flock` while its process lives. A later run that
//! works in the same parent folder removes every `.crossdock-tmp-*` folder that is not locked.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Mutex, PoisonError};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use super::{list, parent, utf8};
use crate::sys::error::Result;
use crate::sys::{interrupt, platform};

/// Only folders with this prefix are ever removed as abandoned.
const LOCKED_PREFIX: &str = ".crossdock-tmp-";
/// Briefly holds the old folder during a replacement, if the file system cannot swap atomically.
const MOVED_ASIDE: &str = "replaced";

/// A private temporary folder. It is removed on drop or on Ctrl-C, and by the next run after a
/// kill.
pub struct Scratch {
    path: Utf8PathBuf,
    _lock: std::fs::File,
    _cleanup: interrupt::Cleanup,
}

impl Scratch {
    pub const PREFIX: &str = ".crossdock-";

    pub fn new_in(parent: &Utf8Path) -> Result<Self> {
        fs::create_dir_all(parent)?;
        remove_abandoned(parent);
        loop {
            let folder = tempfile::Builder::new().prefix(LOCKED_PREFIX).tempdir_in(parent)?;
            let path = utf8(folder.keep())?;
            // Until the folder is locked, another run may remove it as abandoned. If so, try again.
            match platform::try_lock_folder(&path) {
                Ok(Some(lock)) if path.exists() => {
                    let cleanup = interrupt::remove_on_interrupt(&path);
                    return Ok(Self { path, _lock: lock, _cleanup: cleanup });
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
        }
    }

    /// On the same file system as `destination`, so that a rename to it is atomic.
    pub fn beside(destination: &Utf8Path) -> Result<Self> {
        Self::new_in(parent(destination))
    }

    pub fn in_temp() -> Result<Self> {
        Self::new_in(&utf8(std::env::temp_dir())?)
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        discard(&self.path);
    }
}

/// Removes the scratch folders that killed runs left in `folder`. Each folder is scanned once in a
/// process. Errors are ignored, because a later run will try again.
pub fn remove_abandoned(folder: &Utf8Path) {
    static SEEN: Mutex<BTreeSet<Utf8PathBuf>> = Mutex::new(BTreeSet::new());
    if !SEEN.lock().unwrap_or_else(PoisonError::into_inner).insert(folder.to_owned()) {
        return;
    }
    for name in list(folder).unwrap_or_default() {
        let path = folder.join(&name);
        if name.starts_with(LOCKED_PREFIX)
            && !path.is_symlink()
            && let Ok(Some(_lock)) = platform::try_lock_folder(&path)
        {
            discard(&path);
        }
    }
}

/// Removes a scratch folder. If an interrupted `replace` moved the old folder into it and never
/// installed the new one, the old folder is restored first.
fn discard(scratch: &Utf8Path) {
    let aside = scratch.join(MOVED_ASIDE);
    for name in list(&aside).unwrap_or_default() {
        let original = parent(scratch).join(&name);
        if !original.exists() && fs::rename(aside.join(name), original).is_err() {
            return;
        }
    }
    let _ = fs::remove_dir_all(scratch);
}

/// Replaces `destination` atomically with the file or folder that `make` creates at a temporary
/// path.
pub fn replace<T>(destination: &Utf8Path, make: impl FnOnce(&Utf8Path) -> Result<T>) -> Result<T> {
    let scratch = Scratch::beside(destination)?;
    let new = scratch.path().join("new");
    let made = make(&new)?;
    interrupt::uninterrupted(|| match fs::rename(&new, destination) {
        Err(_) if new.is_dir() && destination.is_dir() => {
            // A plain rename cannot replace a folder that is not empty.
            if platform::exchange(&new, destination) {
                return Ok(());
            }
            let aside = scratch.path().join(MOVED_ASIDE);
            fs::create_dir(&aside)?;
            fs::rename(destination, aside.join(destination.file_name().unwrap_or_default()))?;
            fs::rename(&new, destination)
        }
        renamed => renamed,
    })?;
    Ok(made)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::error::Error;
    use crate::sys::files::write;

    #[test]
    fn a_failed_replacement_keeps_the_old_folder_and_leaves_no_scratch() {
        let scratch = Scratch::in_temp().unwrap();
        let folder = scratch.path().join("release");
        let fill = |name: &'static str| move |new: &Utf8Path| write(&new.join(name), "");
        replace(&folder, fill("first")).unwrap();
        let failure = replace::<()>(&folder, |new| fill("half")(new).and(Err(Error::fault("no"))));
        assert!(failure.is_err());
        assert_eq!(list(&folder).unwrap(), ["first"]);

        replace(&folder, fill("second")).unwrap();
        assert_eq!(list(&folder).unwrap(), ["second"]);
        assert_eq!(list(scratch.path()).unwrap(), ["release"]);
    }

    #[test]
    fn cleanup_removes_only_abandoned_folders_and_restores_a_moved_one() {
        let scratch = Scratch::in_temp().unwrap();
        let make = |name: &str| fs::create_dir_all(scratch.path().join(name)).unwrap();
        make(".crossdock-tmp-killed/replaced/release/file");
        make(".crossdock-tmp-in-use");
        make(".crossdock-other");
        let _lock = platform::try_lock_folder(&scratch.path().join(".crossdock-tmp-in-use"));
        remove_abandoned(scratch.path());
        let left = [".crossdock-other", ".crossdock-tmp-in-use", "release"];
        assert_eq!(list(scratch.path()).unwrap(), left);
        assert_eq!(list(&scratch.path().join("release")).unwrap(), ["file"]);
    }
}
