//! Puts a sealed folder into a store, whole or not at all. It changes no file.

mod refusals;
mod upload;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use crate::delivery::store::{self, Store};
use crate::formats::archive::Written;
use crate::formats::manifest::{self, Manifest};
use crate::formats::plan::Release;
use crate::formats::types::Destination;
use crate::stages::seal;
use crate::sys::error::Result;
use crate::sys::files;
use crate::sys::retry::retrying;

/// A release that may be published.
pub struct Candidate {
    folder: Utf8PathBuf,
    pub manifest: Manifest,
    pub destination: Destination,
    /// Every file of the folder, with SHA256SUMS and its signature.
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
    pub fn publish(&self, dry_run: bool) -> Result<Outcome> {
        let store: &dyn Store = &*store::open(&self.destination)?;
        let mut has_published = false;
        retrying(|| {
            let releases = store.releases()?;
            refusals::require_channel(store, &releases, &self.manifest)?;
            let same_tag = releases.iter().find(|each| {
                each.may_be_of(&self.manifest.recipe) && each.tag == *self.manifest.tag
            });
            if let Some(published) = same_tag {
                refusals::require_same(store, published, &self.manifest, &self.files)?;
                return Ok(if has_published {
                    Outcome::Published
                } else {
                    Outcome::AlreadyPublished
                });
            }
            if dry_run {
                return Ok(Outcome::WouldPublish);
            }
            let draft = store.draft(&self.manifest, &self.folder)?;
            upload::complete(store, &*draft, &self.folder, &self.files)?;
            has_published = true;
            draft.publish().map(|()| Outcome::Published)
        })
    }
}
