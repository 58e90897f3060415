use camino::Utf8PathBuf;
use serde_json::json;

use super::options::Json;
use crate::delivery::publish::{Candidate, Outcome};
use crate::delivery::store::State;
use crate::formats::types::{Destination, Precedence};
use crate::stages::seal;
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
    /// A release folder, or a folder that holds some
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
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
        let folders = seal::find(&[self.folder])?.all_sealed()?;
        let candidates = folders
            .iter()
            .map(|folder| Candidate::new(folder, self.to.clone(), self.allow_partial));
        let mut candidates = candidates.collect::<Result<Vec<_>>>()?;
        // Earlier clients, and other tools, take the last that was published for the latest.
        candidates.sort_by_cached_key(|Candidate { manifest, .. }| {
            (manifest.recipe.clone(), Precedence::of(&manifest.tag))
        });
        let mut results = Vec::new();
        for candidate in candidates {
            let Candidate { manifest, destination, .. } = &candidate;
            let (outcome, state) = candidate.publish(self.prerelease, self.dry_run)?;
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
        }
        ui::json(&json!({ "releases": results }));
        Ok(())
    }
}
