//! How S3 and a folder keep the state of a release: in the names of the files of `<recipe>/<tag>/`.
//!
//! Every client takes a release that has a `manifest.json`, and passes over any other. So a
//! prerelease and a withdrawn release keep their manifest under another name.

use jiff::Timestamp;

use super::{Files, RemoteRelease, State, Store, Withdrawal};
use crate::formats::archive::sums;
use crate::formats::manifest;
use crate::sys::{Result, json};

const UNLISTED_MANIFEST: &str = "manifest.unlisted.json";
const WITHDRAWAL: &str = "withdrawn.json";

pub fn manifest_name(is_prerelease: bool) -> &'static str {
    if is_prerelease { UNLISTED_MANIFEST } else { manifest::FILE }
}

/// Whether these are the files of a release, and not of an upload that has not finished.
pub fn is_release(files: &Files) -> bool {
    [manifest::FILE, UNLISTED_MANIFEST, WITHDRAWAL].iter().any(|name| files.contains_key(*name))
}

/// The release that has these files. Its manifest is listed under the usual name.
pub fn release(
    store: &dyn Store,
    [recipe, tag]: [&str; 2],
    time: Timestamp,
    mut files: Files,
) -> Result<RemoteRelease> {
    let (record, unlisted) = (store.document(&files, WITHDRAWAL)?, files.remove(UNLISTED_MANIFEST));
    let state = match record {
        // A record that cannot be read must not bring the release back.
        Some(bytes) => State::Withdrawn {
            reason: serde_json::from_slice(&bytes).map_or_else(
                |_| format!("its {WITHDRAWAL} cannot be read"),
                |record: Withdrawal| record.reason.to_string(),
            ),
        },
        None if unlisted.is_some() && !files.contains_key(manifest::FILE) => State::Prerelease,
        None => State::Published,
    };
    if let Some(unlisted) = unlisted {
        files.entry(manifest::FILE.to_owned()).or_insert(unlisted);
    }
    let is_deleted = files.remove(WITHDRAWAL).is_some() && files.is_empty();
    let place = (!is_deleted).then(|| format!("{recipe}/{tag}"));
    Ok(RemoteRelease {
        recipe: Some(recipe.to_owned()),
        tag: tag.to_owned(),
        state,
        time,
        files,
        place,
    })
}

pub fn promote(store: &dyn Store, release: &RemoteRelease) -> Result<()> {
    rename(store, release, UNLISTED_MANIFEST, manifest::FILE)
}

pub fn withdraw(store: &dyn Store, release: &RemoteRelease, withdrawal: &Withdrawal) -> Result<()> {
    if !release.is_withdrawn() {
        store.edit(release)?.replace(WITHDRAWAL, None, json::text(withdrawal).as_bytes())?;
    }
    if release.takes_space() {
        rename(store, release, manifest::FILE, UNLISTED_MANIFEST)?;
    }
    Ok(())
}

/// The manifest goes first, so that nobody meets half a release. SHA256SUMS goes last, since it
/// shows a later run that the rest is ours.
pub fn delete(store: &dyn Store, release: &RemoteRelease) -> Result<()> {
    let folder = store.edit(release)?;
    let mut files = Vec::from_iter(folder.files()?);
    files.retain(|(name, _)| name != WITHDRAWAL);
    files.sort_by_key(|(name, _)| match &**name {
        UNLISTED_MANIFEST => 0,
        manifest::FILE => 1,
        sums::FILE => 3,
        _ => 2,
    });
    files.iter().try_for_each(|(_, file)| folder.remove(file))
}

/// S3 has no rename, so both names exist for a moment.
fn rename(store: &dyn Store, release: &RemoteRelease, from: &str, to: &str) -> Result<()> {
    let folder = store.edit(release)?;
    let files = folder.files()?;
    let Some(content) = store.document(&files, from)? else { return Ok(()) };
    folder.replace(to, files.get(to), &content)?;
    folder.remove(&files[from])
}
