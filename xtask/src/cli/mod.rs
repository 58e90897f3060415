//! The command line. Each command has a file that parses, calls and prints.

mod apt;
mod audit;
mod cache;
mod compile;
mod completions;
mod diagnose;
mod diff;
mod doctor;
mod fetch;
mod init;
mod install;
mod lock;
mod man;
mod merge;
mod options;
mod pack;
mod plan;
mod preflight;
mod publish;
mod release;
mod repro;
mod resolve;
mod run;
mod schema;
mod smoke;
mod status;
mod store;
mod test;
mod uninstall;
mod verify;

use std::io;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use camino::Utf8PathBuf;
use clap::{CommandFactory, Parser, Subcommand};

use crate::stages::build;
use crate::sys::{Error, Result, interrupt, ui};
use crate::vendor;

/// From a locked tag to a checked release of llama.cpp, whisper.cpp or vLLM
#[derive(Parser)]
#[command(name = "crossdock", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How many compilers or threads to run [default: one for each core]
    #[arg(long, short, global = true, value_name = "N", display_order = 100)]
    jobs: Option<NonZeroUsize>,
    /// Show all that a build prints, as it prints it
    #[arg(long, short, global = true, display_order = 101)]
    verbose: bool,
}

const AFTER_HELP: &str = "\
Exit 0: done. Exit 1: the thing examined is at fault. Exit 2: could not run.
The cache is $CROSSDOCK_CACHE, else crossdock/ in the user's cache folder.";

#[derive(Subcommand)]
enum Command {
    Release(release::Args),
    Plan(plan::Args),
    Doctor(doctor::Args),
    Preflight(preflight::Args),
    Lock(lock::Args),
    Fetch(fetch::Args),
    Compile(compile::Args),
    Repro(repro::Args),
    Audit(audit::Args),
    Smoke(smoke::Args),
    Run(run::Args),
    Pack(pack::Args),
    Verify(verify::Args),
    Merge(merge::Args),
    Publish(publish::Args),
    Store(store::Args),
    Apt(apt::Args),
    Resolve(resolve::Args),
    Install(install::Args),
    Uninstall(uninstall::Args),
    Status(status::Args),
    Diagnose(diagnose::Args),
    Diff(diff::Args),
    Init(init::Args),
    Cache(cache::Args),
    Schema(schema::Args),
    Completions(completions::Args),
    Man(man::Args),
    Test(test::Args),
    #[command(name = build::child::COMMAND, hide = true)]
    RunCmake {
        request: Utf8PathBuf,
    },
    #[command(name = vendor::rocm::hip::COMMAND, hide = true)]
    RunHipCompiler {
        settings: Utf8PathBuf,
        #[arg(last = true, required = true)]
        words: Vec<String>,
    },
    #[command(name = vendor::adreno::simulator::device::COMMAND, hide = true)]
    RunSimulatedAdreno {
        settings: Utf8PathBuf,
    },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    // Looked for by hand, since a command line that does not parse gets its document too.
    if std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json") {
        ui::use_json();
    }
    let outcome = match Cli::try_parse() {
        Ok(cli) => run(cli),
        Err(usage) => return explain(&usage),
    };
    let written = ui::finish(outcome.as_ref().err());
    let mut code = 0;
    for error in [outcome, written].into_iter().filter_map(Result::err) {
        ui::log(format!("error: {error}"));
        code = error.exit_code();
    }
    ExitCode::from(code)
}

/// Prints the help, the version, or what is wrong with the command line.
fn explain(usage: &clap::Error) -> ExitCode {
    let is_lost = usage.print().is_err_and(|error| error.kind() != io::ErrorKind::BrokenPipe);
    if usage.use_stderr() {
        let text = usage.render().to_string();
        let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let _ = ui::finish(Some(&Error::cannot_run(ui::one_line(cause)).help("see --help")));
    }
    ExitCode::from(if usage.use_stderr() || is_lost { 2 } else { 0 })
}

fn run(cli: Cli) -> Result<()> {
    if !matches!(
        cli.command,
        Command::RunCmake { .. }
            | Command::RunHipCompiler { .. }
            | Command::RunSimulatedAdreno { .. }
    ) {
        interrupt::install_handler();
    }
    if cli.verbose {
        ui::be_verbose();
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
        Command::Preflight(args) => args.run(),
        Command::Lock(args) => args.run(),
        Command::Fetch(args) => args.run(),
        Command::Compile(args) => args.run(),
        Command::Repro(args) => args.run(),
        Command::Audit(args) => args.run(),
        Command::Smoke(args) => args.run(),
        Command::Run(args) => args.run(),
        Command::Pack(args) => args.run(),
        Command::Verify(args) => args.run(),
        Command::Resolve(args) => args.run(),
        Command::Merge(args) => args.run(),
        Command::Publish(args) => args.run(),
        Command::Store(args) => args.run(),
        Command::Install(args) => args.run(),
        Command::Uninstall(args) => args.run(),
        Command::Status(args) => args.run(),
        Command::Diagnose(args) => args.run(),
        Command::Schema(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Init(args) => args.run(),
        Command::Cache(args) => args.run(),
        Command::Completions(args) => args.run(Cli::command()),
        Command::Man(args) => args.run(Cli::command()),
        Command::Apt(args) => args.run(),
        Command::Test(args) => args.run(),
        Command::RunCmake { request } => build::child::run(&request),
        Command::RunHipCompiler { settings, words } => vendor::rocm::hip::run(&settings, words),
        Command::RunSimulatedAdreno { settings } => {
            vendor::adreno::simulator::device::run(&settings)
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_well_formed_and_has_an_example() {
        let cli = super::Cli::command();
        for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.starts_with("Example: "), "{}", command.get_name());
        }
        cli.debug_assert();
    }
}
