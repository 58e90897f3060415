//! The store on GitHub Releases.
//!
//! A release is uploaded as a GitHub draft, and one request then publishes it. Metadata that GitHub
//! has no field for is kept in the release notes, as HTML comments: the recipe, which also marks
//! the release as Crossdock's, the version, and whether it is a prerelease. A folder, such as an
//! apt suite, is a prerelease whose tag is the folder's name.
//!
//! # Withdrawals
//!
//! A withdrawal is a separate prerelease with the tag `withdrawn-<tag>`. Its notes show the reason,
//! and hold the whole record as JSON in a `<!-- crossdock-withdrawn … -->` comment. The tag alone
//! marks the original as withdrawn, even if someone has edited those notes.
//!
//! The record is created first. The "latest" link is then moved if necessary, and the original is
//! turned back into a draft, which hides it from installers that do not read the record. An
//! immutable release cannot become a draft, so it is deleted; that is why the record is separate.
//!
//! # The lock
//!
//! GitHub has no locks, so this store uses `lease`. Each lease entry is an empty draft whose tag is
//! `crossdock-lock-<machine>-<process>-<random>-<count>`. A draft creates no Git tag, and only
//! users with push access can see it. The holder replaces its draft every minute and deletes it at
//! the end. A waiting run deletes a draft that it has seen unchanged for five minutes.
//!
//! `publish` does not take the lock here: each upload has its own draft, and GitHub lets only one
//! published release have a given tag.

mod api;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};
use url::Url;

use self::api::{Api, Assets, Release};
use super::{
    Draft, Files, RemoteFile, RemoteFolder, RemoteRelease, Standing, State, Store, Upload,
    Withdrawal, lease,
};
use crate::formats::manifest;
use crate::formats::types::ReleaseVersion;
use crate::sys::error::Retry;
use crate::sys::net::{self, Transfer};
use crate::sys::{Result, cannot_run, fault, files, variable};

const MAX_ASSETS: usize = 1000;
const PROBE_TAG: &str = "crossdock-probe-";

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

    fn current(&self, release: &RemoteRelease) -> Result<Release> {
        self.0.release(release.location())?.ok_or_else(|| {
            cannot_run!("another run has just deleted {}", release.tag)
                .with_retry(Retry::ForSeconds)
        })
    }

    fn assets_to_change(&self, release: Release) -> Result<Box<dyn RemoteFolder + '_>> {
        if release.immutable {
            let tag = &release.tag_name;
            let name = &self.0.name;
            return Err(cannot_run!(
                "the release {tag} of {name} is immutable, so its files cannot be updated"
            )
            .help("use a repository that does not have immutable releases"));
        }
        self.0.require_token()?;
        Ok(Box::new(Assets { api: &self.0, release }))
    }
}

/// A partial release is flagged as a prerelease, because GitHub shows a repository's only release
/// as the latest, whatever `make_latest` says.
fn settings_for(standing: Standing) -> Value {
    let is_prerelease = matches!(standing, Standing::Prerelease | Standing::Partial);
    json!({ "prerelease": is_prerelease, "make_latest": (standing == Standing::Latest).to_string() })
}

impl Store for GitHub {
    fn list(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>> {
        let (mut all, is_complete) = self.0.releases()?;
        if !is_complete {
            for &tag in tags {
                for name in [tag, &withdrawal_tag(tag)] {
                    all.extend(self.0.release(&format!("tags/{name}"))?);
                }
            }
        }
        let mut releases = Vec::new();
        let mut withdrawals = BTreeMap::new();
        for release in all.iter().unique_by(|release| release.id) {
            let time = release.published_at.as_ref().and_then(|time| time.parse().ok());
            let time = time.unwrap_or_default();
            if let Some(tag) = release.withdrawn_tag() {
                withdrawals.insert(tag.to_owned(), (release.withdrawal(), time));
                continue;
            }
            if release.draft && release.recipe().is_none() {
                continue;
            }
            let state = if release.draft {
                State::Draft
            } else if release.is_marked_prerelease() {
                State::Prerelease
            } else {
                State::Published
            };
            releases.push(RemoteRelease {
                recipe: release.recipe().map(str::to_owned),
                tag: release.tag_name.clone(),
                version: release.version(),
                withdrawal: None,
                is_partial: release.prerelease && !release.is_marked_prerelease(),
                is_immutable: release.immutable,
                has_stale_marker: false,
                is_marked: release.recipe().is_some(),
                state,
                time,
                files: self.0.files(&release.assets),
                location: Some(release.id.to_string()),
            });
        }
        for (tag, (withdrawal, time)) in withdrawals {
            // If several releases have the tag, prefer one that is still visible.
            let same_tag = releases.iter().positions(|release| release.tag == tag);
            let original = same_tag.min_by_key(|&index| releases[index].state == State::Draft);
            let original = original.map(|index| releases.swap_remove(index));
            let recorded = withdrawal.as_ref().map(|record| record.recipe.to_string());
            releases.push(RemoteRelease {
                recipe: recorded.or_else(|| original.as_ref()?.recipe.clone()),
                version: withdrawal.as_ref().and_then(|record| record.version.clone()),
                state: State::withdrawn(withdrawal.as_ref()),
                is_partial: false,
                is_immutable: original.as_ref().is_some_and(|original| original.is_immutable),
                has_stale_marker: false,
                is_marked: withdrawal.is_some()
                    || original.as_ref().is_some_and(|each| each.is_marked),
                location: original.as_ref().and_then(|original| original.location.clone()),
                files: original.map_or_else(Files::new, |original| original.files),
                tag,
                withdrawal,
                time,
            });
        }
        Ok(releases)
    }

    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer> {
        self.0.download(file, from, end)
    }

    fn hold_lock(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        lease::hold(self, work)
    }

    fn capacity(&self) -> usize {
        MAX_ASSETS
    }

    fn check_upload(&self, upload: &Upload) -> Result<()> {
        let count = upload.files.len();
        if count > MAX_ASSETS {
            return Err(fault!(
                "the release has {count} files, and the store allows at most {MAX_ASSETS}"
            )
            .help("raise the recipe's `archive.split`, or give each target its own tag"));
        }
        Ok(())
    }

    fn draft(
        &self,
        &Upload { manifest, folder, standing, .. }: &Upload,
    ) -> Result<Box<dyn Draft + '_>> {
        self.0.require_token()?;
        self.0.require_commit()?;
        let (mut own, _) = self.0.releases()?;
        own.retain(|release| release.recipe() == Some(&manifest.recipe));
        let notes = files::read_text(&folder.join(manifest::NOTES)).unwrap_or_default();
        let recipe = recipe_mark(&manifest.recipe);
        let version = version_mark(&manifest.version());
        let mut notes = format!("{notes}\n{recipe}\n{version}\n");
        if standing == Standing::Prerelease {
            notes += &format!("{PRERELEASE}\n");
        }
        let mut settings = settings_for(standing);
        let tag = &manifest.tag;
        let draft = json!({ "tag_name": tag, "name": tag, "body": notes, "draft": true });
        for field in ["tag_name", "name", "body"] {
            settings[field] = draft[field].clone();
        }
        settings["draft"] = json!(false);

        own.retain(|release| release.draft && release.tag_name == tag.as_str());
        // A request that got no response may still have created a draft, so there can be several.
        // Keep the one with the most assets.
        own.sort_by_key(|release| release.assets.len());
        let release = match own.pop() {
            Some(release) => release,
            None => self.0.create(&draft)?,
        };
        for duplicate in &own {
            self.0.delete(duplicate.id)?;
        }
        Ok(Box::new(GitHubDraft { assets: Assets { api: &self.0, release }, settings }))
    }

    fn edit(&self, release: &RemoteRelease) -> Result<Box<dyn RemoteFolder + '_>> {
        self.assets_to_change(self.current(release)?)
    }

    fn folder(&self, name: &str, create: bool) -> Result<Option<Box<dyn RemoteFolder + '_>>> {
        let mut release = self.0.release(&format!("tags/{name}"))?;
        if release.is_none() && create {
            self.check_new_folder()?;
            let settings = json!({ "tag_name": name, "name": name, "prerelease": true });
            release = Some(self.0.create(&settings)?);
        }
        release.map(|release| self.assets_to_change(release)).transpose()
    }

    /// Only a repository's administrators can read whether its releases are immutable, and the tag
    /// of such a release is lost for good. So a release with a throwaway tag finds that out.
    fn check_new_folder(&self) -> Result<()> {
        self.0.require_commit()?;
        let remove = |probe: &Release| {
            self.0.delete_if_there(&probe.id.to_string())?;
            self.0.delete_tag(&probe.tag_name)
        };
        let (releases, _) = self.0.releases()?;
        let is_leftover = |each: &&Release| each.tag_name.starts_with(PROBE_TAG);
        releases.iter().filter(is_leftover).try_for_each(remove)?;
        let tag = format!("{PROBE_TAG}{}", jiff::Timestamp::now().as_microsecond());
        let probe = self.0.create(&json!({ "tag_name": tag, "prerelease": true }))?;
        remove(&probe)?;
        if probe.immutable {
            return Err(cannot_run!(
                "the releases of {} are immutable, so an apt repository there could not be updated",
                self.0.name
            )
            .help("turn off release immutability in its settings, or use another repository"));
        }
        Ok(())
    }

    fn folder_names(&self) -> Result<Vec<String>> {
        let (releases, _) = self.0.releases()?;
        let folders = releases.into_iter().filter(|each| !each.draft && each.recipe().is_none());
        Ok(folders.map(|release| release.tag_name).collect())
    }

    fn folder_url(&self, name: &str) -> Result<Url> {
        let host = variable("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".to_owned());
        let host = host.trim_end_matches('/');
        net::parse_url(&format!("{host}/{}/releases/download/{name}", self.0.name))
    }

    /// Only a write shows what a token is allowed to do. If the run is killed here, `prune` deletes
    /// the draft.
    fn check_access(&self, recipe: &str) -> Result<()> {
        self.0.require_token()?;
        self.0.require_commit()?;
        let notes = recipe_mark(recipe);
        let draft = json!({ "tag_name": "access-check", "body": notes, "draft": true });
        self.0.delete(self.0.create(&draft)?.id)
    }

    fn promote(&self, release: &RemoteRelease, standing: Standing) -> Result<()> {
        if release.state != State::Prerelease {
            return Ok(());
        }
        let current = self.current(release)?;
        let mut settings = settings_for(standing);
        settings["body"] = json!(current.notes().replace(PRERELEASE, ""));
        self.0.update(current.id, &settings)
    }

    fn withdraw(
        &self,
        release: &RemoteRelease,
        withdrawal: &Withdrawal,
        next: Option<&RemoteRelease>,
    ) -> Result<()> {
        let tag = &release.tag;
        if !release.is_withdrawn() {
            self.0.create(&json!({
                "tag_name": withdrawal_tag(tag),
                "name": format!("{tag} was withdrawn"),
                "body": withdrawal_notes(withdrawal),
                "prerelease": true,
            }))?;
        }
        let Some(visible) = self.0.release(&format!("tags/{tag}"))? else { return Ok(()) };
        // Otherwise, GitHub would choose the next latest release by the date of its commit.
        if let Some(next) = next
            && self.0.release("latest")?.is_some_and(|latest| latest.id == visible.id)
        {
            self.0.update(self.current(next)?.id, &json!({ "make_latest": "true" }))?;
        }
        if visible.immutable {
            return self.0.delete(visible.id);
        }
        // A draft keeps the files for users with push access, and is invisible to everyone else.
        let notes = format!("{}\n{}", visible.notes(), recipe_mark(&withdrawal.recipe));
        self.0.update(visible.id, &json!({ "draft": true, "tag_name": tag, "body": notes }))
    }

    fn delete(&self, release: &RemoteRelease) -> Result<()> {
        self.0.require_token()?;
        self.0.delete(release.location())
    }
}

/// Each entry of the lock is a draft.
impl lease::Backend for GitHub {
    fn create(&self, name: &str) -> Result<()> {
        self.0.create(&json!({ "tag_name": name, "draft": true })).map(drop)
    }

    fn entries(&self) -> Result<Vec<lease::Entry>> {
        let (mut releases, _) = self.0.releases()?;
        releases.retain(|release| release.draft && release.tag_name.starts_with(lease::PREFIX));
        let entry =
            |each: Release| lease::Entry { name: each.tag_name, location: each.id.to_string() };
        Ok(releases.into_iter().map(entry).collect())
    }

    fn remove(&self, entry: &lease::Entry) -> Result<()> {
        self.0.delete_if_there(&entry.location)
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

/// Marks a prerelease in the notes. GitHub's own flag is not enough, since a partial release has
/// that flag too.
const PRERELEASE: &str = "<!-- crossdock-prerelease -->";
const RECIPE: &str = "<!-- crossdock ";
const WITHDRAWAL: &str = "<!-- crossdock-withdrawn ";
const VERSION: &str = "<!-- crossdock-version ";
const WITHDRAWAL_TAG: &str = "withdrawn-";
const END: &str = " -->";

fn recipe_mark(recipe: &str) -> String {
    format!("{RECIPE}{recipe}{END}")
}

/// Repeats the manifest's version, so that a single listing is enough to sort all releases.
fn version_mark(version: &ReleaseVersion) -> String {
    format!("{VERSION}{version}{END}")
}

/// The tag of the release that records the withdrawal of `tag`.
fn withdrawal_tag(tag: &str) -> String {
    format!("{WITHDRAWAL_TAG}{tag}")
}

fn withdrawal_notes(withdrawal: &Withdrawal) -> String {
    let Withdrawal { recipe, tag, reason, .. } = withdrawal;
    // Escaping `>` stops the reason from ending the comment, and indenting it stops it from being
    // rendered as Markdown.
    let record = serde_json::json!(withdrawal).to_string().replace('>', r"\u003e");
    format!("`{recipe}` `{tag}` was withdrawn:\n\n    {reason}\n\n{WITHDRAWAL}{record}{END}\n")
}

impl Release {
    pub fn recipe(&self) -> Option<&str> {
        self.mark(RECIPE)
    }

    pub fn version(&self) -> Option<ReleaseVersion> {
        self.mark(VERSION)?.parse().ok()
    }

    /// If this is a withdrawal record, the tag that it withdraws. This does not read the record,
    /// since someone may have edited the notes.
    fn withdrawn_tag(&self) -> Option<&str> {
        if self.recipe().is_some() {
            return None;
        }
        self.tag_name.strip_prefix(WITHDRAWAL_TAG)
    }

    fn is_marked_prerelease(&self) -> bool {
        self.prerelease && self.notes().lines().any(|line| line == PRERELEASE)
    }

    /// The withdrawal that this release records, if it is such a record.
    pub fn withdrawal(&self) -> Option<Withdrawal> {
        let record: Withdrawal = serde_json::from_str(self.mark(WITHDRAWAL)?).ok()?;
        if self.tag_name == withdrawal_tag(&record.tag) { Some(record) } else { None }
    }

    pub fn notes(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }

    fn mark(&self, start: &str) -> Option<&str> {
        self.notes().lines().rev().find_map(|line| line.strip_prefix(start)?.strip_suffix(END))
    }
}
