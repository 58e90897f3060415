use camino::Utf8PathBuf;
use serde_json::json;

use super::options::{Comparison, Json, Signing};
use crate::delivery::consumers;
use crate::formats::manifest::Evidence;
use crate::stages::seal;
use crate::sys::{Result, ui};

/// Join the outputs of matrix jobs into whole releases
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock merge jobs/* --out dist")]
pub struct Args {
    /// Release folders, or folders that hold some
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<Utf8PathBuf>,
    /// Releases go to DIR/<recipe>/<tag>/
    #[arg(long, value_name = "DIR")]
    out: Utf8PathBuf,
    /// Go on without the jobs that are missing, and list them in the release
    #[arg(long)]
    allow_partial: bool,
    /// Add the runs on hardware from each qualification.json in this folder
    #[arg(long, value_name = "DIR")]
    records: Option<Utf8PathBuf>,
    #[command(flatten)]
    comparison: Comparison,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (keys, found) = (self.signing.keys()?, seal::find(&self.folders)?);
        let folders = if self.allow_partial {
            found.failed.iter().for_each(|folder| {
                ui::warn(format!("{folder} failed its checks, and is left out"))
            });
            found.sealed
        } else {
            found.all_sealed()?
        };
        let mut sealed = Vec::new();
        let mut releases = seal::merge(&folders, self.allow_partial)?;
        if let Some(folder) = &self.records {
            seal::add_records(&mut releases, folder)?;
        }
        for merged in &mut releases {
            let folder = merged.release.folder_in(&self.out);
            consumers::sealer(&keys).check_replaceable(&merged.release, &folder)?;
            if let Some(previous) = self.comparison.previous(&merged.release)? {
                previous.judge(&merged.release, &mut merged.jobs, Evidence::Hardware);
            }
        }
        for merged in releases {
            let folder = merged.release.folder_in(&self.out);
            let manifest = consumers::sealer(&keys).seal(&merged.release, &merged.jobs, &folder)?;
            ui::out(&folder);
            sealed.push(json!({ "recipe": manifest.recipe, "tag": manifest.tag, "path": folder, "missing": manifest.missing }));
        }
        ui::json(&json!({ "releases": sealed }));
        Ok(())
    }
}
