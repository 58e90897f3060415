//! Finds the release that a new one follows. A recipe with a tag for each target has several.

use camino::Utf8PathBuf;

use crate::delivery::store::{self, Sealed, State, Store};
use crate::formats::manifest::{Manifest, Qualification};
use crate::formats::plan::Release;
use crate::formats::types::{Place, Precedence};
use crate::stages::seal;
use crate::sys::openpgp::Keys;
use crate::sys::retry::retrying;
use crate::sys::{Error, Result, fault, ui};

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
    let mut releases = retrying(|| store.releases(&[]))?;
    releases.retain(|each| {
        each.may_be_of(&new.recipe)
            && each.state == State::Published
            && Precedence::of(&each.tag) < Precedence::of(&new.tag)
            && new.siblings.iter().all(|tag| **tag != *each.tag)
    });
    let read = |release| Sealed::read(store, release, &new.recipe, &Keys::default());
    let mut chosen = None;
    for sealed in releases.iter().filter_map(|release| read(release).transpose()) {
        let sealed = sealed?;
        if !sealed.manifest.partial {
            chosen = Some(sealed);
            break;
        }
        chosen.get_or_insert(sealed);
    }
    let Some(chosen) = chosen else { return Ok(Vec::new()) };
    let siblings = Release::of(&chosen.manifest)?.siblings;
    let others = releases.iter().filter(|each| siblings.iter().any(|tag| **tag == *each.tag));
    let others = others.filter_map(|release| read(release).transpose());
    let with_qualification = |sealed: Result<Sealed>| {
        let sealed = sealed?;
        let text = sealed.report(store, Qualification::FILE)?.unwrap_or_default();
        let qualification = serde_json::from_str(&text)
            .map_err(|error| fault!("{}: {}: {error}", sealed.manifest.tag, Qualification::FILE))?;
        Ok((sealed.manifest, qualification))
    };
    [Ok(chosen)].into_iter().chain(others).map(with_qualification).collect()
}
