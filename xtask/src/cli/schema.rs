use crate::formats::manifest::Manifest;
use crate::formats::recipe::schema;
use crate::sys::{Result, ui};

/// Print the JSON Schema of a file
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock schema recipe")]
pub struct Args {
    file: File,
}

#[derive(Clone, clap::ValueEnum)]
enum File {
    /// A recipe, or a file of shared/
    Recipe,
    Pins,
    Manifest,
}

impl Args {
    pub fn run(self) -> Result<()> {
        ui::use_json();
        ui::json(&match self.file {
            File::Recipe => schema::recipe(),
            File::Pins => schema::pins(),
            File::Manifest => schemars::schema_for!(Manifest).to_value(),
        });
        Ok(())
    }
}
