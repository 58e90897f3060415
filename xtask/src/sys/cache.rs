//! The cache: downloads, sysroots, build trees and finished jobs, each entry under its own lock.

use std::collections::HashSet;
use std::env;
use std::fs::TryLockError;
use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use serde::Serialize;

use super::error::{Error, Result, cannot_run};
use super::{files, platform, ui};

/// A folder of the cache.
#[derive(Debug, Clone, Copy)]
pub enum CacheDir {
    Downloads,
    Git,
    Roots,
    Builds,
    DeviceCode,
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

            Self::Jobs => "jobs",
        }
    }
}

pub struct Cache {
    root: Utf8PathBuf,
    /// Holds the folders of what is built here, as opposed to downloaded.
    work: Utf8PathBuf,
    /// Keeps `prune` away, also from entries that are read with no lock of their own.
    _in_use: std::fs::File,
}

/// The cache's root, which may not exist yet.
pub fn location() -> Result<Utf8PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty());
    let root = match (set("CROSSDOCK_CACHE"), set("XDG_CACHE_HOME"), env::home_dir()) {
        (Some(named), ..) => files::absolute(named)?,
        (_, Some(caches), _) => files::absolute(caches)?.join("crossdock"),
        (.., Some(home)) => files::absolute(home)?.join(".cache/crossdock"),
        _ => return Err(Error::cannot_run("there is no home folder").help("set CROSSDOCK_CACHE")),
    };
    // Versioned, so that a later layout never misreads this one.
    files::canonical(root.join("v1"))
}

fn users_lock(root: &Utf8Path) -> Result<std::fs::File> {
    let opened = fs::create_dir_all(root).and_then(|()| fs::File::create(root.join("users.lock")));
    let remedy = "set CROSSDOCK_CACHE to a folder that you may write";
    Ok(opened.map_err(|error| Error::from(error).help(remedy))?.into_file())
}

impl Cache {
    pub fn from_env() -> Result<Self> {
        let root = location()?;
        let in_use = users_lock(&root)?;
        in_use.lock_shared()?;
        Ok(Self { work: root.clone(), root, _in_use: in_use })
    }

    /// Shares only what was fetched with the cache that it came from.
    pub fn working_in(self, work: Utf8PathBuf) -> Result<Self> {
        Ok(Self { work: files::canonical(work)?, ..self })
    }

    pub fn dir(&self, dir: CacheDir) -> Utf8PathBuf {
        match dir {
            CacheDir::Downloads | CacheDir::Git | CacheDir::Roots => self.root.join(dir.name()),
            CacheDir::Builds | CacheDir::DeviceCode | CacheDir::Jobs => self.work.join(dir.name()),
        }
    }

    /// Every folder that builds read from or work in.
    pub fn folders(&self) -> [&Utf8Path; 2] {
        [&self.root, &self.work]
    }

    pub fn root(&self) -> &Utf8Path {
        &self.root
    }

    /// Takes an entry for this process alone, waiting for whoever has it.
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

/// Takes the lock file `path` until the result is dropped, waiting for whoever is busy with `what`.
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

    /// The path of `name` in this entry, which `make` creates unless an earlier run has.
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

// What takes the cache's space, and getting it back.

/// Other programs arrange these folders, so each is one item.
const FOREIGN: [&str; 3] = ["ccache", "npm", "uv"];
const DAY: u64 = 24 * 60 * 60;

#[derive(Serialize)]
pub struct Item {
    /// Its path from the cache's root.
    pub path: Utf8PathBuf,
    /// A file with several names counts once, under the first.
    pub size: u64,
    pub days_unused: u64,
}

/// The largest first.
pub fn usage(root: &Utf8Path) -> Result<Vec<Item>> {
    let (mut items, mut seen) = (Vec::new(), HashSet::new());
    for dir in if root.exists() { files::list(root)? } else { Vec::new() } {
        let is_one_item =
            FOREIGN.contains(&&*dir) || dir.starts_with('.') || !root.join(&dir).is_dir();
        let paths = match is_one_item {
            true => vec![Utf8PathBuf::from(dir)],
            false => files::list(&root.join(&dir))?
                .iter()
                .map(|name| Utf8Path::new(&dir).join(name))
                .collect(),
        };
        for path in paths.into_iter().filter(|path| path.extension() != Some("lock")) {
            items.push(measure(root, path, &mut seen));
        }
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.size));
    Ok(items)
}

/// Removes the items that have not been used for `days`, and returns them.
pub fn prune(root: &Utf8Path, days: u64) -> Result<Vec<Item>> {
    let users = users_lock(root)?;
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
        // Moved first, since half an entry would pass for a whole one.
        let trash = files::Scratch::new_in(root)?;
        fs_err::rename(root.join(&item.path), trash.path().join("item"))?;
        files::remove(trash.path())?;
        files::remove(&lock_of(root, &item.path))?;
    }
    Ok(items)
}

/// What a running build removes meanwhile is not counted.
fn measure(root: &Utf8Path, path: Utf8PathBuf, seen: &mut HashSet<(u64, u64)>) -> Item {
    let walk = walkdir::WalkDir::new(root.join(&path)).follow_root_links(false).into_iter();
    let found = walk.flatten().filter_map(|entry| std::fs::symlink_metadata(entry.path()).ok());
    // Each use of an entry writes its lock.
    let (mut size, mut used) = (0, SystemTime::UNIX_EPOCH);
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
