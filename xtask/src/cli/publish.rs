//! `publish`: uploads releases to their stores, and optionally runs the steps that follow.
//!
//! The order is publish, promote, apt, prune, so that apt never offers an unpublished release and
//! nothing is deleted before its replacement is available. Each step resumes where an interrupted
//! run stopped, so the whole command can be run again.

use std::fmt;
use std::num::NonZeroUsize;

use camino::Utf8PathBuf;
use serde::Serialize;
use url::Url;

use super::apt::AptReport;
use super::options::{Json, at_least_one};
use super::output::{self, Rows};
use super::store::StoredRelease;
use super::{keys, store};
use crate::delivery::apt::{self, Repository, Request};
use crate::delivery::publish::{self, Options, Outcome};
use crate::delivery::store::State;
use crate::formats::manifest::AssetKind;
use crate::formats::types::{Destination, FolderOrStore, Name};
use crate::sys::openpgp::Keys;
use crate::sys::{Result, cannot_run};

/// Upload releases to GitHub, S3 or a folder
///
/// A release becomes visible only when all of its files are there. The steps for --promote, --apt
/// and --keep follow in that order, and the first failure stops the command. It is safe to run
/// again.
///
/// For GitHub, set GITHUB_TOKEN, and GITHUB_API_URL for another host. For S3, set
/// AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, and AWS_ENDPOINT_URL for another host.
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock publish dist/llama-adreno/b7992 --to github:acme/llama.cpp-adreno"
)]
pub struct PublishArgs {
    /// Release folders, or folders that contain one new release of each recipe
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<Utf8PathBuf>,
    /// The store: github:OWNER/REPO, s3://BUCKET/PREFIX or dir:PATH [default: the recipe's store]
    #[arg(long, value_name = "STORE")]
    to: Option<Destination>,
    /// Publish a release that lacks some jobs. It is never marked as the latest
    #[arg(long)]
    allow_partial: bool,
    /// Publish a prerelease, which only users who ask for it get until `store promote`
    #[arg(long)]
    prerelease: bool,
    /// If the store already has a release as a prerelease, promote it, as `store promote` does
    #[arg(long, conflicts_with = "prerelease")]
    promote: bool,
    /// With --promote: promote a prerelease only if the GPU code of every archive has computed
    /// correct results, in a simulator or on hardware
    #[arg(long, requires = "promote")]
    if_computed: bool,
    /// Add the releases' Debian packages, if they have any, to the apt repository in this store
    #[arg(long, value_name = "STORE", requires = "keys", conflicts_with = "prerelease")]
    apt: Option<Destination>,
    /// With --apt: the URL that users download the apt repository from, as for `apt --url`
    #[arg(long, value_name = "URL", requires = "apt", value_parser = super::apt::public_url)]
    apt_url: Option<Url>,
    /// With --apt: sign the apt repository with this OpenPGP key, as for `apt`; may be repeated.
    /// The releases keep the signatures that they have
    #[arg(long = "key", value_name = "KEY", requires = "apt")]
    keys: Vec<String>,
    /// Delete old releases, as `store prune --keep N` does. With --apt, also keep only N versions
    /// of each package
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    keep: Option<NonZeroUsize>,
    /// Run every check, and change nothing
    #[arg(long, conflicts_with_all = ["promote", "apt", "keep"])]
    dry_run: bool,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize)]
struct PublishReport {
    releases: Vec<Published>,
    /// With `--apt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    suites: Option<Vec<apt::Outcome>>,
    /// With `--keep`.
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted: Option<Vec<StoredRelease>>,
}

#[derive(Serialize)]
struct Published {
    recipe: Name,
    tag: Name,
    to: Destination,
    outcome: Outcome,
    #[serde(flatten)]
    state: State,
    #[serde(skip)]
    folder: Utf8PathBuf,
    #[serde(skip)]
    has_packages: bool,
}

impl fmt::Display for Published {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.outcome {
            Outcome::Published => "is published at",
            Outcome::AlreadyPublished => "was already published, with these files, at",
            Outcome::WouldPublish => "would be published at",
        };
        write!(f, "{} {} {verb} {}", self.recipe, self.tag, self.to)?;
        if self.state == State::Prerelease {
            write!(f, ", as a prerelease until `store promote`")?;
        }
        Ok(())
    }
}

impl PublishArgs {
    pub fn run(self) -> Result<()> {
        // A key that cannot sign must be found before anything is published.
        let keys = keys::secret(&self.keys)?;
        let mut report = PublishReport { releases: self.upload()?, suites: None, deleted: None };
        let outcome = self.run_later_steps(&mut report, keys);
        output::set_json(&report);
        outcome
    }

    fn upload(&self) -> Result<Vec<Published>> {
        let options = Options {
            to: self.to.clone(),
            allow_partial: self.allow_partial,
            is_prerelease: self.prerelease,
            dry_run: self.dry_run,
        };
        let mut releases = Rows::new();
        publish::publish(&self.folders, &options, |release, outcome, state| {
            let manifest = &release.manifest;
            releases.push(Published {
                recipe: manifest.recipe.clone(),
                tag: manifest.tag.clone(),
                to: release.destination.clone(),
                outcome,
                state,
                folder: release.folder.clone(),
                has_packages: manifest.assets.iter().any(|asset| asset.kind == AssetKind::Deb),
            });
        })?;
        Ok(releases.into_vec())
    }

    /// Adds the result of each step to `report`, which therefore shows how far a failed run came.
    fn run_later_steps(&self, report: &mut PublishReport, keys: Keys) -> Result<()> {
        if self.promote {
            self.promote_all(&mut report.releases)?;
        }
        if let Some(store) = &self.apt {
            report.suites = Some(self.update_apt(store, &report.releases, keys)?);
        }
        if let Some(keep) = self.keep {
            let deleted = report.deleted.insert(Vec::new());
            let mut done = Vec::new();
            for Published { to, recipe, .. } in &report.releases {
                // A recipe with a tag for each target has several releases.
                if !done.contains(&(to, recipe)) {
                    done.push((to, recipe));
                    let pruned = store::prune(to, recipe, keep, false)?;
                    output::print_text(&pruned);
                    deleted.extend(pruned.deleted);
                }
            }
        }
        Ok(())
    }

    fn promote_all(&self, releases: &mut [Published]) -> Result<()> {
        // An old prerelease may have failed its tests, so it must not be promoted merely because
        // its folder is beside the new one.
        let is_leftover = |release: &&Published| {
            release.state == State::Prerelease && !self.folders.contains(&release.folder)
        };
        if releases.len() > 1
            && let Some(Published { folder, .. }) = releases.iter().find(is_leftover)
        {
            return Err(cannot_run!(
                "{folder} is a prerelease that was found beside other releases"
            )
            .help("with --promote, name each release folder that you mean"));
        }
        for release in releases {
            // This is done for a full release too, to complete an interrupted promotion.
            let promoted =
                store::promote(&release.to, &release.recipe, &release.tag, self.if_computed)?;
            if release.state == State::Prerelease {
                output::print_text(&promoted);
                release.state = State::Published;
            }
        }
        Ok(())
    }

    fn update_apt(
        &self,
        store: &Destination,
        releases: &[Published],
        keys: Keys,
    ) -> Result<Vec<apt::Outcome>> {
        let mut folders = Vec::new();
        for release in releases.iter().filter(|release| release.has_packages) {
            if release.state == State::Prerelease {
                return Err(cannot_run!(
                    "{} is still a prerelease, and apt would offer it to everyone",
                    release.folder
                )
                .help("add --promote, or leave out that folder"));
            }
            folders.push(release.folder.clone());
        }
        if folders.is_empty() {
            return Ok(Vec::new());
        }
        let repository = Repository::open(&FolderOrStore::Store(store.clone()), false)?;
        let releases = apt::admit(&folders, store, self.allow_partial)?;
        let request = Request {
            keys,
            releases,
            url: self.apt_url.clone(),
            keep: self.keep,
            ..Request::default()
        };
        let suites = super::apt::update(&repository, &request)?;
        output::print_text(&AptReport::new(&suites, false));
        Ok(suites)
    }
}
