//! The life of releases after `publish`: promotion, withdrawal, pruning and new signatures. Each
//! attempt starts from what the store holds, so a retry and a rerun are the same thing.

mod prune;
mod sign;

use crate::delivery::store::{RemoteRelease, Sealed, State, Store, Withdrawal};
use crate::formats::archive::sums;
use crate::formats::manifest::{self, Manifest};
use crate::formats::types::{Line, Name};
use crate::sys::openpgp::Keys;
use crate::sys::retry::retrying;
use crate::sys::{Error, Result, fault};

/// The releases of one recipe in one store.
pub struct Channel<'a> {
    pub store: &'a dyn Store,
    pub recipe: &'a Name,
}

/// The releases and drafts that Crossdock made, the latest first. Each has its `recipe`.
pub fn list(store: &dyn Store, tags: &[&str]) -> Result<Vec<RemoteRelease>> {
    let mut ours = Vec::new();
    for mut release in store.releases_and_drafts(tags)? {
        if release.recipe.is_none() {
            let bytes = store.document(&release.files, manifest::FILE)?.unwrap_or_default();
            release.recipe = Manifest::parse(&bytes).ok().map(|found| found.recipe.to_string());
        }
        let is_sealed =
            [manifest::FILE, sums::FILE].iter().any(|name| release.files.contains_key(*name));
        if release.recipe.is_some() && (is_sealed || release.state != State::Published) {
            ours.push(release);
        }
    }
    Ok(ours)
}

impl Channel<'_> {
    /// Returns whether it was a prerelease.
    pub fn promote(&self, tag: &str) -> Result<bool> {
        let mut was_prerelease = false;
        retrying(|| {
            let release = self.find(tag)?;
            release.require_not_withdrawn().map_err(|error| {
                error.help("a withdrawn tag never comes back; release a new revision")
            })?;
            let sealed = self.sealed(&release, &Keys::default())?;
            let whole =
                sealed.manifest.assets.iter().try_for_each(|asset| sealed.require_whole(asset));
            whole.map_err(|error| {
                error.within(tag).help("withdraw it, and release a new revision")
            })?;
            was_prerelease |= release.state == State::Prerelease;
            self.store.promote(&release, &sealed.manifest)
        })?;
        Ok(was_prerelease)
    }

    /// Returns the new state. A release that was withdrawn before keeps its first reason.
    pub fn withdraw(&self, tag: &Name, reason: &Line, dry_run: bool) -> Result<State> {
        let (recipe, schema) = (self.recipe.clone(), Withdrawal::SCHEMA);
        let withdrawal = Withdrawal { schema, recipe, tag: tag.clone(), reason: reason.clone() };
        retrying(|| {
            let release = self.find(tag)?;
            if !dry_run {
                self.store.withdraw(&release, &withdrawal)?;
            }
            let new = || State::Withdrawn { reason: reason.to_string() };
            Ok(if release.is_withdrawn() { release.state } else { new() })
        })
    }

    /// An unknown recipe is an error, since a misspelt one would otherwise seem to be in order.
    pub fn releases_and_drafts(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>> {
        let (own, others): (Vec<_>, Vec<_>) =
            list(self.store, tags)?.into_iter().partition(|each| each.may_be_of(self.recipe));
        if own.is_empty() {
            let known = std::collections::BTreeSet::from_iter(
                others.into_iter().filter_map(|each| each.recipe),
            );
            return Err(Error::unknown("recipe of this store", self.recipe, known));
        }
        Ok(own)
    }

    fn find(&self, tag: &str) -> Result<RemoteRelease> {
        let mut releases = self.releases_and_drafts(&[tag])?;
        releases.retain(|release| release.state != State::Draft);
        let found = releases.iter().find(|release| release.tag == tag).cloned();
        let known = releases.iter().map(|release| &release.tag).take(20);
        found.ok_or_else(|| Error::unknown(&format!("tag of {}", self.recipe), tag, known))
    }

    fn sealed(&self, release: &RemoteRelease, keys: &Keys) -> Result<Sealed> {
        let sealed = Sealed::read(self.store, release, self.recipe, keys);
        let sealed = sealed.and_then(|found| found.ok_or_else(|| fault!("it has no manifest")));
        sealed.map_err(|error| error.within(&release.tag).or_help("withdraw it"))
    }
}
