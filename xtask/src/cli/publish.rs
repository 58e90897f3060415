use camino::Utf8PathBuf;
use serde_json::json;

use super::options::Json;
use crate::delivery::publish::{self, Options, Outcome};
use crate::delivery::store::State;
use crate::formats::types::Destination;
use crate::sys::{Result, ui};

/// Make a release visible, whole or not at all
///
/// GitHub takes GITHUB_TOKEN, and GITHUB_API_URL for another host. S3 takes AWS_ACCESS_KEY_ID,
/// AWS_SECRET_ACCESS_KEY and AWS_REGION, and AWS_ENDPOINT_URL for another host.
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock publish dist/llama-adreno/b7992 --to github:acme/llama.cpp-adreno"
)]
pub struct Args {
    /// Release folders, or folders that hold one new release of each recipe
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<Utf8PathBuf>,
    /// github:OWNER/REPO, s3://BUCKET/PREFIX or dir:PATH [default: the recipe's]
    #[arg(long, value_name = "STORE")]
    to: Option<Destination>,
    /// Publish a release that lacks some jobs; it never becomes the latest
    #[arg(long)]
    allow_partial: bool,
    /// Show it only to those who ask for it, until `store promote`
    #[arg(long)]
    prerelease: bool,
    /// Make every check, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let Self { to, allow_partial, prerelease: is_prerelease, dry_run, .. } = self;
        let options = Options { to, allow_partial, is_prerelease, dry_run };
        let mut results = Vec::new();
        publish::publish(&self.folders, &options, |release, outcome, state| {
            let (manifest, destination) = (&release.manifest, &release.destination);
            let words = match outcome {
                Outcome::Published => "is published at",
                Outcome::AlreadyPublished => "was already published, with these files, at",
                Outcome::WouldPublish => "would be published at",
            };
            let (recipe, tag) = (&manifest.recipe, &manifest.tag);
            let caveat = if state == State::Prerelease {
                ", as a prerelease until `store promote`"
            } else {
                ""
            };
            ui::out(format!("{recipe} {tag} {words} {destination}{caveat}"));
            let mut result =
                json!({ "recipe": recipe, "tag": tag, "to": destination, "outcome": outcome });
            result["state"] = json!(state.to_string());
            results.push(result);
        })?;
        ui::json(&json!({ "releases": results }));
        Ok(())
    }
}
