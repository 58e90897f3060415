use camino::Utf8PathBuf;
use serde_json::json;

use crate::delivery::publish::{Candidate, Outcome};
use crate::formats::types::{Destination, Precedence};
use crate::stages::seal;
use crate::sys::error::Result;
use crate::sys::ui;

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
    /// Make every check, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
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
            let outcome = candidate.publish(self.dry_run)?;
            let words = match outcome {
                Outcome::Published => "is published at",
                Outcome::AlreadyPublished => "was already published, with these files, at",
                Outcome::WouldPublish => "would be published at",
            };
            if !self.json {
                ui::out(format!("{} {} {words} {destination}", manifest.recipe, manifest.tag));
            }
            results.push(json!({ "recipe": manifest.recipe, "tag": manifest.tag, "to": destination, "outcome": outcome }));
        }
        if self.json {
            ui::json(&json!({ "releases": results }));
        }
        Ok(())
    }
}
