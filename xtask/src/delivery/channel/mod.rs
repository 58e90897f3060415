//! Manages published releases: promotion, withdrawal, pruning and re-signing. Each operation runs
//! under the store's lock. Each attempt starts by reading the store, so a retry and a rerun behave
//! the same.

mod prune;
mod sign;

use std::collections::BTreeSet;

use itertools::Itertools;

pub use self::sign::Signing;
use crate::delivery::store::{self, RemoteRelease, Sealed, Standing, State, Store, Withdrawal};
use crate::formats::manifest::{self, Evidence, Manifest};
use crate::formats::types::{Line, Name};
use crate::sys::retry::retrying;
use crate::sys::{Error, Result, cannot_run, fault};

/// The releases of one recipe in one store.
pub struct Channel<'a> {
    pub store: &'a dyn Store,
    pub recipe: &'a Name,
    /// Run every check, but change nothing.
    pub dry_run: bool,
}

impl Channel<'_> {
    /// Promotes a prerelease. Returns false if the tag was already a full release.
    pub fn promote(&self, tag: &str, must_have_computed: bool) -> Result<bool> {
        let mut was_prerelease = false;
        self.change(|| {
            let releases = self.releases(&[tag])?;
            let release = self.find(&releases, tag)?;
            release.require_not_withdrawn().map_err(|error| {
                error.help("a withdrawn tag cannot be restored; release a new revision")
            })?;
            let sealed = self.sealed(release)?;
            for asset in &sealed.manifest.assets {
                sealed.require_sizes_match(asset).map_err(|error| {
                    error.within(tag).help("withdraw it, and release a new revision")
                })?;
            }
            if must_have_computed && release.state == State::Prerelease {
                self.require_computed(&sealed)?;
            }
            was_prerelease |= release.state == State::Prerelease;
            self.store.promote(release, Standing::of(&sealed.manifest, &releases))
        })?;
        Ok(was_prerelease)
    }

    /// Withdraws a release, and returns the record. A release that is already withdrawn keeps its
    /// first reason.
    pub fn withdraw(&self, tag: &Name, reason: &Line, may_delete: bool) -> Result<Withdrawal> {
        self.change(|| {
            let releases = self.releases(&[tag])?;
            let release = self.find(&releases, tag)?;
            if release.is_immutable && !may_delete {
                return Err(cannot_run!(
                    "{tag} is an immutable release, which can be withdrawn only by deleting it with its files"
                )
                .help("keep a copy if you need one, and use --delete"));
            }
            let bytes = self.store.document(&release.files, manifest::FILE)?.unwrap_or_default();
            let withdrawal = release.withdrawal.clone().unwrap_or_else(|| Withdrawal {
                schema: Withdrawal::SCHEMA,
                recipe: self.recipe.clone(),
                tag: tag.clone(),
                reason: reason.clone(),
                version: release.version.clone(),
                channel: Manifest::parse(&bytes).ok().map(|manifest| manifest.channel),
                packages: Vec::new(),
            });
            let withdrawal = Withdrawal { packages: release.packages(), ..withdrawal };
            if !self.dry_run {
                let others = releases.iter().filter(|other| other.tag != release.tag);
                self.store.withdraw(release, &withdrawal, store::latest_full_release(others))?;
            }
            Ok(withdrawal)
        })
    }

    fn change<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        self.store.locked(self.dry_run, || retrying(&mut attempt))
    }

    /// Lists the recipe's releases and drafts. An unknown recipe is an error, so that a typo does
    /// not look like success.
    fn releases(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>> {
        let listed = self.store.list(tags)?;
        let own = self.store.releases_among(&listed, Some(self.recipe))?;
        if own.is_empty() {
            let others = self.store.releases_among(&listed, None)?;
            let known: BTreeSet<_> = others.into_iter().filter_map(|each| each.recipe).collect();
            return Err(Error::unknown("recipe of this store", self.recipe, known));
        }
        Ok(own)
    }

    fn find<'r>(&self, releases: &'r [RemoteRelease], tag: &str) -> Result<&'r RemoteRelease> {
        let finished = || releases.iter().filter(|release| release.state != State::Draft);
        let known = finished().map(|release| &release.tag).take(20);
        let found = finished().find(|release| release.tag == tag);
        found.ok_or_else(|| Error::unknown(&format!("tag of {}", self.recipe), tag, known))
    }

    fn sealed(&self, release: &RemoteRelease) -> Result<Sealed> {
        Sealed::read(self.store, release)
            .map_err(|error| error.within(&release.tag).or_help("withdraw it"))
    }

    /// Each archive's GPU code must have computed correct results for at least one of its targets.
    fn require_computed(&self, sealed: &Sealed) -> Result<()> {
        let runs = sealed.qualification(self.store)?.gpu_runs;
        let has_computed = |name: &Name| {
            runs.iter().any(|run| run.asset == *name && run.evidence >= Evidence::Simulated)
        };
        let is_for_gpu = |asset: &&manifest::Asset| {
            asset.gpus().next().is_some() || runs.iter().any(|run| run.asset == asset.file.name)
        };
        let names = sealed.manifest.archives().filter(is_for_gpu).map(|asset| &asset.file.name);
        let lacking = names.filter(|name| !has_computed(name)).join(", ");
        if lacking.is_empty() {
            return Ok(());
        }
        Err(fault!(
            "{} stays a prerelease, since the GPU code of {lacking} has not been run on a GPU or in a simulator",
            sealed.manifest.tag
        )
        .help("test it on a GPU, and promote it without --if-computed"))
    }
}
