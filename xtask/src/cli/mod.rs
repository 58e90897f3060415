//! The command line. Each submodule has a group of related commands, which parse their options,
//! call the other layers, and print a result through `output`.

mod apt;
mod audit;
mod cache;
mod diagnose;
mod install;
mod keys;
mod options;
mod output;
mod pack;
mod plan;
mod preflight;
mod publish;
mod recipes;
mod reference;
mod release;
mod sealed;
mod smoke;
mod store;
mod test;

use std::io;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use camino::Utf8PathBuf;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::gpu;
use crate::stages::build;
use crate::sys::{Error, Result, interrupt, ui};

/// Build, check, publish and install llama.cpp, whisper.cpp and vLLM for GPUs
#[derive(Parser)]
#[command(name = "crossdock", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How many compilers or threads to run in parallel [default: one for each core]
    #[arg(long, short, global = true, value_name = "N", display_order = 100)]
    jobs: Option<NonZeroUsize>,
    /// Show the full output of builds instead of a progress bar
    #[arg(long, short, global = true, display_order = 101)]
    verbose: bool,
}

const AFTER_HELP: &str = "\
Run `crossdock COMMAND --help` for the options of a command.

The exit code is 0 on success, 1 if a build or a check failed, and 2 if the command could not run.
The cache is in $CROSSDOCK_CACHE, or by default in crossdock/ in the user's cache folder.";

/// The sections of `--help`. Every visible command is in exactly one.
#[rustfmt::skip]
const GROUPS: [(&str, &[&str]); 4] = [
    ("For packagers", &[
        "init", "doctor", "plan", "release", "lock", "audit", "smoke", "run", "diff", "repro",
        "pack", "publish", "store", "apt", "cache",
    ]),
    ("For CI", &["preflight", "fetch", "compile", "merge"]),
    ("For people who install", &[
        "install", "status", "diagnose", "uninstall", "resolve", "verify",
    ]),
    ("Other", &["schema", "completions", "man", "test"]),
];

#[derive(Subcommand)]
enum Command {
    Init(recipes::InitArgs),
    Doctor(plan::DoctorArgs),
    Plan(plan::PlanArgs),
    Release(release::ReleaseArgs),
    Lock(recipes::LockArgs),
    Audit(audit::AuditArgs),
    Smoke(smoke::SmokeArgs),
    Run(smoke::RunArgs),
    Diff(sealed::DiffArgs),
    Repro(release::ReproArgs),
    Pack(pack::PackArgs),
    Publish(publish::PublishArgs),
    Store(store::StoreArgs),
    Apt(apt::AptArgs),
    Cache(cache::CacheArgs),
    Preflight(preflight::PreflightArgs),
    Fetch(release::FetchArgs),
    Compile(release::CompileArgs),
    Merge(sealed::MergeArgs),
    Install(install::InstallArgs),
    Status(install::StatusArgs),
    Diagnose(diagnose::DiagnoseArgs),
    Uninstall(install::UninstallArgs),
    Resolve(plan::ResolveArgs),
    Verify(sealed::VerifyArgs),
    Schema(reference::SchemaArgs),
    Completions(reference::CompletionsArgs),
    Man(reference::ManArgs),
    Test(test::TestArgs),
    /// Write the generated files of Crossdock's own repository
    #[command(hide = true)]
    Codegen {
        #[command(flatten)]
        recipes: options::Recipes,
        /// Change nothing, and fail if a file is out of date
        #[arg(long)]
        check: bool,
    },
    #[command(name = build::child::COMMAND, hide = true)]
    RunCmake {
        request: Utf8PathBuf,
    },
    #[command(name = gpu::rocm::hip::COMMAND, hide = true)]
    RunHipCompiler {
        settings: Utf8PathBuf,
        #[arg(last = true, required = true)]
        words: Vec<String>,
    },
    #[command(name = gpu::adreno::simulator::device::COMMAND, hide = true)]
    RunSimulatedAdreno {
        settings: Utf8PathBuf,
    },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    // Checked before parsing, so that a usage error is reported as JSON too.
    if std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json") {
        ui::use_json();
    }
    let parsed = with_grouped_help(Cli::command())
        .try_get_matches()
        .and_then(|matches| Cli::from_arg_matches(&matches));
    let outcome = match parsed {
        Ok(cli) => run(cli),
        Err(usage) => return print_usage(&usage),
    };
    let written = ui::finish(outcome.as_ref().err());
    let mut code = 0;
    for error in [outcome, written].into_iter().filter_map(Result::err) {
        ui::log(format!("error: {error}"));
        code = error.exit_code();
    }
    ExitCode::from(code)
}

/// clap lists all commands under one heading, so the sections are written into its template.
fn with_grouped_help(cli: clap::Command) -> clap::Command {
    let header = cli.get_styles().get_header();
    let literal = cli.get_styles().get_literal();
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    // Scripts read the commands from this heading to the next blank line.
    template += &format!("\n{header}Commands:{header:#}\n");
    for (title, names) in GROUPS {
        template += &format!("{header}{title}{header:#}\n");
        for name in names {
            let about = cli.find_subcommand(name).and_then(clap::Command::get_about);
            let about = about.expect("every group lists documented commands");
            template += &format!("  {literal}{name:<13}{literal:#}{about}\n");
        }
    }
    template += &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    cli.help_template(template)
}

/// Prints the help, the version, or what is wrong with the command line.
fn print_usage(usage: &clap::Error) -> ExitCode {
    let write_failed = usage.print().is_err_and(|error| error.kind() != io::ErrorKind::BrokenPipe);
    if usage.use_stderr() {
        let text = usage.render().to_string();
        let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let _ = ui::finish(Some(&Error::cannot_run(ui::one_line(cause)).help("see --help")));
    }
    ExitCode::from(if usage.use_stderr() || write_failed { 2 } else { 0 })
}

fn run(cli: Cli) -> Result<()> {
    let is_child_process = matches!(
        cli.command,
        Command::RunCmake { .. }
            | Command::RunHipCompiler { .. }
            | Command::RunSimulatedAdreno { .. }
    );
    if !is_child_process {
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
        Command::Codegen { recipes, check } => {
            crate::codegen::run(&recipes.folder()?, check, Cli::command())
        }
        Command::RunCmake { request } => build::child::run(&request),
        Command::RunHipCompiler { settings, words } => gpu::rocm::hip::run(&settings, words),
        Command::RunSimulatedAdreno { settings } => gpu::adreno::simulator::device::run(&settings),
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

    #[test]
    fn help_lists_every_visible_command_once() {
        let mut cli = super::with_grouped_help(super::Cli::command());
        let visible = cli.get_subcommands().filter(|command| !command.is_hide_set());
        let rows: Vec<String> = visible.map(|each| format!("\n  {} ", each.get_name())).collect();
        let help = cli.render_help().to_string();
        for row in rows {
            assert_eq!(help.matches(&row).count(), 1, "{row:?} in {help}");
        }
    }
}
