//! Replaces an install's files one by one, in place. The folder belongs to the user, so nothing
//! outside the receipt is moved, copied or removed, and no symlink is followed.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io::ErrorKind;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use serde::{Deserialize, Serialize};

use crate::sys::{Error, Result, cannot_run, files, interrupt, platform};

const PYTHON_CACHE: &str = "__pycache__";

/// The paths that an upgrade may replace or remove. A path is in both sets if it is a folder in one
/// release and a file in the other.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OwnedPaths {
    pub folders: BTreeSet<Utf8PathBuf>,
    /// Files and symlinks.
    pub files: BTreeSet<Utf8PathBuf>,
}

pub struct Update<'a> {
    pub folder: &'a Utf8Path,
    pub old: &'a OwnedPaths,
    pub new: &'a OwnedPaths,
}

impl Update<'_> {
    /// Fails if the update would stop halfway, or would overwrite one of the user's files.
    pub fn check(&self) -> Result<()> {
        let parents: BTreeSet<_> = self.new_paths().filter_map(|path| path.parent()).collect();
        for path in &self.new.folders {
            let Some(found) = self.metadata(path) else { continue };
            let is_moved_elsewhere =
                self.folder.join(path).is_dir() && !parents.contains(path.as_path());
            if !(found.is_dir() || is_moved_elsewhere || self.is_our_file(path, &found)) {
                return Err(self.in_the_way(path));
            }
        }
        for path in &self.new.files {
            let Some(found) = self.metadata(path) else { continue };
            if found.is_dir() {
                self.require_only_ours(path)?;
            } else if !self.is_our_file(path, &found) {
                return Err(self.in_the_way(path));
            }
        }
        let absent = self.new.folders.iter().filter(|path| self.metadata(path).is_none());
        let removed = self.old.files.iter().filter(|path| self.metadata(path).is_some());
        let changed = self.new.files.iter().chain(absent).chain(removed);
        let changed_folders: BTreeSet<_> = changed.filter_map(|path| path.parent()).collect();
        for parent in changed_folders {
            let is_there = self.metadata(parent).is_some_and(|found| found.is_dir());
            if is_there && !platform::may_change(&self.folder.join(parent)) {
                return Err(cannot_run!(
                    "{} is read-only for this user, but files in it have to change",
                    self.folder.join(parent)
                )
                .help("make it writable, or install as its owner"));
            }
        }
        Ok(())
    }

    /// Removes the old files, and moves the new ones out of `unpacked`. It is safe to repeat after
    /// a kill.
    pub fn apply(&self, unpacked: &Utf8Path) -> Result<()> {
        self.remove_compiled_python()?;
        for path in self.old.files.difference(&self.new.files) {
            if self.metadata(path).is_some_and(|found| self.is_our_file(path, &found)) {
                fs::remove_file(self.folder.join(path))?;
            }
        }
        let obsolete: Vec<_> = self.old.folders.difference(&self.new.folders).collect();
        for path in obsolete.into_iter().rev().filter(|path| self.metadata(path).is_some()) {
            // The folder stays if it is a mount point, or holds any of the user's files.
            let _ = fs::remove_dir(self.folder.join(path));
        }
        for path in self.new.folders.iter().filter(|path| self.metadata(path).is_none()) {
            let folder = self.folder.join(path);
            fs::create_dir(&folder)?;
            platform::copy_owner(&fs::metadata(files::parent(&folder))?, &folder);
        }
        for path in &self.new.files {
            let destination = self.folder.join(path);
            if self.metadata(path).is_some_and(|found| found.is_dir()) {
                fs::remove_dir(&destination)?;
            }
            move_file(&unpacked.join(path), &destination)?;
        }
        Ok(())
    }

    fn new_paths(&self) -> impl Iterator<Item = &Utf8PathBuf> {
        self.new.folders.iter().chain(&self.new.files)
    }

    /// Returns `None` if the path does not exist, or if one of its parent folders is a symlink.
    fn metadata(&self, path: &Utf8Path) -> Option<Metadata> {
        let of = |path: &Utf8Path| self.folder.join(path).symlink_metadata().ok();
        let mut above = path.ancestors().skip(1).filter(|folder| *folder != "");
        let found = of(path)?;
        if above.all(|folder| of(folder).is_some_and(|found| found.is_dir())) {
            Some(found)
        } else {
            None
        }
    }

    fn is_our_file(&self, path: &Utf8Path, found: &Metadata) -> bool {
        self.old.files.contains(path) && (found.is_file() || found.is_symlink())
    }

    /// A file may replace a folder only if the folder holds none of the user's files.
    fn require_only_ours(&self, folder: &Utf8Path) -> Result<()> {
        for name in files::list(&self.folder.join(folder))? {
            let path = folder.join(name);
            match self.metadata(&path) {
                Some(found) if found.is_dir() && self.old.folders.contains(&path) => {
                    self.require_only_ours(&path)?;
                }
                Some(found) if self.is_our_file(&path, &found) => {}
                _ => return Err(self.in_the_way(&path)),
            }
        }
        Ok(())
    }

    fn in_the_way(&self, path: &Utf8Path) -> Error {
        let path = self.folder.join(path);
        cannot_run!("{path} is not from the install, and the release needs that path")
            .help("move it, and install again; nothing has been changed")
    }

    /// Removes the `__pycache__/a.<version>.pyc` that Python writes for each installed `a.py`.
    /// Otherwise the folder of a removed package would stay, and Python would import it as an empty
    /// package.
    fn remove_compiled_python(&self) -> Result<()> {
        for folder in &self.old.folders {
            let cache = folder.join(PYTHON_CACHE);
            if !self.metadata(&cache).is_some_and(|found| found.is_dir()) {
                continue;
            }
            for name in files::list(&self.folder.join(&cache))? {
                let source = folder.join(format!("{}.py", name.split('.').next().unwrap_or(&name)));
                if name.ends_with(".pyc") && self.old.files.contains(&source) {
                    let _ = fs::remove_file(self.folder.join(&cache).join(name));
                }
            }
            let _ = fs::remove_dir(self.folder.join(cache));
        }
        Ok(())
    }
}

/// Replaces a file atomically. A program that is running keeps its old file.
fn move_file(from: &Utf8Path, to: &Utf8Path) -> Result<()> {
    inherit(to, from)?;
    match interrupt::uninterrupted(|| fs::rename(from, to)) {
        // One of the install's own folders is a mount point.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => files::replace(to, |new| {
            match from.read_link_utf8() {
                Ok(target) => platform::symlink(target, new)?,
                Err(_) => {
                    fs::copy(from, new)?;
                    fs::OpenOptions::new().read(true).open(new)?.sync_all()?;
                }
            }
            inherit(to, new)
        }),
        renamed => Ok(renamed?),
    }
}

/// Gives `new` the owner and mode of the file at `destination`, which the user may have changed. If
/// there is no such file, `new` gets the owner of the folder.
pub fn inherit(destination: &Utf8Path, new: &Utf8Path) -> Result<()> {
    let Ok(old) = destination.symlink_metadata() else {
        platform::copy_owner(&fs::metadata(files::parent(destination))?, new);
        return Ok(());
    };
    platform::copy_owner(&old, new);
    let fresh = fs::symlink_metadata(new)?;
    let [old_mode, new_mode] = [&old, &fresh].map(platform::mode);
    // If the owner's read or execute bit differs from the release's, the old mode is damaged and is
    // not copied.
    if old.is_file() && fresh.is_file() && old_mode & 0o500 == new_mode & 0o500 {
        platform::set_mode(new, old_mode & 0o777)?;
    }
    Ok(())
}
