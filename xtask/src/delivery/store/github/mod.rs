//! GitHub Releases. A draft is GitHub's own, and a line in its notes marks it as ours.

mod api;
mod marks;

use std::collections::BTreeMap;

use camino::Utf8Path;
use itertools::Itertools;
use serde_json::{Value, json};
use url::Url;

use self::api::{Api, Assets, Release};
use super::{Draft, Files, RemoteFile, RemoteFolder, RemoteRelease, State, Store, Withdrawal};
use crate::formats::manifest::{self, Manifest};
use crate::formats::types::Precedence;
use crate::sys::error::Retry;
use crate::sys::net::{self, Transfer};
use crate::sys::{Result, cannot_run, files, variable};

pub struct GitHub(Api);

struct GitHubDraft<'a> {
    assets: Assets<'a>,
    settings: Value,
}

impl GitHub {
    pub fn new(owner: Option<&str>, repository: &str, token_variables: &[&str]) -> Result<Self> {
        let owner = owner.ok_or_else(|| {
            cannot_run!("the owner of the repository {repository} is not known")
                .help(format!("write github:OWNER/{repository}, or set GITHUB_REPOSITORY_OWNER"))
        })?;
        Ok(Self(Api::new(owner, repository, token_variables)))
    }

    fn releases_of(&self, recipe: &str) -> Result<Vec<Release>> {
        let (mut releases, _) = self.0.releases()?;
        releases.retain(|release| release.recipe() == Some(recipe));
        Ok(releases)
    }

    fn current(&self, release: &RemoteRelease) -> Result<Release> {
        self.0.release(release.place())?.ok_or_else(|| {
            cannot_run!("another run has deleted {} meanwhile", release.tag)
                .with_retry(Retry::ForSeconds)
        })
    }

    fn assets_to_change(&self, release: Release) -> Result<Box<dyn RemoteFolder + '_>> {
        if release.immutable {
            let (tag, name) = (&release.tag_name, &self.0.name);
            return Err(cannot_run!(
                "the release {tag} of {name} is immutable, and its files must change"
            )
            .help("use a repository that does not have immutable releases"));
        }
        self.0.require_token()?;
        Ok(Box::new(Assets { api: &self.0, release }))
    }
}

/// The release that "latest" links should lead to, of one recipe's.
fn highest<'r>(releases: impl IntoIterator<Item = &'r Release>) -> Option<&'r Release> {
    let full = releases.into_iter().filter(|release| !(release.draft || release.prerelease));
    full.max_by_key(|release| Precedence::of(&release.tag_name))
}

/// The settings that make a release a full one. A fix for an older tag does not become the latest.
fn as_full_release(manifest: &Manifest, others: &[Release]) -> Value {
    let is_superseded = highest(others)
        .is_some_and(|other| Precedence::of(&other.tag_name) > Precedence::of(&manifest.tag));
    // GitHub calls its only release the latest whatever it is told, unless that is a prerelease.
    let is_latest = !manifest.partial && !is_superseded;
    json!({ "prerelease": manifest.partial, "make_latest": is_latest.to_string() })
}

impl Store for GitHub {
    fn list(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>> {
        let (mut all, is_complete) = self.0.releases()?;
        for &tag in tags.iter().filter(|_| !is_complete) {
            for name in [tag, &marks::withdrawal_tag(tag)] {
                all.extend(self.0.release(&format!("tags/{name}"))?);
            }
        }
        let (mut releases, mut withdrawals) = (Vec::new(), BTreeMap::new());
        for release in all.iter().unique_by(|release| release.id) {
            let time = release.published_at.as_ref().and_then(|time| time.parse().ok());
            let time = time.unwrap_or_default();
            if let Some(withdrawal) = release.withdrawal() {
                withdrawals.insert(withdrawal.tag.to_string(), (withdrawal, time));
                continue;
            }
            let state = match release.draft {
                true if release.recipe().is_none() => continue,
                true => State::Draft,
                false if release.is_marked_prerelease() => State::Prerelease,
                false => State::Published,
            };
            releases.push(RemoteRelease {
                recipe: release.recipe().map(str::to_owned),
                tag: release.tag_name.clone(),
                state,
                time,
                files: self.0.files(&release.assets),
                place: Some(release.id.to_string()),
            });
        }
        for (tag, (Withdrawal { recipe, reason, .. }, time)) in withdrawals {
            // Of several with that tag, one that is still visible matters most.
            let same_tag = releases.iter().positions(|release| release.tag == tag);
            let original = same_tag.min_by_key(|&index| releases[index].state == State::Draft);
            let (files, place) = match original.map(|index| releases.swap_remove(index)) {
                Some(original) => (original.files, original.place),
                None => (Files::new(), None),
            };
            let state = State::Withdrawn { reason: reason.to_string() };
            let recipe = Some(recipe.to_string());
            releases.push(RemoteRelease { recipe, tag, state, time, files, place });
        }
        Ok(releases)
    }

    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer> {
        self.0.download(file, from, end)
    }

    fn draft(
        &self,
        manifest: &Manifest,
        folder: &Utf8Path,
        is_prerelease: bool,
    ) -> Result<Box<dyn Draft + '_>> {
        self.0.require_token()?;
        self.0.require_commit()?;
        let mut own = self.releases_of(&manifest.recipe)?;
        let notes = files::read_text(&folder.join(manifest::NOTES)).unwrap_or_default();
        let mut notes = format!("{notes}\n{}\n", marks::of_recipe(&manifest.recipe));
        let mut settings = as_full_release(manifest, &own);
        if is_prerelease {
            notes += &format!("{}\n", marks::PRERELEASE);
            settings = json!({ "prerelease": true, "make_latest": "false" });
        }
        let tag = &manifest.tag;
        let draft = json!({ "tag_name": tag, "name": tag, "body": notes, "draft": true });
        for field in ["tag_name", "name", "body"] {
            settings[field] = draft[field].clone();
        }
        settings["draft"] = json!(false);

        own.retain(|release| release.draft && release.tag_name == **tag);
        // A request that got no answer may still have made one.
        own.sort_by_key(|release| release.assets.len());
        let release = own.pop().map_or_else(|| self.0.create(&draft), Ok)?;
        own.iter().try_for_each(|twin| self.0.delete(twin.id))?;
        Ok(Box::new(GitHubDraft { assets: Assets { api: &self.0, release }, settings }))
    }

    fn edit(&self, release: &RemoteRelease) -> Result<Box<dyn RemoteFolder + '_>> {
        self.assets_to_change(self.current(release)?)
    }

    fn folder(&self, name: &str, create: bool) -> Result<Option<Box<dyn RemoteFolder + '_>>> {
        let mut release = self.0.release(&format!("tags/{name}"))?;
        if release.is_none() && create {
            self.0.require_commit()?;
            let settings = json!({ "tag_name": name, "name": name, "prerelease": true });
            release = Some(self.0.create(&settings)?);
        }
        release.map(|release| self.assets_to_change(release)).transpose()
    }

    fn folder_url(&self, name: &str) -> Result<Url> {
        let host = variable("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".to_owned());
        let host = host.trim_end_matches('/');
        net::address(&format!("{host}/{}/releases/download/{name}", self.0.name))
    }

    /// Only a write shows what a token may do. If this is killed, `prune` deletes the draft.
    fn check_access(&self, recipe: &str) -> Result<()> {
        self.0.require_token()?;
        self.0.require_commit()?;
        let notes = marks::of_recipe(recipe);
        let draft = json!({ "tag_name": "access-check", "body": notes, "draft": true });
        self.0.delete(self.0.create(&draft)?.id)
    }

    fn promote(&self, release: &RemoteRelease, manifest: &Manifest) -> Result<()> {
        if release.state != State::Prerelease {
            return Ok(());
        }
        let current = self.current(release)?;
        let mut settings = as_full_release(manifest, &self.releases_of(&manifest.recipe)?);
        settings["body"] = json!(current.notes().replace(marks::PRERELEASE, ""));
        self.0.update(current.id, &settings)
    }

    fn withdraw(&self, release: &RemoteRelease, withdrawal: &Withdrawal) -> Result<()> {
        let tag = &release.tag;
        if !release.is_withdrawn() {
            self.0.create(&json!({
                "tag_name": marks::withdrawal_tag(tag),
                "name": format!("{tag} was withdrawn"),
                "body": marks::withdrawal_notes(withdrawal),
                "prerelease": true,
            }))?;
        }
        let Some(visible) = self.0.release(&format!("tags/{tag}"))? else { return Ok(()) };
        // GitHub itself would choose the next by the date of its commit.
        if self.0.release("latest")?.is_some_and(|latest| latest.id == visible.id) {
            let own = self.releases_of(&withdrawal.recipe)?;
            if let Some(next) = highest(own.iter().filter(|other| other.id != visible.id)) {
                self.0.update(next.id, &json!({ "make_latest": "true" }))?;
            }
        }
        if visible.immutable {
            return self.0.delete(visible.id);
        }
        // A draft keeps the files for those who may push, and is invisible to all others.
        let notes = format!("{}\n{}", visible.notes(), marks::of_recipe(&withdrawal.recipe));
        self.0.update(visible.id, &json!({ "draft": true, "tag_name": tag, "body": notes }))
    }

    fn delete(&self, release: &RemoteRelease) -> Result<()> {
        self.0.require_token()?;
        self.0.delete(release.place())
    }
}

impl Draft for GitHubDraft<'_> {
    fn folder(&self) -> &dyn RemoteFolder {
        &self.assets
    }

    fn publish(&self) -> Result<()> {
        self.assets.api.update(self.assets.release.id, &self.settings)
    }
}
