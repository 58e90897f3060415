//! The files of an artifact, in a form that can be compared with another's.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;

use super::{EntryKind, View, shown};
use crate::sys::{Error, Result, files};

/// The files and symlinks, by their path relative to the bundle's top folder.
pub struct Inventory(BTreeMap<String, Fingerprint>);

/// What must be equal for two entries to count as the same. Unlike `EntryKind`, it is comparable.
#[derive(PartialEq, Eq)]
enum Fingerprint {
    File { size: u64, crc: u32, is_executable: bool },
    Symlink(String),
}

impl Inventory {
    /// `view` must have been opened from `path`.
    pub fn of(view: &View, path: &Utf8Path) -> Result<Self> {
        if let Some((_, cause)) = view.damage.first() {
            return Err(Error::fault(cause).help("download or pack it again"));
        }
        let mut items = BTreeMap::new();
        for (name, entry) in &view.entries {
            // A file in a folder may have no checksum yet. A file in an archive always has one.
            let read = || files::crc32(path.join(shown(name)).as_std_path());
            let is_executable = entry.mode.is_some_and(|mode| mode & 0o100 != 0);
            let item = match &entry.kind {
                EntryKind::File(file) => Fingerprint::File {
                    size: file.size,
                    crc: file.crc.map_or_else(read, Ok)?,
                    is_executable,
                },
                EntryKind::Symlink(target) => Fingerprint::Symlink(target.clone()),
                _ => continue,
            };
            items.insert(shown(name).to_owned(), item);
        }
        Ok(Self(items))
    }

    /// The sorted paths that differ between the two inventories, or that only one of them has.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        let paths: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        paths.into_iter().filter(|path| self.0.get(*path) != other.0.get(*path))
    }

    /// The size of a file, or 0 for a symlink.
    pub fn size_of(&self, path: &str) -> Option<u64> {
        self.0
            .get(path)
            .map(|item| if let Fingerprint::File { size, .. } = item { *size } else { 0 })
    }

    pub fn size(&self) -> u64 {
        self.0.keys().filter_map(|path| self.size_of(path)).sum()
    }
}
