use camino::Utf8PathBuf;

use crate::formats::recipe::Folder;
use crate::sys::error::Result;
use crate::sys::ui;

/// Write out the built-in recipes, to change or add to
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock init")]
pub struct Args {
    /// Other commands read ./recipes, or the folder that --recipes names
    #[arg(value_name = "DIR", default_value = "recipes")]
    folder: Utf8PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        Folder::write_built_in(&self.folder).map(|()| ui::out(&self.folder))
    }
}
