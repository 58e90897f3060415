//! The commands that work on sealed release folders: `merge`, `verify` and `diff`.

use std::fmt;

use camino::Utf8PathBuf;
use derive_more::Display;
use serde::Serialize;

use super::options::{Comparison, Json, Recipes, Signing, Verifying};
use super::output::{self, Releases, Rows};
use crate::delivery::{consumers, diff};
use crate::formats::manifest::signatures::Signatures;
use crate::formats::manifest::{Evidence, Manifest};
use crate::formats::types::Name;
use crate::stages::seal;
use crate::sys::{Result, ui};

/// Combine separately built jobs into complete releases
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock merge jobs/* --out dist")]
pub struct MergeArgs {
    /// Release folders, or folders that contain release folders
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<Utf8PathBuf>,
    /// Write each release to DIR/<recipe>/<tag>/
    #[arg(long, value_name = "DIR")]
    out: Utf8PathBuf,
    /// Continue if jobs are missing or have failed, and list them in the release
    #[arg(long)]
    allow_partial: bool,
    /// Add the hardware test results from each qualification.json in this folder
    #[arg(long, value_name = "DIR")]
    records: Option<Utf8PathBuf>,
    #[command(flatten)]
    comparison: Comparison,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize, Display)]
#[display("{path}")]
struct Merged {
    recipe: Name,
    tag: Name,
    path: Utf8PathBuf,
    missing: Vec<Name>,
}

impl MergeArgs {
    pub fn run(self) -> Result<()> {
        let keys = self.signing.keys()?;
        let sealer = consumers::sealer(&keys);
        let found = seal::find(&self.folders)?;
        let folders = if self.allow_partial {
            for folder in &found.failed {
                ui::warn(format!("{folder} failed its checks, and is left out"));
            }
            found.sealed
        } else {
            found.all_sealed()?
        };
        let mut to_seal = seal::merge(&folders, self.allow_partial)?;
        if let Some(folder) = &self.records {
            seal::add_records(&mut to_seal, folder)?;
        }
        for merged in &mut to_seal {
            sealer.check_replaceable(&merged.release, &merged.release.folder_in(&self.out))?;
            if let Some(previous) = self.comparison.previous(&merged.release)? {
                previous.add_results(&merged.release, &mut merged.jobs, Evidence::Hardware);
                merged.release.last_good = self.comparison.last_good(&merged.release)?;
            }
        }
        let mut releases = Rows::new();
        for merged in to_seal {
            let path = merged.release.folder_in(&self.out);
            let Manifest { recipe, tag, missing, .. } =
                sealer.seal(&merged.release, &merged.jobs, &path)?;
            releases.push(Merged { recipe, tag, path, missing });
        }
        output::set_json(&Releases { releases });
        Ok(())
    }
}

/// Check the files and signatures of a release folder
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock verify dist/whisper-adreno/v1.8.5")]
pub struct VerifyArgs {
    /// The release folder
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    #[command(flatten)]
    verifying: Verifying,
    #[command(flatten)]
    output: Json,
}

#[derive(Serialize)]
struct Verification {
    ok: bool,
    problems: Vec<String>,
    signed_by: Vec<String>,
    /// `None` if it cannot be read.
    #[serde(skip)]
    manifest: Option<Manifest>,
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The command's error lists the problems.
        let (true, Some(manifest)) = (self.ok, &self.manifest) else { return Ok(()) };
        let count = manifest.files().count();
        writeln!(f, "{} {}: all {count} files match the manifest", manifest.recipe, manifest.tag)?;
        if self.signed_by.is_empty() {
            writeln!(f, "no signature was checked")?;
        }
        self.signed_by.iter().try_for_each(|key| writeln!(f, "it is signed by {key}"))
    }
}

impl VerifyArgs {
    pub fn run(self) -> Result<()> {
        let trust = self.verifying.trust()?;
        let (manifest, mut problems) = match seal::verify(&self.folder) {
            Ok((manifest, problems)) => (Some(manifest), problems),
            // The JSON has `ok` and `problems` even if the manifest is damaged.
            Err(error) if error.is_fault() && self.output.json => {
                (None, vec![error.cause().to_owned()])
            }
            Err(error) => return Err(error),
        };
        let verified = Signatures::in_folder(&self.folder).and_then(|found| found.verify(&trust));
        let signed_by = match verified {
            Ok(verified) => verified.signers,
            Err(error) if error.is_fault() => {
                problems.push(error.cause().to_owned());
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        let result = Verification { ok: problems.is_empty(), problems, signed_by, manifest };
        output::print(&result);
        seal::require_none(&self.folder, &result.problems)
    }
}

/// Compare two releases, archives, packages or folders
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock diff dist/llama-adreno/b7992 dist/llama-adreno/b8475")]
pub struct DiffArgs {
    /// The earlier release folder, archive, package or folder
    old: Utf8PathBuf,
    /// The later one
    new: Utf8PathBuf,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    _json: Json,
}

impl DiffArgs {
    pub fn run(self) -> Result<()> {
        output::print_in_field_order(&diff::diff(&self.old, &self.new, &self.recipes.policy()?)?);
        Ok(())
    }
}
