//! Finds the release that a new one follows. A recipe with a tag for each target has several.

use camino::Utf8PathBuf;

use crate::delivery::store::{self, RemoteRelease, Sealed, State, Store};
use crate::formats::manifest::{Manifest, Qualification};
use crate::formats::plan::Release;
use crate::formats::types::Place;
use crate::stages::seal;
use crate::sys::retry::retrying;
use crate::sys::{Error, Result, ui};

pub fn find(place: &Place, release: &Release) -> Result<Vec<(Manifest, Qualification)>> {
    match place {
        Place::Folder(folder) => in_folder(folder, release),
        Place::Store(destination) => {
            let found = in_store(&*store::open(destination)?, release);
            let found = found.map_err(|error| error.within(destination))?;
            if found.is_empty() {
                let Release { recipe, tag, .. } = release;
                ui::warn(format!(
                    "{destination} has no release of {recipe} before {tag} to compare with"
                ));
            }
            Ok(found)
        }
    }
}

/// `folder` is a release folder, or holds some.
fn in_folder(folder: &Utf8PathBuf, release: &Release) -> Result<Vec<(Manifest, Qualification)>> {
    let refuse = |cause: String| {
        Error::cannot_run(cause)
            .help("give --previous a store, or the folder of one earlier release")
    };
    let sealed = seal::find(std::slice::from_ref(folder))
        .map_err(|error| refuse(error.cause().to_owned()))?;
    let mut found: Vec<(Manifest, Qualification)> = Vec::new();
    for path in sealed.sealed {
        let manifest = Manifest::read(&path)?;
        if manifest.recipe != release.recipe {
            continue;
        }
        let mut earlier = found.iter().flat_map(|(other, _)| &other.assets);
        if earlier.any(|other| manifest.assets.iter().any(|asset| asset.job == other.job)) {
            return Err(refuse(format!("{folder} holds several releases of {}", release.recipe)));
        }
        found.push((manifest, Qualification::read(&path)?));
    }
    if found.is_empty() {
        return Err(refuse(format!("{folder} holds no release of {}", release.recipe)));
    }
    Ok(found)
}

/// The highest published release below the new one. A partial one counts only if all are, since
/// it would hide the loss of what it lacks.
fn in_store(store: &dyn Store, new: &Release) -> Result<Vec<(Manifest, Qualification)>> {
    let mut releases = retrying(|| store.releases(Some(&new.recipe), &[]))?;
    releases.retain(|each| {
        each.state == State::Published
            && each
                .version
                .as_ref()
                .is_none_or(|version| version.without_sdk() <= new.source_version())
            && new.siblings.iter().chain([&new.tag]).all(|tag| **tag != *each.tag)
    });
    let read = |release: &RemoteRelease| {
        Sealed::read(store, release)
            .map_err(|error| error.within(&release.tag).or_help("withdraw it"))
    };
    let mut chosen = None;
    for release in &releases {
        let sealed = read(release)?;
        if !sealed.manifest.partial {
            chosen = Some(sealed);
            break;
        }
        chosen.get_or_insert(sealed);
    }
    let Some(chosen) = chosen else { return Ok(Vec::new()) };
    let siblings = Release::of(&chosen.manifest)?.siblings;
    let others = releases.iter().filter(|each| siblings.iter().any(|tag| **tag == *each.tag));
    let others = others.map(read);
    let with_qualification = |sealed: Result<Sealed>| {
        let sealed = sealed?;
        let qualification =
            sealed.qualification(store).map_err(|error| error.within(&sealed.manifest.tag))?;
        Ok((sealed.manifest, qualification))
    };
    [Ok(chosen)].into_iter().chain(others).map(with_qualification).collect()
}
