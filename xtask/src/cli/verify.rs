use camino::Utf8PathBuf;
use serde_json::json;

use super::options::{Json, Verifying};
use crate::formats::manifest::signatures::Signatures;
use crate::stages::seal;
use crate::sys::{Result, ui};

/// Check a release folder against its manifest
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock verify dist/whisper-adreno/v1.8.5")]
pub struct Args {
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    #[command(flatten)]
    verifying: Verifying,
    #[command(flatten)]
    output: Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let trust = self.verifying.trust()?;
        let (manifest, mut problems) = match seal::verify(&self.folder) {
            Ok((manifest, problems)) => (Some(manifest), problems),
            Err(error) if error.is_fault() && self.output.json => {
                (None, vec![error.cause().to_owned()])
            }
            Err(error) => return Err(error),
        };
        let signers =
            match Signatures::in_folder(&self.folder).and_then(|found| found.verify(&trust)) {
                Ok(verified) => verified.signers,
                Err(error) if error.is_fault() => {
                    problems.push(error.cause().to_owned());
                    Vec::new()
                }
                Err(error) => return Err(error),
            };
        ui::json(&json!({ "ok": problems.is_empty(), "problems": problems, "signed_by": signers }));
        if let Some(manifest) = manifest.filter(|_| problems.is_empty()) {
            let (recipe, tag, count) = (&manifest.recipe, &manifest.tag, manifest.files().count());
            ui::out(format!("{recipe} {tag}: all {count} files match the manifest"));
            if signers.is_empty() {
                ui::out("no signature was checked");
            }
            signers.iter().for_each(|key| ui::out(format!("it is signed by {key}")));
        }
        seal::require_none(&self.folder, &problems)
    }
}
