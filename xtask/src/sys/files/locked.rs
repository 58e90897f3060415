//! A locked output folder, in which a set of files can be replaced atomically.
//!
//! Some files are valid only together, such as the parts of an archive and their SHA256SUMS, but no
//! system call replaces several files at once. So the swap has three steps:
//!
//! - Each name becomes a symlink that reaches its old file through the single link `current`.
//! - One rename points `current` at the new files. This is the atomic step.
//! - The new files are renamed over the symlinks.
//!
//! If the process is killed at any point, readers see either the complete old set or the complete
//! new one, and the next run cleans up. Without symlinks the swap is not atomic, but the next run
//! still completes it.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use super::{Scratch, link_or_copy, list, remove, remove_abandoned, replace};
use crate::sys::error::{Error, Result, cannot_run};
use crate::sys::types::Os;
use crate::sys::{interrupt, platform, ui};

const SWAP: &str = ".crossdock-swap";
const CURRENT: &str = "current";
const OLD: &str = "old";
const NEW: &str = "new";

/// The lock is an `flock`, which the system releases however the process ends.
pub struct LockedFolder {
    path: Utf8PathBuf,
    _lock: std::fs::File,
}

impl LockedFolder {
    /// Creates the folder if necessary, waits for its lock, and cleans up after a killed run.
    pub fn open(path: &Utf8Path) -> Result<Self> {
        let mut has_waited = false;
        let lock = loop {
            fs::create_dir_all(path)?;
            let lock = platform::try_lock_folder(path);
            if let Some(lock) = lock.map_err(|error| Error::from(error).within(path))? {
                break lock;
            }
            if !has_waited {
                has_waited = true;
                ui::step("Waiting", format!("for another run to finish with {path}"));
            }
            std::thread::sleep(Duration::from_millis(50));
        };
        let folder = Self { path: path.to_owned(), _lock: lock };
        remove_abandoned(path);
        if path.join(SWAP).exists() {
            folder.finish_swap()?;
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }

    /// Moves in the files of the folder `new`, and removes those named in `obsolete`, all at once.
    /// `new` must be on the same file system.
    pub fn swap(&self, new: &Utf8Path, obsolete: &[String]) -> Result<()> {
        let mut names = [list(new)?, obsolete.to_vec()].concat();
        names.sort();
        names.dedup();
        if let Some(folder) = names.iter().map(|name| self.path.join(name)).find(|at| at.is_dir()) {
            return Err(cannot_run!("{folder} is a folder, but a file must be written there")
                .help("move it, or choose another --out"));
        }
        let scratch = Scratch::new_in(&self.path)?;
        let swap = self.path.join(SWAP);
        let prepared = scratch.path().join(SWAP);
        fs::create_dir_all(prepared.join(OLD))?;
        interrupt::uninterrupted(|| fs::rename(new, prepared.join(NEW)))?;
        let has_symlinks =
            platform::OS == Os::Linux && platform::symlink(OLD, &prepared.join(CURRENT)).is_ok();
        for name in names.iter().filter(|name| self.path.join(name).exists()) {
            let kept = prepared.join(OLD).join(name);
            if has_symlinks {
                link_or_copy(&self.path.join(name).canonicalize_utf8()?, &kept)?;
            } else {
                fs::write(kept, "")?;
            }
        }
        interrupt::uninterrupted(|| fs::rename(&prepared, &swap))?;

        if has_symlinks {
            let link = |target: &str, at: &Utf8Path| {
                replace(at, |new| Ok(platform::symlink(target, new)?))
            };
            for name in &names {
                link(&format!("{SWAP}/{CURRENT}/{name}"), &self.path.join(name))?;
            }
            link(NEW, &swap.join(CURRENT))?;
        }
        self.finish_swap()
    }

    /// Moves the set that `current` points to into the folder, and deletes the other set. It is
    /// safe to repeat after an interruption.
    fn finish_swap(&self) -> Result<()> {
        let swap = self.path.join(SWAP);
        let is_old = swap.join(CURRENT).read_link_utf8().is_ok_and(|target| target == OLD);
        let kept = swap.join(if is_old { OLD } else { NEW });
        let dropped = swap.join(if is_old { NEW } else { OLD });
        for name in list(&dropped).unwrap_or_default() {
            if !kept.join(&name).exists() {
                remove(&self.path.join(&name))?;
            }
            remove(&dropped.join(name))?;
        }
        for name in list(&kept).unwrap_or_default() {
            fs::rename(kept.join(&name), self.path.join(&name))?;
            // rename(2) does nothing if both names are hard links to the same file.
            remove(&kept.join(name))?;
        }
        remove(&swap)
    }
}
