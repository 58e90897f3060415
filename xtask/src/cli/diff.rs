use camino::Utf8PathBuf;

use super::options::{Json, Recipes};
use crate::delivery::diff;
use crate::sys::{Result, ui};

/// Show what changed between two release folders, or two archives, packages or folders
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock diff dist/llama-adreno/b7992 dist/llama-adreno/b8475")]
pub struct Args {
    old: Utf8PathBuf,
    new: Utf8PathBuf,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let diff = diff::diff(&self.old, &self.new, &self.recipes.folder()?.policy()?)?;
        ui::json(&diff);
        ui::out(diff);
        Ok(())
    }
}
