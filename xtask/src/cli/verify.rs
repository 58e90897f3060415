use camino::Utf8PathBuf;
use serde_json::json;

use crate::formats::archive::sums;
use crate::formats::manifest;
use crate::stages::seal;
use crate::sys::error::Result;
use crate::sys::openpgp::Key;
use crate::sys::ui;

/// Check a release folder against its manifest
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock verify dist/whisper-adreno/v1.8.5")]
pub struct Args {
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// It must be signed by this key: a key file, or a key of your keyring
    #[arg(long)]
    key: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let key = self.key.as_deref().map(Key::public).transpose()?;
        let (manifest, mut problems) = match seal::verify(&self.folder) {
            Ok((manifest, problems)) => (Some(manifest), problems),
            Err(error) if error.is_fault() && self.json => (None, vec![error.cause().to_owned()]),
            Err(error) => return Err(error),
        };
        let [listing, signature] = [sums::FILE, manifest::SIGNATURE]
            .map(|name| fs_err::read(self.folder.join(name)).unwrap_or_default());
        problems.extend(
            key.and_then(|key| key.verify(&listing, &signature).err())
                .map(|error| error.cause().to_owned()),
        );
        if self.json {
            ui::json(&json!({ "ok": problems.is_empty(), "problems": problems }));
        } else if let Some(manifest) = manifest.filter(|_| problems.is_empty()) {
            ui::out(format!(
                "{} {}: all {} files match the manifest",
                manifest.recipe,
                manifest.tag,
                manifest.files().count()
            ));
        }
        seal::require_none(&self.folder, &problems)
    }
}
