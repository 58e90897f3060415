//! The on-disk cache of downloads, sysroots, build trees and finished jobs, and the code that
//! measures and prunes it. Each entry has its own lock.

use std::collections::HashSet;
use std::env;
use std::fs::TryLockError;
use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use serde::Serialize;

use super::error::{Error, Result, cannot_run};
use super::{files, platform, ui};

/// A top-level folder of the cache.
#[derive(Debug, Clone, Copy)]
pub enum CacheDir {
    Downloads,
    Git,
    Roots,
    Builds,
    DeviceCode,
    /// The trimmed copies of SDK libraries, and the digests of their originals.
    Vendor,
    Jobs,
}

impl CacheDir {
    pub fn name(self) -> &'static str {
        match self {
            Self::Downloads => "downloads",
            Self::Git => "git",
            Self::Roots => "roots",
            Self::Builds => "builds",
            Self::DeviceCode => "device-code",
            Self::Vendor => "vendor",
            Self::Jobs => "jobs",
        }
    }
}

pub struct Cache {
    root: Utf8PathBuf,
    /// The parent of the folders for build output. Downloads always stay under `root`.
    work: Utf8PathBuf,
    /// A shared lock that blocks `prune`. It also protects entries that are read without their
    /// lock.
    _in_use: std::fs::File,
}

/// The cache's root, which may not exist yet.
pub fn location() -> Result<Utf8PathBuf> {
    let non_empty = |name| env::var_os(name).filter(|value| !value.is_empty());
    let root = if let Some(folder) = non_empty("CROSSDOCK_CACHE") {
        files::absolute(folder)?
    } else if let Some(caches) = non_empty("XDG_CACHE_HOME") {
        files::absolute(caches)?.join("crossdock")
    } else if let Some(home) = env::home_dir() {
        files::absolute(home)?.join(".cache/crossdock")
    } else {
        return Err(Error::cannot_run("there is no home folder").help("set CROSSDOCK_CACHE"));
    };
    // Versioned, so that a later layout never misreads this one.
    files::canonical(root.join("v1"))
}

/// Opens the lock file that every run holds shared, and that `prune` holds exclusively.
fn open_usage_lock(root: &Utf8Path) -> Result<std::fs::File> {
    let opened = fs::create_dir_all(root).and_then(|()| fs::File::create(root.join("users.lock")));
    let remedy = "set CROSSDOCK_CACHE to a writable folder";
    Ok(opened.map_err(|error| Error::from(error).help(remedy))?.into_file())
}

impl Cache {
    pub fn from_env() -> Result<Self> {
        let root = location()?;
        let in_use = open_usage_lock(&root)?;
        in_use.lock_shared()?;
        Ok(Self { work: root.clone(), root, _in_use: in_use })
    }

    /// Moves build output to `work`. Downloads stay shared with the original cache.
    pub fn working_in(self, work: Utf8PathBuf) -> Result<Self> {
        Ok(Self { work: files::canonical(work)?, ..self })
    }

    pub fn dir(&self, dir: CacheDir) -> Utf8PathBuf {
        match dir {
            CacheDir::Downloads | CacheDir::Git | CacheDir::Roots => self.root.join(dir.name()),
            CacheDir::Builds | CacheDir::DeviceCode | CacheDir::Vendor | CacheDir::Jobs => {
                self.work.join(dir.name())
            }
        }
    }

    /// Every folder that builds read from or work in.
    pub fn folders(&self) -> [&Utf8Path; 2] {
        [&self.root, &self.work]
    }

    pub fn root(&self) -> &Utf8Path {
        &self.root
    }

    /// Locks an entry exclusively, and waits if another process has it.
    pub fn lock(&self, dir: CacheDir, name: &str) -> Result<Entry> {
        let dir = self.dir(dir);
        fs::create_dir_all(&dir)?;
        let lock = lock(&dir.join(format!("{name}.lock")), name)?;
        let folder = dir.join(name);
        fs::create_dir_all(&folder)?;
        files::remove_abandoned(&folder);
        Ok(Entry { folder, _lock: lock })
    }
}

/// Locks the file `path` until the result is dropped. `what` names the resource in the message that
/// is shown while waiting.
pub fn lock(path: &Utf8Path, what: &str) -> Result<std::fs::File> {
    let lock = fs::File::create(path)?.into_parts().0;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            ui::step("Waiting", format!("for another run to finish with {what}"));
            lock.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(Error::from(error).within(path)),
    }
    Ok(lock)
}

/// A locked folder. The system releases the lock when the process ends, however it ends.
pub struct Entry {
    folder: Utf8PathBuf,
    _lock: std::fs::File,
}

impl Entry {
    pub fn path(&self) -> &Utf8Path {
        &self.folder
    }

    /// Returns the path of `name` in this entry. If it does not exist yet, `make` creates it
    /// atomically.
    pub fn once(
        &self,
        name: &str,
        make: impl FnOnce(&Utf8Path) -> Result<()>,
    ) -> Result<Utf8PathBuf> {
        let path = self.folder.join(name);
        if !path.exists() {
            files::replace(&path, make)?;
        }
        Ok(path)
    }
}

/// Other programs manage the contents of these folders, so each is measured and pruned as a whole.
const THIRD_PARTY_CACHES: [&str; 3] = ["ccache", "npm", "uv"];
const DAY: u64 = 24 * 60 * 60;

/// A part of the cache that can be pruned by itself.
#[derive(Serialize)]
pub struct Item {
    /// Relative to the cache's root.
    pub path: Utf8PathBuf,
    /// In bytes. A file with several hard links is counted only once.
    pub size: u64,
    pub days_unused: u64,
}

/// Lists the items in the cache, largest first.
pub fn usage(root: &Utf8Path) -> Result<Vec<Item>> {
    if !root.exists() {
        return Ok(Vec::new());
    }
    let mut paths = Vec::new();
    for dir in files::list(root)? {
        let is_one_item = THIRD_PARTY_CACHES.contains(&dir.as_str())
            || dir.starts_with('.')
            || !root.join(&dir).is_dir();
        if is_one_item {
            paths.push(Utf8PathBuf::from(dir));
        } else {
            for name in files::list(&root.join(&dir))? {
                paths.push(Utf8Path::new(&dir).join(name));
            }
        }
    }
    let mut items = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        if path.extension() != Some("lock") {
            items.push(measure(root, path, &mut seen));
        }
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.size));
    Ok(items)
}

/// Removes the items that have not been used for `days`, and returns them.
pub fn prune(root: &Utf8Path, days: u64) -> Result<Vec<Item>> {
    let users = open_usage_lock(root)?;
    match users.try_lock() {
        Err(TryLockError::WouldBlock) => {
            return Err(
                cannot_run!("another run is using {root}").help("prune when it has finished")
            );
        }
        other => other.map_err(std::io::Error::from)?,
    }
    let mut items = usage(root)?;
    items.retain(|item| item.days_unused >= days);
    for item in &items {
        // Rename it first, because a half-deleted entry would look like a complete one.
        let trash = files::Scratch::new_in(root)?;
        fs_err::rename(root.join(&item.path), trash.path().join("item"))?;
        files::remove(trash.path())?;
        files::remove(&lock_of(root, &item.path))?;
    }
    Ok(items)
}

/// `seen` holds the inodes that are already counted. Files that a running build deletes in the
/// meantime are skipped.
fn measure(root: &Utf8Path, path: Utf8PathBuf, seen: &mut HashSet<(u64, u64)>) -> Item {
    let walk = walkdir::WalkDir::new(root.join(&path)).follow_root_links(false).into_iter();
    let found = walk.flatten().filter_map(|entry| std::fs::symlink_metadata(entry.path()).ok());
    let mut size = 0;
    let mut used = SystemTime::UNIX_EPOCH;
    // Every use of an entry truncates its lock file, so that file's time is the last use.
    for metadata in found.chain(lock_of(root, &path).metadata()) {
        used = used.max(metadata.modified().unwrap_or(used));
        if metadata.is_file()
            && platform::file_identity(&metadata).is_none_or(|file| seen.insert(file))
        {
            size += metadata.len();
        }
    }
    Item { path, size, days_unused: used.elapsed().unwrap_or_default().as_secs() / DAY }
}

fn lock_of(root: &Utf8Path, path: &Utf8Path) -> Utf8PathBuf {
    root.join(format!("{path}.lock"))
}
