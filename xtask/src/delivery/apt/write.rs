//! The one writer of every suite. It replaces one file at a time, in an order in which apt finds a
//! whole repository after each: a file comes before anything names it, and goes after that has ceased.

use super::current::Stored;
use super::history;
use super::index::Entry;
use super::layout::UNFINISHED;
use super::signed::{File, Signed};
use super::update::Update;
use crate::delivery::store::{Files, RemoteFolder};
use crate::formats::manifest;
use crate::sys::error::Retry;
use crate::sys::{Error, Result, cannot_run, fault, ui};

pub fn write(update: &Update, signed: &Signed, stored: &Stored) -> Result<()> {
    let Stored { store, suite, files } = stored;
    let folder = &*store.folder(&suite.folder(), true)?.expect("it was created");
    let unfinished = suite.index_path(UNFINISHED);
    if update.current.is_none() && files.get(&unfinished).is_none_or(|file| file.size.is_none()) {
        folder.replace(&unfinished, files.get(&unfinished), b"1\n")?;
    }
    for entry in update.index.entries().filter(|entry| update.given.contains_key(&entry.place)) {
        upload(folder, update, entry, stored)?;
    }
    for (path, bytes) in in_order(signed, files) {
        folder.replace(path, files.get(path), bytes)?;
    }
    let now = folder.files()?;
    let mut obsolete = now.iter().filter(|(path, _)| is_obsolete(path, update, signed));
    obsolete.try_for_each(|(_, file)| folder.remove(file))
}

fn in_order<'s>(signed: &'s Signed, stored: &Files) -> Vec<&'s File> {
    let mut releases = Vec::from_iter(&signed.detached);
    // On GitHub, a file is gone for a moment while it is replaced. Readers are using the other two
    // only if there is no InRelease, so then that must come first.
    let is_in_use = stored.get(&signed.in_release.0).is_some_and(|file| file.size.is_some());
    releases.insert(if is_in_use { releases.len() } else { 0 }, &signed.in_release);
    signed.indexes.iter().chain(releases).chain(&signed.others).collect()
}

fn is_obsolete(path: &str, update: &Update, signed: &Signed) -> bool {
    if update.history.0.iter().any(|former| former.place == path) {
        return path.ends_with(".deb");
    }
    let Some(name) = path.strip_prefix(&update.suite.index_path("")) else { return false };
    if signed.indexes.iter().any(|(new, _)| new == path) {
        return false;
    }
    // A reader that has an old Release file must still find its indexes. When packages go, so do
    // all indexes but the last.
    if let Some((_, digest)) = name.split_once("/by-hash/SHA256/") {
        let mut last = update.current.iter().flat_map(|current| current.indexes());
        let is_ours = name.starts_with("main/binary-");
        return is_ours
            && update.removed().next().is_some()
            && !last.any(|(each, _)| each == digest);
    }
    name == UNFINISHED || name.starts_with(history::PREFIX)
}

fn upload(
    folder: &dyn RemoteFolder,
    update: &Update,
    entry: &Entry,
    stored: &Stored,
) -> Result<()> {
    let (place, path) = (&entry.place, &update.given[&entry.place]);
    let name = path.file_name().unwrap_or_default().parse().map_err(Error::fault)?;
    let file = manifest::File { name, size: entry.size, sha256: entry.sha256 };
    let is_in = |files: &Files| {
        files.get(place).map_or(Ok(false), |found| stored.store.holds(found, &file))
    };
    if is_in(&stored.files)? {
        return Ok(());
    }
    ui::step("Adding", place);
    stored.files.get(place).map(|other| folder.remove(other)).transpose()?;
    folder.put(place, entry.size, &mut fs_err::File::open(path)?)?;
    if is_in(&folder.files()?)? {
        return Ok(());
    }
    Err(fault!("{place} did not arrive as it was sent").with_retry(Retry::ForSeconds))
}

/// Old packages go only after the new ones have come. Places stay free for the other index, a second
/// history and a keyring package, so that a run which only removes always fits.
pub fn require_room(update: &Update, signed: &Signed, stored: &Stored) -> Result<()> {
    const SPARE: usize = 3;
    let is_new = |path: &&String| !stored.files.contains_key(*path);
    let packages = update.given.keys().filter(is_new).count();
    let others = in_order(signed, &stored.files).into_iter().map(|(path, _)| path).filter(is_new);
    let (count, limit) = (stored.files.len() + packages + others.count(), stored.store.capacity());
    if packages == 0 || count + SPARE <= limit {
        return Ok(());
    }
    Err(cannot_run!("it would have {count} files, and the store takes {limit} at most")
        .help("first run `apt --keep N` with no release folder, which deletes old packages"))
}
