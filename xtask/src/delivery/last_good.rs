//! Finds the latest release before a new one, for the release notes and for a failure's report.

use camino::Utf8Path;

use super::store::{self, Sealed, State};
use crate::formats::manifest::Manifest;
use crate::formats::plan::{LastGood, Release};
use crate::formats::types::{Destination, FolderOrStore, Name, ReleaseVersion};
use crate::stages::seal;
use crate::sys::Result;
use crate::sys::retry::retrying;

pub fn find(place: &FolderOrStore, new: &Release) -> Result<Option<LastGood>> {
    match place {
        FolderOrStore::Folder(folder) => Ok(in_folder(folder, new)),
        FolderOrStore::Store(store) => in_store(store, new).map_err(|error| error.within(store)),
    }
}

/// Among the sealed releases under `folder`, if it has any.
pub fn in_folder(folder: &Utf8Path, new: &Release) -> Option<LastGood> {
    let sealed = seal::find(&[folder.to_owned()]).ok()?.sealed;
    let manifests = sealed.iter().filter_map(|path| Manifest::read(path).ok());
    let earlier = manifests.filter(|each| {
        each.recipe == new.recipe
            && !each.source.local
            && is_before(&each.tag, &each.version(), new)
    });
    earlier.max_by_key(Manifest::version).as_ref().map(LastGood::of)
}

fn in_store(destination: &Destination, new: &Release) -> Result<Option<LastGood>> {
    let store = store::open(destination)?;
    // The latest comes first. A prerelease may still fail on its devices.
    let releases = retrying(|| store.releases(Some(&new.recipe), &[]))?;
    let found = releases.iter().find(|each| {
        each.state == State::Published
            && each.version.as_ref().is_some_and(|version| is_before(&each.tag, version, new))
    });
    let Some(release) = found else { return Ok(None) };
    Ok(Some(LastGood::of(&Sealed::read(&*store, release)?.manifest)))
}

fn is_before(tag: &str, version: &ReleaseVersion, new: &Release) -> bool {
    let is_own = |own: &Name| own == tag;
    version.without_sdk() <= new.source_version()
        && !is_own(&new.tag)
        && !new.siblings.iter().any(is_own)
}
