use camino::Utf8PathBuf;
use serde_json::json;

use super::options::Signing;
use crate::delivery::consumers;
use crate::stages::seal;
use crate::sys::error::Result;
use crate::sys::ui;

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
    #[command(flatten)]
    signing: Signing,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (key, found) = (self.signing.key()?, seal::find(&self.folders)?);
        let folders = if self.allow_partial {
            found.failed.iter().for_each(|folder| {
                ui::warn(format!("{folder} failed its checks, and is left out"))
            });
            found.sealed
        } else {
            found.all_sealed()?
        };
        let mut sealed = Vec::new();
        for merged in seal::merge(&folders, self.allow_partial)? {
            let folder = merged.release.folder_in(&self.out);
            let manifest =
                consumers::sealer(key.as_ref()).seal(&merged.release, &merged.jobs, &folder)?;
            if !self.json {
                ui::out(&folder);
            }
            sealed.push(json!({ "recipe": manifest.recipe, "tag": manifest.tag, "path": folder, "missing": manifest.missing }));
        }
        if self.json {
            ui::json(&json!({ "releases": sealed }));
        }
        Ok(())
    }
}
