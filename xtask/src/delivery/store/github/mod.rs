//! GitHub Releases. A draft is GitHub's own, and a line in its notes marks it as ours.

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

/// GitHub calls its only release the latest whatever it is told, unless that is a prerelease.
fn settings_for(standing: Standing) -> Value {
    let is_prerelease = matches!(standing, Standing::Prerelease | Standing::Partial);
    json!({ "prerelease": is_prerelease, "make_latest": (standing == Standing::Latest).to_string() })
}

impl Store for GitHub {
    fn list(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>> {
        let (mut all, is_complete) = self.0.releases()?;
        for &tag in tags.iter().filter(|_| !is_complete) {
            for name in [tag, &withdrawal_tag(tag)] {
                all.extend(self.0.release(&format!("tags/{name}"))?);
            }
        }
        let (mut releases, mut withdrawals) = (Vec::new(), BTreeMap::new());
        for release in all.iter().unique_by(|release| release.id) {
            let time = release.published_at.as_ref().and_then(|time| time.parse().ok());
            let time = time.unwrap_or_default();
            if let Some(tag) = release.withdrawn_tag() {
                withdrawals.insert(tag.to_owned(), (release.withdrawal(), time));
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
                version: release.version(),
                withdrawal: None,
                is_partial: release.prerelease && !release.is_marked_prerelease(),
                is_immutable: release.immutable,
                is_untidy: false,
                is_marked: release.recipe().is_some(),
                state,
                time,
                files: self.0.files(&release.assets),
                place: Some(release.id.to_string()),
            });
        }
        for (tag, (withdrawal, time)) in withdrawals {
            // Of several with that tag, one that is still visible matters most.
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
                is_untidy: false,
                is_marked: withdrawal.is_some()
                    || original.as_ref().is_some_and(|each| each.is_marked),
                place: original.as_ref().and_then(|original| original.place.clone()),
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
                "the release has {count} files, and the store takes {MAX_ASSETS} at most"
            )
            .help("raise the recipe's `archive.split`, or give each target a tag of its own"));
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
        let (recipe, version) = (recipe_mark(&manifest.recipe), version_mark(&manifest.version()));
        let mut notes = format!("{notes}\n{recipe}\n{version}\n");
        if standing == Standing::Prerelease {
            notes += &format!("{}\n", PRERELEASE);
        }
        let mut settings = settings_for(standing);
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

    fn folder_names(&self) -> Result<Vec<String>> {
        let (releases, _) = self.0.releases()?;
        let folders = releases.into_iter().filter(|each| !each.draft && each.recipe().is_none());
        Ok(folders.map(|release| release.tag_name).collect())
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
        // GitHub itself would choose the next by the date of its commit.
        if let Some(next) = next
            && self.0.release("latest")?.is_some_and(|latest| latest.id == visible.id)
        {
            self.0.update(self.current(next)?.id, &json!({ "make_latest": "true" }))?;
        }
        if visible.immutable {
            return self.0.delete(visible.id);
        }
        // A draft keeps the files for those who may push, and is invisible to all others.
        let notes = format!("{}\n{}", visible.notes(), recipe_mark(&withdrawal.recipe));
        self.0.update(visible.id, &json!({ "draft": true, "tag_name": tag, "body": notes }))
    }

    fn delete(&self, release: &RemoteRelease) -> Result<()> {
        self.0.require_token()?;
        self.0.delete(release.place())
    }
}

/// Each entry is a draft, which only those who may push can see.
impl lease::Board for GitHub {
    fn post(&self, name: &str) -> Result<()> {
        self.0.create(&json!({ "tag_name": name, "draft": true })).map(drop)
    }

    fn entries(&self) -> Result<Vec<lease::Entry>> {
        let (mut releases, _) = self.0.releases()?;
        releases.retain(|release| release.draft && release.tag_name.starts_with(lease::PREFIX));
        let entry =
            |each: Release| lease::Entry { name: each.tag_name, place: each.id.to_string() };
        Ok(releases.into_iter().map(entry).collect())
    }

    fn remove(&self, entry: &lease::Entry) -> Result<()> {
        self.0.delete_if_there(&entry.place)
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

// What GitHub has no field for is kept in a release's notes, as comments that no page shows.

/// GitHub's own flag is not enough, since a partial release has it too.
const PRERELEASE: &str = "<!-- crossdock-prerelease -->";
const RECIPE: &str = "<!-- crossdock ";
const WITHDRAWAL: &str = "<!-- crossdock-withdrawn ";
const VERSION: &str = "<!-- crossdock-version ";
const WITHDRAWAL_TAG: &str = "withdrawn-";
const END: &str = " -->";

fn recipe_mark(recipe: &str) -> String {
    format!("{RECIPE}{recipe}{END}")
}

/// It repeats the manifest's version, so that one listing puts all releases in order.
fn version_mark(version: &ReleaseVersion) -> String {
    format!("{VERSION}{version}{END}")
}

/// A withdrawal is a release of its own, since an immutable release can be hidden only by
/// deleting it.
fn withdrawal_tag(tag: &str) -> String {
    format!("{WITHDRAWAL_TAG}{tag}")
}

fn withdrawal_notes(withdrawal: &Withdrawal) -> String {
    let Withdrawal { recipe, tag, reason, .. } = withdrawal;
    // The reason must neither end the comment nor be read as Markdown, which indenting prevents.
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

    /// The tag that this release says is withdrawn. Its notes may have been edited since.
    fn withdrawn_tag(&self) -> Option<&str> {
        self.tag_name.strip_prefix(WITHDRAWAL_TAG).filter(|_| self.recipe().is_none())
    }

    fn is_marked_prerelease(&self) -> bool {
        self.prerelease && self.notes().lines().any(|line| line == PRERELEASE)
    }

    /// The withdrawal that this release records, if it is such a record.
    pub fn withdrawal(&self) -> Option<Withdrawal> {
        let record: Withdrawal = serde_json::from_str(self.mark(WITHDRAWAL)?).ok()?;
        (self.tag_name == withdrawal_tag(&record.tag)).then_some(record)
    }

    pub fn notes(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }

    fn mark(&self, start: &str) -> Option<&str> {
        self.notes().lines().rev().find_map(|line| line.strip_prefix(start)?.strip_suffix(END))
    }
}
