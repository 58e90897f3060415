//! `preflight`: the first step of a CI run, which finds what would make publishing fail.

use std::fmt;
use std::io::Write;
use std::num::NonZeroUsize;

use serde::Serialize;
use serde_json::Value;
use url::Url;

use super::options::{Comparison, Json, Selection, Signing, at_least_one};
use super::output::{self, Rows};
use crate::delivery::store::State;
use crate::delivery::{apt, gate, publish};
use crate::formats::plan::{Plan, Release, Request};
use crate::formats::types::{Destination, FolderOrStore, Name};
use crate::pipeline::needs;
use crate::sys::openpgp::Keys;
use crate::sys::{Result, cannot_run, variable};

/// Check pins, keys and stores, and list what must be built
///
/// To test the credentials, this creates a draft in each store and then deletes it. For a new
/// apt repository on GitHub, it also publishes and deletes an empty prerelease.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock preflight llama-rocm --key key.asc --json")]
pub struct PreflightArgs {
    /// The recipes to release
    #[arg(required = true, value_name = "RECIPE")]
    names: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// The store that you will publish to [default: the recipe's store]
    #[arg(long, value_name = "STORE")]
    to: Option<Destination>,
    /// The store of the apt repository that you will update
    #[arg(long, value_name = "STORE", requires = "keys")]
    apt: Option<Destination>,
    /// With --apt: the URL that users download the apt repository from, as for `apt --url`
    #[arg(long, value_name = "URL", requires = "apt", value_parser = super::apt::public_url)]
    apt_url: Option<Url>,
    /// The value that you will give to `publish --keep`. It is only validated here
    #[arg(long = "keep", value_name = "N", value_parser = at_least_one)]
    _keep: Option<NonZeroUsize>,
    /// Append the outputs `matrix`, `device-matrix`, `host-matrix` and `devices` to the file in
    /// $GITHUB_OUTPUT
    #[arg(long)]
    github_output: bool,
    /// With --github-output: the runner labels for the output `devices`, with spaces between
    #[arg(long, value_name = "LABELS", requires = "github_output")]
    devices: Option<String>,
    #[command(flatten)]
    comparison: Comparison,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    _json: Json,
}

/// The matrices have only the jobs that are still to be built.
#[derive(Serialize)]
struct PreflightReport {
    releases: Rows<CheckedRelease>,
    matrix: Value,
    device_matrix: Value,
    host_matrix: Value,
}

#[derive(Serialize)]
struct CheckedRelease {
    recipe: Name,
    tag: Name,
    /// `None` if the recipe's store has `{owner}`, and the owner is unknown.
    to: Option<Destination>,
    #[serde(flatten)]
    state: TagState,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum TagState {
    New,
    #[serde(untagged)]
    Stored(State),
}

impl fmt::Display for CheckedRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { recipe, tag, .. } = self;
        match &self.state {
            TagState::New => write!(f, "{recipe} {tag} is to be built"),
            TagState::Stored(state) => {
                write!(f, "{recipe} {tag} is in its store already ({state})")
            }
        }
    }
}

impl PreflightArgs {
    pub fn run(self) -> Result<()> {
        let outputs = if self.github_output { Some(open_github_output()?) } else { None };
        let request = Request { recipes: self.names, destination: self.to, ..Request::default() };
        let plan = self.selection.plan_as(request)?.plan;
        needs::require_resolved(&plan)?;
        let keys = self.signing.keys()?;
        let mut releases = Rows::new();
        let mut to_build = Vec::new();
        for mut release in plan.releases {
            let stored = publish::preflight::check(&release, !keys.is_empty())?;
            let is_new = stored.is_none();
            if is_new {
                self.comparison.previous(&release)?;
                release.last_good = self.comparison.last_good(&release)?;
                if let Some(store) = &self.apt {
                    check_apt(store, &release, &keys, self.apt_url.is_some())?;
                }
            }
            releases.push(CheckedRelease {
                recipe: release.recipe.clone(),
                tag: release.tag.clone(),
                to: release.destination.with_known_owner(),
                state: stored.map_or(TagState::New, TagState::Stored),
            });
            if is_new {
                to_build.push(release);
            }
        }
        let plan = Plan { releases: to_build, ..plan };
        let report = PreflightReport {
            releases,
            matrix: plan.matrix(),
            device_matrix: plan.device_matrix(),
            host_matrix: plan.host_matrix(),
        };
        output::set_json(&report);
        if let Some(mut file) = outputs {
            let devices: Value = self.devices.unwrap_or_default().split_whitespace().collect();
            writeln!(file, "matrix={}", report.matrix)?;
            writeln!(file, "device-matrix={}", report.device_matrix)?;
            writeln!(file, "host-matrix={}", report.host_matrix)?;
            writeln!(file, "devices={devices}")?;
        }
        Ok(())
    }
}

fn open_github_output() -> Result<fs_err::File> {
    let Some(path) = variable("GITHUB_OUTPUT") else {
        return Err(cannot_run!("--github-output needs GITHUB_OUTPUT, which is not set")
            .help("outside GitHub Actions, use --json"));
    };
    Ok(fs_err::OpenOptions::new().create(true).append(true).open(path)?)
}

/// Checks that the apt repository in `store` would accept the release's packages, if it has any.
fn check_apt(store: &Destination, release: &Release, keys: &Keys, has_url: bool) -> Result<()> {
    if release.packages().next().is_none() {
        return Ok(());
    }
    let repository = apt::Repository::open(&FolderOrStore::Store(store.clone()), false)?;
    gate::require_publishable_plan(release, store)
        .and_then(|()| repository.check(&release.recipe, &release.channel, keys, has_url))
        .map_err(|error| error.within(store))
}
