//! Writes a suite's files, one at a time. The parent module explains the order.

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
    for entry in
        update.index.entries().filter(|entry| update.local_files.contains_key(&entry.filename))
    {
        upload(folder, update, entry, stored)?;
    }
    for (path, bytes) in in_order(signed, files) {
        folder.replace(path, files.get(path), bytes)?;
    }
    let now = folder.files()?;
    for (path, file) in &now {
        if is_obsolete(path, update, signed) {
            folder.remove(file)?;
        }
    }
    Ok(())
}

fn in_order<'s>(signed: &'s Signed, stored: &Files) -> Vec<&'s File> {
    let mut releases: Vec<_> = signed.detached.iter().collect();
    // On GitHub, a file is briefly missing while it is replaced. apt reads Release and Release.gpg
    // only if there is no InRelease, so in that case InRelease must be written first.
    let is_in_use = stored.get(&signed.in_release.0).is_some_and(|file| file.size.is_some());
    if is_in_use {
        releases.push(&signed.in_release);
    } else {
        releases.insert(0, &signed.in_release);
    }
    signed.indexes.iter().chain(releases).chain(&signed.others).collect()
}

fn is_obsolete(path: &str, update: &Update, signed: &Signed) -> bool {
    if update.history.0.iter().any(|former| former.filename == path) {
        return path.ends_with(".deb");
    }
    let Some(name) = path.strip_prefix(&update.suite.index_path("")) else { return false };
    if signed.indexes.iter().any(|(new, _)| new == path) {
        return false;
    }
    // A client with an old Release file must still find its indexes. So they are deleted only when
    // packages are removed, and the previous Release file's indexes are kept even then.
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
    let filename = &entry.filename;
    let path = &update.local_files[filename];
    let name = path.file_name().unwrap_or_default().parse().map_err(Error::fault)?;
    let file = manifest::File { name, size: entry.size, sha256: entry.sha256 };
    let is_in = |files: &Files| match files.get(filename) {
        Some(found) => stored.store.holds(found, &file),
        None => Ok(false),
    };
    if is_in(&stored.files)? {
        return Ok(());
    }
    ui::step("Adding", filename);
    if let Some(other) = stored.files.get(filename) {
        folder.remove(other)?;
    }
    folder.put(filename, entry.size, &mut fs_err::File::open(path)?)?;
    if is_in(&folder.files()?)? {
        return Ok(());
    }
    Err(fault!("{filename} did not arrive intact").with_retry(Retry::ForSeconds))
}

/// Checks the store's limit on the number of files. Old packages are deleted only after the new
/// ones are uploaded, so both count. Room is reserved for the alternate index, a second history and
/// a keyring package, so that a run which only removes packages always fits.
pub fn require_room(update: &Update, signed: &Signed, stored: &Stored) -> Result<()> {
    const SPARE: usize = 3;
    let is_new = |path: &&String| !stored.files.contains_key(*path);
    let packages = update.local_files.keys().filter(is_new).count();
    let others = in_order(signed, &stored.files).into_iter().map(|(path, _)| path).filter(is_new);
    let count = stored.files.len() + packages + others.count();
    let limit = stored.store.capacity();
    if packages == 0 || count + SPARE <= limit {
        return Ok(());
    }
    Err(cannot_run!("it would have {count} files, and the store allows at most {limit}")
        .help("first run `apt --keep N` with no release folder, which deletes old packages"))
}
