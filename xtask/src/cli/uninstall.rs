use camino::Utf8PathBuf;
use serde_json::json;

use super::options::Json;
use crate::delivery::client;
use crate::sys::{Result, ui};

/// Remove the files of an install, and leave all others
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock uninstall ~/llama")]
pub struct Args {
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// List the files, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let Self { folder, dry_run, .. } = &self;
        let receipt = client::uninstall(folder, *dry_run)?;
        let (recipe, tag, files) = (&receipt.recipe, &receipt.tag, receipt.owned_paths().files);
        ui::json(
            &json!({ "recipe": recipe, "tag": tag, "path": folder, "files": files, "dry_run": dry_run }),
        );
        if *dry_run {
            files
                .iter()
                .for_each(|path| ui::out(format!("{} would be removed", folder.join(path))));
        } else {
            let rest =
                if folder.exists() { ", which stays with all else that it holds" } else { "" };
            ui::out(format!("{recipe} {tag} is removed from {folder}{rest}"));
        }
        Ok(())
    }
}
