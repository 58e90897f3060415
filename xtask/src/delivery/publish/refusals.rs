//! What must not be published.

use crate::delivery::store::{RemoteRelease, Store};
use crate::formats::manifest::{self, Asset, File, Manifest};
use crate::formats::types::Revision;
use crate::sys::{Error, Result, fault};

pub fn require_fit(manifest: &Manifest, allow_partial: bool) -> Result<()> {
    if manifest.source.local {
        return Err(fault!(
            "it was built from a local checkout or SDK, and only what is pinned can be published"
        )
        .help("pin that, and release without --source and --rocm-path"));
    }
    if let Some(stand_in) = manifest.components.values().flatten().find(|each| each.stand_in) {
        return Err(fault!(
            "its {} is a stand-in for tests, and computes nothing on a GPU",
            stand_in.name
        )
        .help("lock and release with an index that has the real package"));
    }
    if manifest.archives().next().is_none() {
        return Err(Error::fault("it holds no engine archive, only reports or packages")
            .help("make it again with `release`; installers take the latest release, and would find nothing in this one"));
    }
    match manifest.missing_summary() {
        Some(summary) if allow_partial => crate::sys::ui::warn(summary),
        Some(summary) => {
            return Err(Error::fault(summary).help(
                "`merge` it with the other jobs, or publish it as it is with --allow-partial",
            ));
        }
        None => {}
    }
    Ok(())
}

/// A store holds one channel. Every release in it has passed this check, so one manifest tells
/// which.
pub fn require_channel(store: &dyn Store, releases: &[RemoteRelease], ours: &str) -> Result<()> {
    for release in releases {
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

pub fn require_not_withdrawn(stored: &RemoteRelease, revision: Revision) -> Result<()> {
    stored.require_not_withdrawn().map_err(|error| {
        error.help(format!(
            "a withdrawn tag never comes back; mend the fault, set `revision = {}` in the source's \
             pin, and release again",
            revision.next()
        ))
    })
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
    extra.map_or(Ok(()), |name| Err(refuse(&crate::sys::ui::escape(name), "is only there")))
}
