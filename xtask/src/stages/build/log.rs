//! Follows a running build: its log file, its progress, and what to say if it fails.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use camino::Utf8Path;

use super::output::{Configuration, Event, OutputParser};
use crate::formats::types::Isa;
use crate::sys::ui::{self, Progress};
use crate::sys::{Command, Result, fault, files};

/// Runs `command`. Once CMake has configured, `configured` gets what it said.
/// `repeat` gives the command that fails again, for the file that ninja could not make, if any.
/// Returns the ISAs whose device code passed through the store.
pub fn follow(
    command: &Command,
    job: &str,
    tree: &Utf8Path,
    repeat: impl FnOnce(Option<&str>) -> Result<Command>,
    mut configured: impl FnMut(Configuration) -> Result<()>,
) -> Result<BTreeSet<Isa>> {
    let path = tree.join("build.log");
    let (mut log, mut parser) = (fs_err::File::create(&path)?, OutputParser::default());
    let (mut progress, mut compiled, mut reused) = (Progress::new("Compiling"), 0, 0);
    let (mut isas, mut most_steps) = (BTreeSet::new(), 0);
    let running = command.start()?;
    for line in running.lines() {
        writeln!(log, "{line}")?;
        if ui::is_verbose() {
            ui::log(&line);
        }
        match parser.read(&line) {
            Some(Event::Step { .. }) if ui::is_verbose() => {}
            // A project may build a small tool with a ninja of its own.
            Some(Event::Step { total, .. }) if total < most_steps / 10 => {}
            Some(Event::Step { done, total, what }) => {
                most_steps = most_steps.max(total);
                progress.set(done, total, what);
            }
            Some(Event::Configured(said)) => configured(said)?,
            Some(Event::DeviceCode { isa, was_reused }) => {
                *(if was_reused { &mut reused } else { &mut compiled }) += 1;
                isas.insert(isa);
            }
            None => {}
        }
    }
    drop(progress);
    if compiled + reused > 0 {
        ui::step("Device code", format!("{compiled} compiled, {reused} reused"));
    }
    if running.finish(Duration::MAX)?.failure().is_none() {
        return Ok(isas);
    }
    // The address of ccache's remote store may hold a password.
    let script =
        repeat(parser.failed_target.as_deref())?.script(|name| name.starts_with("CCACHE_REMOTE"));
    let file = tree.join("repeat.sh");
    files::write(&file, script)?;
    let again = Command::new("sh").arg(file);
    Err(fault!("the build of {job} failed{}", parser.first_error())
        .help(format!("the whole log is {path}; to repeat the step that failed, run\n    {again}")))
}
