//! The command line. Each command has a file that parses, calls and prints.

mod audit;
mod doctor;
mod lock;
mod options;
mod pack;
mod plan;
mod release;
mod resolve;
mod smoke;
mod test;
mod verify;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use camino::Utf8PathBuf;
use clap::{Parser, Subcommand};

use crate::error::{Error, Result};
use crate::exec::interrupt;
use crate::{build, ui};

/// From a locked tag to a checked release of llama.cpp, whisper.cpp or vLLM
#[derive(Parser)]
#[command(name = "crossdock", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How many compilers or threads to run [default: one for each core]
    #[arg(long, short, global = true, value_name = "N", display_order = 100)]
    jobs: Option<NonZeroUsize>,
}

const AFTER_HELP: &str = "\
Exit 0: done. Exit 1: the thing examined is at fault. Exit 2: could not run.
The cache is $CROSSDOCK_CACHE, else crossdock/ in the user's cache folder.";

#[derive(Subcommand)]
enum Command {
    Release(release::Args),
    Plan(plan::Args),
    Doctor(doctor::Args),
    Lock(lock::Args),
    Audit(audit::Args),
    Smoke(smoke::Args),
    Pack(pack::Args),
    Verify(verify::Args),
    Resolve(resolve::Args),
    Test(test::Args),
    #[command(name = build::child::COMMAND, hide = true)]
    RunCmake {
        request: Utf8PathBuf,
    },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            ui::log(format!("error: {error}"));
            ExitCode::from(error.exit_code())
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    if !matches!(cli.command, Command::RunCmake { .. }) {
        interrupt::install_handler();
    }
    if let Some(jobs) = cli.jobs {
        rayon::ThreadPoolBuilder::new()
            .num_threads(jobs.get())
            .build_global()
            .map_err(Error::cannot_run)?;
    }
    match cli.command {
        Command::Release(args) => args.run(),
        Command::Plan(args) => args.run(),
        Command::Doctor(args) => args.run(),
        Command::Lock(args) => args.run(),
        Command::Audit(args) => args.run(),
        Command::Smoke(args) => args.run(),
        Command::Pack(args) => args.run(),
        Command::Verify(args) => args.run(),
        Command::Resolve(args) => args.run(),
        Command::Test(args) => args.run(),
        Command::RunCmake { request } => build::child::run(&request),
    }
}
