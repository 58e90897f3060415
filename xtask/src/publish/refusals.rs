//! What must not be published.

use crate::error::{Error, Result};
use crate::manifest::{self, Asset, File, Manifest};
use crate::store::{Published, Store};

pub fn require_fit(manifest: &Manifest, allow_partial: bool) -> Result<()> {
    if manifest.source.local {
        return Err(Error::fault(format!("it was built from {}", manifest.source.origin))
            .help("pin that source, and release without --source"));
    }
    if let Some(stand_in) = manifest.components.values().flatten().find(|each| each.stand_in) {
        return Err(Error::fault(format!(
            "its {} is a stand-in for tests, and computes nothing on a GPU",
            stand_in.name
        ))
        .help("lock and release with an index that has the real package"));
    }
    if manifest.archives().next().is_none() {
        return Err(Error::fault("it holds no engine archive")
            .help("a release of reports alone would break every consumer that takes the latest"));
    }
    match manifest.shortfall() {
        Some(shortfall) if allow_partial => crate::ui::warn(shortfall),
        Some(shortfall) => {
            return Err(Error::fault(shortfall).help(
                "`merge` it with the other jobs, or publish it as it is with --allow-partial",
            ));
        }
        None => {}
    }
    Ok(())
}

/// Since every release passed this, the first with a manifest speaks for the store.
pub fn require_channel(store: &dyn Store, releases: &[Published], ours: &Manifest) -> Result<()> {
    for release in releases {
        let Some(bytes) = store.document(release, manifest::FILE)? else { continue };
        let theirs: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match theirs["channel"].as_str() {
            Some(channel) if *channel == *ours.channel => break,
            Some(channel) => {
                return Err(Error::fault(format!("the store holds the channel {channel:?}, as {:?} shows, and this release is of `{}`", release.tag, ours.channel))
                    .help("give each channel a store of its own, with --to"));
            }
            None => {}
        }
    }
    Ok(())
}

/// The store must hold exactly `files`, the signature and the reports too.
pub fn require_same(
    store: &dyn Store,
    published: &Published,
    ours: &Manifest,
    files: &[File],
) -> Result<()> {
    let refuse = |difference: &str, name: &str| {
        Error::fault(format!("{} is already published, {difference} {name}", ours.tag)).help(
            format!(
                "a published tag never changes, since consumers compare tags only; to publish this \
             folder, set `revision = {}` in the source's pin, and release again",
                ours.source.revision.next()
            ),
        )
    };
    // The assets come first, since any other difference follows from one of theirs.
    let is_asset =
        |file: &&File| ours.assets.iter().flat_map(Asset::files).any(|own| own.name == file.name);
    let (assets, others): (Vec<_>, Vec<_>) = files.iter().partition(is_asset);
    for file in assets.into_iter().chain(others) {
        match published.files.get(&*file.name) {
            Some(stored) if store.holds(stored, file)? => {}
            Some(_) => return Err(refuse("with other bytes as", &file.name)),
            None => return Err(refuse("without", &file.name)),
        }
    }
    let extra = published.files.keys().find(|name| files.iter().all(|file| *file.name != ***name));
    extra.map_or(Ok(()), |name| Err(refuse("and also has", &crate::ui::escape(name))))
}
