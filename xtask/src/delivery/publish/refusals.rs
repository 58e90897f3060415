//! The checks of a new release against the releases that a store already has.

use crate::delivery::store::{RemoteRelease, State, Store};
use crate::formats::manifest::{self, Asset, File, Manifest};
use crate::formats::types::Destination;
use crate::sys::{Result, fault, ui};

/// Finds the release that already has this tag. On GitHub, it may belong to another recipe. In
/// other stores, a folder with no manifest does not count, since the upload completes or rejects
/// it.
pub fn same_tag<'r>(
    listed: &'r [RemoteRelease],
    destination: &Destination,
    recipe: &str,
    tag: &str,
) -> Option<&'r RemoteRelease> {
    let is_shared = matches!(destination, Destination::GitHub { .. });
    let is_release =
        |each: &RemoteRelease| each.is_withdrawn() || each.files.contains_key(manifest::FILE);
    let mut finished = listed.iter().filter(|each| each.tag == tag && each.state != State::Draft);
    finished.find(|each| is_shared || (each.may_be_of(recipe) && is_release(each)))
}

/// A store holds one channel. Every release in the store has passed this check, so reading one
/// manifest is enough.
pub fn require_channel(store: &dyn Store, releases: &[RemoteRelease], ours: &str) -> Result<()> {
    for release in releases.iter().filter(|release| release.state != State::Draft) {
        let Some(bytes) = store.document(&release.files, manifest::FILE)? else { continue };
        let theirs: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match theirs["channel"].as_str() {
            Some(channel) if channel == ours => break,
            Some(channel) => {
                let tag = &release.tag;
                return Err(fault!(
                    "this release belongs to the channel `{ours}`, but the store's release {tag:?} \
                     belongs to {channel:?}, and a store holds only one channel"
                )
                .help("publish it to another store, with --to"));
            }
            None => {}
        }
    }
    Ok(())
}

/// An install that remembers a key refuses to upgrade to an unsigned release. For a folder store
/// this is only a warning, because `store sign` can fix it before anyone serves the folder.
pub fn require_unsigned_store(releases: &[RemoteRelease], destination: &Destination) -> Result<()> {
    let mut finished = releases.iter().filter(|each| each.state != State::Draft);
    let Some(signed) = finished.find(|each| each.is_signed()) else { return Ok(()) };
    let cause = format!("this release is not signed, and the store's {} is", signed.tag);
    if destination.is_remote() {
        return Err(fault!("{cause}").help("run `release` or `merge` with --key"));
    }
    ui::warn_once(format!(
        "{cause}; existing installs will refuse it until you sign it with `store sign --unsigned`"
    ));
    Ok(())
}

/// Checks that the published release has exactly `files`, including the signatures and reports.
pub fn require_same(
    store: &dyn Store,
    published: &RemoteRelease,
    ours: &Manifest,
    files: &[File],
) -> Result<()> {
    let refuse = |name: &str, difference: &str| {
        fault!(
            "{} is already published, and differs from this folder: {name} {difference}",
            ours.tag
        )
        .help(format!(
            "a published tag never changes, since installers compare only tags; to publish this \
             folder, set `revision = {}` in the source's pin, and release again",
            ours.source.revision.next()
        ))
    };
    // Report an asset first, since a changed asset also changes the manifest and the reports.
    let is_asset =
        |file: &&File| ours.assets.iter().flat_map(Asset::files).any(|own| own.name == file.name);
    let (assets, others): (Vec<_>, Vec<_>) = files.iter().partition(is_asset);
    for file in assets.into_iter().chain(others) {
        match published.files.get(file.name.as_str()) {
            Some(stored) if store.holds(stored, file)? => {}
            Some(_) => return Err(refuse(&file.name, "has different contents in the store")),
            None => return Err(refuse(&file.name, "is not in the store")),
        }
    }
    match published.files.keys().find(|name| files.iter().all(|file| file.name != name.as_str())) {
        Some(extra) => Err(refuse(&ui::escape(extra), "is only in the store")),
        None => Ok(()),
    }
}
