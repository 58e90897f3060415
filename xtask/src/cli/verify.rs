use camino::Utf8PathBuf;
use serde_json::json;

use super::options::Json;
use crate::formats::archive::sums;
use crate::formats::manifest::signatures;
use crate::stages::seal;
use crate::sys::openpgp::Keys;
use crate::sys::{Result, ui};

/// Check a release folder against its manifest
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock verify dist/whisper-adreno/v1.8.5")]
pub struct Args {
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// It must be signed by this key: a key file, or a key of your keyring; if repeated, by any
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
    #[command(flatten)]
    output: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let keys = Keys::public(&self.keys)?;
        let (manifest, mut problems) = match seal::verify(&self.folder) {
            Ok((manifest, problems)) => (Some(manifest), problems),
            Err(error) if error.is_fault() && self.output.json => {
                (None, vec![error.cause().to_owned()])
            }
            Err(error) => return Err(error),
        };
        let read = |name: &str| fs_err::read(self.folder.join(name)).ok();
        let listing = read(sums::FILE).unwrap_or_default();
        let verdict = signatures::verify(&keys, &listing, |name| Ok(read(name)));
        problems.extend(verdict.err().map(|error| error.cause().to_owned()));
        ui::json(&json!({ "ok": problems.is_empty(), "problems": problems }));
        if let Some(manifest) = manifest.filter(|_| problems.is_empty()) {
            let (recipe, tag, count) = (&manifest.recipe, &manifest.tag, manifest.files().count());
            ui::out(format!("{recipe} {tag}: all {count} files match the manifest"));
        }
        seal::require_none(&self.folder, &problems)
    }
}
