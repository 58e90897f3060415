use crate::sys::{Result, ui};

/// Print the script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock completions bash > ~/.local/share/bash-completion/completions/crossdock"
)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, mut cli: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "crossdock", &mut script);
        ui::out(String::from_utf8_lossy(&script).trim_end());
        Ok(())
    }
}
