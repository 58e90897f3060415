//! What must not be published.

use crate::error::{Error, Result};
use crate::manifest::{self, Asset, Manifest};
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

/// Since every release passed this, the most recent one speaks for the store.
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

/// Reports may differ: a signature does each time.
pub fn require_same(store: &dyn Store, published: &Published, ours: &Manifest) -> Result<()> {
    for file in ours.assets.iter().flat_map(Asset::files) {
        let difference = match published.files.get(&*file.name) {
            Some(stored) if store.holds(stored, file)? => continue,
            Some(_) => "with other bytes as",
            None => "without",
        };
        return Err(Error::fault(format!("{} is already published, {difference} {}", ours.tag, file.name)).help(format!(
            "consumers compare tags only, so cut a revision: set `revision = {}` in the source's pin, and release again",
            ours.source.revision.next()
        )));
    }
    Ok(())
}
