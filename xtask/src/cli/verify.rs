use camino::{Utf8Path, Utf8PathBuf};
use serde_json::json;

use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::{release, ui};

/// Check a release folder against its manifest
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock verify dist/whisper-adreno/v1.8.5")]
pub struct Args {
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if !self.json {
            let manifest = sound_manifest(&self.folder)?;
            ui::out(format!(
                "{} {}: all {} files match the manifest",
                manifest.recipe,
                manifest.tag,
                manifest.files().count()
            ));
            return Ok(());
        }
        let problems = match release::verify(&self.folder) {
            Ok((_, problems)) => problems,
            Err(error) if error.is_fault() => vec![error.cause().to_owned()],
            Err(error) => return Err(error),
        };
        ui::json(&json!({ "ok": problems.is_empty(), "problems": problems }));
        require_none(&self.folder, &problems)
    }
}

/// The manifest of a folder that matches it.
pub fn sound_manifest(folder: &Utf8Path) -> Result<Manifest> {
    let (manifest, problems) = release::verify(folder)?;
    require_none(folder, &problems).map(|()| manifest)
}

fn require_none(folder: &Utf8Path, problems: &[String]) -> Result<()> {
    if problems.is_empty() {
        return Ok(());
    }
    Err(Error::fault(format!(
        "{folder} does not match its manifest\n    {}",
        problems.join("\n    ")
    ))
    .help("download the release again, or make it again with `release`"))
}
