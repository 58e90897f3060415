//! `schema`, `completions` and `man`: descriptions of the tool for editors, shells and `man`.

use camino::Utf8PathBuf;

use crate::formats::manifest::Manifest;
use crate::formats::recipe::schema;
use crate::sys::{Result, ui};

/// Print the JSON Schema of a recipe, pin set or manifest
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock schema recipe")]
pub struct SchemaArgs {
    /// The kind of file
    file: File,
}

#[derive(Clone, clap::ValueEnum)]
enum File {
    /// A recipe, or a file in shared/
    Recipe,
    /// A pin set in pins/
    Pins,
    /// The manifest.json of a release
    Manifest,
}

impl SchemaArgs {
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

/// Print a shell completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock completions bash > ~/.local/share/bash-completion/completions/crossdock"
)]
pub struct CompletionsArgs {
    /// The shell to write the script for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl CompletionsArgs {
    pub fn run(self, mut cli: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "crossdock", &mut script);
        ui::out(String::from_utf8_lossy(&script).trim_end());
        Ok(())
    }
}

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock man --out ~/.local/share/man/man1")]
pub struct ManArgs {
    /// Write the main page and a page for each command to this folder instead
    #[arg(long, value_name = "DIR")]
    out: Option<Utf8PathBuf>,
}

impl ManArgs {
    pub fn run(self, cli: clap::Command) -> Result<()> {
        let cli = cli.disable_help_subcommand(true);
        if let Some(folder) = self.out {
            fs_err::create_dir_all(&folder)?;
            return Ok(clap_mangen::generate_to(cli, folder)?);
        }
        let mut page = Vec::new();
        clap_mangen::Man::new(cli).render(&mut page)?;
        ui::out(String::from_utf8_lossy(&page).trim_end());
        Ok(())
    }
}
