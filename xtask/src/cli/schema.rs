use crate::error::Result;
use crate::manifest::Manifest;
use crate::ui;

/// Print the JSON Schema of a file
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock schema manifest")]
pub struct Args {
    file: File,
}

#[derive(Clone, clap::ValueEnum)]
enum File {
    Manifest,
}

impl Args {
    pub fn run(self) -> Result<()> {
        ui::json(&match self.file {
            File::Manifest => schemars::schema_for!(Manifest),
        });
        Ok(())
    }
}
