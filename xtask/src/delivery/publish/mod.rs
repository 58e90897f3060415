//! Puts a sealed folder into a store, whole or not at all. It changes no file.

pub mod preflight;
mod refusals;
mod upload;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use crate::delivery::store::{self, RemoteRelease, State, Store};
use crate::formats::archive::Written;
use crate::formats::manifest::{self, Manifest};
use crate::formats::plan::Release;
use crate::formats::types::Destination;
use crate::stages::seal;
use crate::sys::retry::retrying;
use crate::sys::{Result, files};

/// A release that may be published.
pub struct Candidate {
    folder: Utf8PathBuf,
    pub manifest: Manifest,
    pub destination: Destination,
    /// Every file of the folder, with SHA256SUMS and its signatures.
    files: Vec<manifest::File>,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Published,
    AlreadyPublished,
    WouldPublish,
}

impl Candidate {
    pub fn new(folder: &Utf8Path, to: Option<Destination>, allow_partial: bool) -> Result<Self> {
        let manifest = seal::verified_manifest(folder)?;
        let plan = Release::of(&manifest)?;
        refusals::require_fit(&manifest, allow_partial).map_err(|error| error.within(folder))?;
        let describe = |name: &String| match manifest.files().find(|file| *file.name == **name) {
            Some(listed) => Ok(listed.clone()),
            None => manifest::File::new(name, Written::of_file(&folder.join(name))?),
        };
        let files = files::list(folder)?.iter().map(describe).collect::<Result<_>>()?;
        Ok(Self {
            folder: folder.to_owned(),
            destination: to.unwrap_or(plan.destination),
            manifest,
            files,
        })
    }

    /// Each attempt starts from what the store holds, so a retry and a rerun are the same thing.
    pub fn publish(&self, is_prerelease: bool, dry_run: bool) -> Result<(Outcome, State)> {
        let store: &dyn Store = &*store::open(&self.destination)?;
        let mut has_published = false;
        retrying(|| {
            let Manifest { recipe, tag, channel, source, .. } = &self.manifest;
            let releases = store.releases(&[tag])?;
            refusals::require_channel(store, &releases, channel)?;
            if let Some(stored) = same_tag(&releases, &self.destination, recipe, tag) {
                refusals::require_not_withdrawn(stored, source.revision)?;
                refusals::require_same(store, stored, &self.manifest, &self.files)?;
                let outcome =
                    if has_published { Outcome::Published } else { Outcome::AlreadyPublished };
                return Ok((outcome, stored.state.clone()));
            }
            let state = if is_prerelease { State::Prerelease } else { State::Published };
            if dry_run {
                return Ok((Outcome::WouldPublish, state));
            }
            let draft = store.draft(&self.manifest, &self.folder, is_prerelease)?;
            upload::complete(store, &*draft, &self.folder, &self.files)?;
            has_published = true;
            draft.publish().map(|()| (Outcome::Published, state))
        })
    }
}

/// The release that has this tag. On GitHub, that may be another recipe's.
fn same_tag<'r>(
    releases: &'r [RemoteRelease],
    destination: &Destination,
    recipe: &str,
    tag: &str,
) -> Option<&'r RemoteRelease> {
    let is_shared = matches!(destination, Destination::GitHub { .. });
    releases.iter().find(|each| each.tag == tag && (is_shared || each.may_be_of(recipe)))
}
