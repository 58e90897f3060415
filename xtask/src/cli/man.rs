use camino::Utf8PathBuf;

use crate::sys::{Result, ui};

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock man --out ~/.local/share/man/man1")]
pub struct Args {
    /// Write it to this folder, with a page for each command
    #[arg(long, value_name = "DIR")]
    out: Option<Utf8PathBuf>,
}

impl Args {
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
