//! What takes the cache's space, and getting it back.

use std::collections::HashSet;
use std::fs::TryLockError;
use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use crate::sys::error::{Result, cannot_run};
use crate::sys::{files, platform};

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
pub fn items(root: &Utf8Path) -> Result<Vec<Item>> {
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
    let users = super::users_lock(root)?;
    match users.try_lock() {
        Err(TryLockError::WouldBlock) => {
            return Err(
                cannot_run!("another run is using {root}").help("prune when it has finished")
            );
        }
        other => other.map_err(std::io::Error::from)?,
    }
    let mut items = items(root)?;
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
