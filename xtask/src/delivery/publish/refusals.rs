//! What a store must not take, given what it holds.

use crate::delivery::store::{RemoteRelease, State, Store};
use crate::formats::manifest::{self, Asset, File, Manifest};
use crate::formats::types::Destination;
use crate::sys::{Result, fault, ui};

/// The release that has this tag. On GitHub, that may be another recipe's. Elsewhere, files with no
/// manifest are for the upload to complete or refuse.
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

/// A store holds one channel. Every release in it has passed this check, so one manifest tells
/// which.
pub fn require_channel(store: &dyn Store, releases: &[RemoteRelease], ours: &str) -> Result<()> {
    for release in releases.iter().filter(|release| release.state != State::Draft) {
        let Some(bytes) = store.document(&release.files, manifest::FILE)? else { continue };
        let theirs: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match theirs["channel"].as_str() {
            Some(channel) if channel == ours => break,
            Some(channel) => {
                let tag = &release.tag;
                return Err(fault!(
                    "this release is of the channel `{ours}`, but the store's release {tag:?} is of \
                     {channel:?}, and a store holds one channel"
                )
.help("publish it to another store, with --to"));
            }
            None => {}
        }
    }
    Ok(())
}

/// An install that remembers a key stops at an unsigned release. In a folder, which is private until
/// someone serves it, `store sign` can still put that right.
pub fn require_unsigned_store(releases: &[RemoteRelease], destination: &Destination) -> Result<()> {
    let mut finished = releases.iter().filter(|each| each.state != State::Draft);
    let Some(signed) = finished.find(|each| each.is_signed()) else { return Ok(()) };
    let cause = format!("this release is not signed, and the store's {} is", signed.tag);
    if destination.is_remote() {
        return Err(fault!("{cause}").help("give --key to `release` or `merge`"));
    }
    ui::warn_once(format!(
        "{cause}; no install of that takes it until `store sign --unsigned` names it"
    ));
    Ok(())
}

/// The store must hold exactly `files`, the signature and the reports too.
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
            "a published tag never changes, since consumers compare tags only; to publish this \
             folder, set `revision = {}` in the source's pin, and release again",
            ours.source.revision.next()
        ))
    };
    // The assets come first, since any other difference follows from one of theirs.
    let is_asset =
        |file: &&File| ours.assets.iter().flat_map(Asset::files).any(|own| own.name == file.name);
    let (assets, others): (Vec<_>, Vec<_>) = files.iter().partition(is_asset);
    for file in assets.into_iter().chain(others) {
        match published.files.get(&*file.name) {
            Some(stored) if store.holds(stored, file)? => {}
            Some(_) => return Err(refuse(&file.name, "has other bytes there")),
            None => return Err(refuse(&file.name, "is not there")),
        }
    }
    let extra = published.files.keys().find(|name| files.iter().all(|file| *file.name != ***name));
    extra.map_or(Ok(()), |name| Err(refuse(&ui::escape(name), "is only there")))
}
