//! Runs a command that its user talks to.

use std::process::ExitStatus;

use super::Command;
use crate::sys::error::{Result, cannot_run};
use crate::sys::platform;

impl Command {
    /// Runs to the end, with our standard streams, and with only the variables that it was given.
    /// It stays in our process group, so that it may read the terminal and Ctrl-C reaches it.
    pub fn run_attached(&self) -> Result<ExitStatus> {
        let mut command = std::process::Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_clear();
        for name in platform::ESSENTIAL_VARIABLES {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command.envs(&self.environment);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command.status().map_err(|error| cannot_run!("cannot start {}: {error}", self.words[0]))
    }
}
