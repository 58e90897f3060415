//! `publish`: uploads releases to their stores.

use std::fmt;

use camino::Utf8PathBuf;
use serde::Serialize;

use super::options::Json;
use super::output::{self, Releases, Rows};
use crate::delivery::publish::{self, Options, Outcome};
use crate::delivery::store::State;
use crate::formats::types::{Destination, Name};
use crate::sys::Result;

/// Upload releases to GitHub, S3 or a folder
///
/// A release becomes visible only when all of its files are there.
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
    /// Run every check, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize)]
struct Published {
    recipe: Name,
    tag: Name,
    to: Destination,
    outcome: Outcome,
    #[serde(flatten)]
    state: State,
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
        let options = Options {
            to: self.to,
            allow_partial: self.allow_partial,
            is_prerelease: self.prerelease,
            dry_run: self.dry_run,
        };
        let mut releases = Rows::new();
        publish::publish(&self.folders, &options, |release, outcome, state| {
            releases.push(Published {
                recipe: release.manifest.recipe.clone(),
                tag: release.manifest.tag.clone(),
                to: release.destination.clone(),
                outcome,
                state,
            });
        })?;
        output::set_json(&Releases { releases });
        Ok(())
    }
}
