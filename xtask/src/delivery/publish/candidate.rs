//! Checks one release against its store, and publishes it.

use serde::Serialize;

use super::{refusals, upload};
use crate::delivery::gate::Admitted;
use crate::delivery::store::{self, RemoteRelease, Standing, State, Store, Upload};
use crate::formats::archive::Written;
use crate::formats::manifest::{self, Manifest};
use crate::formats::types::Destination;
use crate::stages::seal;
use crate::sys::Result;
use crate::sys::retry::retrying;

pub struct Candidate {
    pub release: Admitted,
    /// Every file of the folder, including SHA256SUMS and its signatures.
    files: Vec<manifest::File>,
    store: Box<dyn Store>,
    is_prerelease: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Published,
    AlreadyPublished,
    WouldPublish,
}

/// Whether the store already has a release that passed the checks.
pub enum Verdict {
    /// The store has exactly these files.
    Present(Box<RemoteRelease>),
    Absent(Standing),
}

impl Candidate {
    pub fn new(release: Admitted, is_prerelease: bool) -> Result<Self> {
        let Admitted { folder, manifest, destination, .. } = &release;
        let describe =
            |name: &String| match manifest.files().find(|file| file.name == name.as_str()) {
                Some(listed) => Ok(listed.clone()),
                None => manifest::File::new(name, Written::of_file(&folder.join(name))?),
            };
        let files = seal::names_in(folder)?.iter().map(describe).collect::<Result<_>>()?;
        Ok(Self { store: store::open(destination)?, release, files, is_prerelease })
    }

    /// Runs every check, and changes nothing.
    pub fn check(&self) -> Result<Verdict> {
        retrying(|| {
            let verdict = self.examine()?;
            if let Verdict::Absent(standing) = verdict {
                self.store.check_upload(&self.upload(standing))?;
            }
            Ok(verdict)
        })
    }

    pub fn check_access(&self) -> Result<()> {
        retrying(|| self.store.check_access(&self.release.manifest.recipe))
    }

    /// `checked` is the result of `check`.
    pub fn publish(&self, checked: Verdict, dry_run: bool) -> Result<(Outcome, State)> {
        match checked {
            Verdict::Present(stored) if dry_run || !stored.has_stale_marker => {
                Ok((Outcome::AlreadyPublished, stored.state))
            }
            Verdict::Absent(_) if dry_run => Ok((Outcome::WouldPublish, self.new_state())),
            // GitHub needs no lock: each upload has its own draft, and only one release can get a
            // tag.
            _ if matches!(self.release.destination, Destination::GitHub { .. }) => self.send(),
            _ => self.store.locked(false, || self.send()),
        }
    }

    /// Each attempt starts by reading the store, so a retry and a rerun behave the same.
    fn send(&self) -> Result<(Outcome, State)> {
        let mut outcome = Outcome::AlreadyPublished;
        retrying(|| match self.examine()? {
            Verdict::Present(stored) => {
                self.store.remove_stale_marker(&stored)?;
                Ok((outcome, stored.state))
            }
            Verdict::Absent(standing) => {
                let draft = self.store.draft(&self.upload(standing))?;
                upload::complete(&*self.store, &*draft, &self.release.folder, &self.files)?;
                outcome = Outcome::Published;
                draft.publish()?;
                Ok((outcome, self.new_state()))
            }
        })
    }

    fn examine(&self) -> Result<Verdict> {
        let store = &*self.store;
        let Admitted { manifest, destination, .. } = &self.release;
        let Manifest { recipe, tag, channel, .. } = manifest;
        let listed = store.list(&[tag])?;
        refusals::require_channel(store, &listed, channel)?;
        self.release.require_not_withdrawn(&listed)?;
        if let Some(stored) = refusals::same_tag(&listed, destination, recipe, tag) {
            stored.require_not_withdrawn()?;
            refusals::require_same(store, stored, manifest, &self.files)?;
            return Ok(Verdict::Present(Box::new(stored.clone())));
        }
        let others = store.releases_among(&listed, Some(recipe))?;
        if !self.release.is_signed {
            refusals::require_unsigned_store(&others, destination)?;
        }
        let standing =
            if self.is_prerelease { Standing::Prerelease } else { Standing::of(manifest, &others) };
        Ok(Verdict::Absent(standing))
    }

    fn upload(&self, standing: Standing) -> Upload<'_> {
        let Admitted { folder, manifest, .. } = &self.release;
        Upload { manifest, folder, files: &self.files, standing }
    }

    fn new_state(&self) -> State {
        if self.is_prerelease { State::Prerelease } else { State::Published }
    }
}
