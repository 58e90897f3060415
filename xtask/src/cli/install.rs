use camino::Utf8PathBuf;
use serde_json::json;

use super::options::{Json, Machine, Verifying};
use crate::delivery::client;
use crate::formats::types::Destination;
use crate::sys::{Cache, Result, files, ui};

/// Install the release that serves this machine, upgrade to it, or repair it
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock install llama-rocm --from github:acme/llamacpp-rocm --into ~/llama --key acme.asc"
)]
pub struct Args {
    recipe: String,
    /// github:OWNER/REPO, s3://BUCKET/PREFIX or dir:PATH
    #[arg(long, value_name = "SOURCE")]
    from: Destination,
    /// A new or empty folder, or an earlier install
    #[arg(long, value_name = "DIR")]
    into: Utf8PathBuf,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    verifying: Verifying,
    #[command(flatten)]
    _json: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let policy = self.machine.recipes.folder()?.policy()?;
        let (wanted, trust) = (self.machine.wanted(&policy)?, self.verifying.trust()?);
        let from = match self.from {
            // `status` may run in another folder.
            Destination::Folder(path) => {
                Destination::Folder(files::utf8(fs_err::canonicalize(path)?)?.into_string())
            }
            remote => remote,
        };
        let cache = Cache::from_env()?;
        let install = client::Install {
            recipe: &self.recipe,
            from: &from,
            wanted: &wanted,
            trust: &trust,
            cache: &cache,
        };
        let client::Outcome { receipt, changed, downloaded } = install.run(&self.into)?;
        let client::Receipt { recipe, tag, asset, .. } = receipt;
        ui::json(
            &json!({ "recipe": recipe, "tag": tag, "target": asset.target, "asset": asset.file.name, "path": self.into, "changed": changed, "downloaded": downloaded }),
        );
        let already = if changed { "is now" } else { "was already" };
        ui::out(format!(
            "{recipe} {tag} for {} {already} installed in {}",
            asset.target, self.into
        ));
        Ok(())
    }
}
