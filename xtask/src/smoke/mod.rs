//! Unpacks a finished archive somewhere new and makes it do real work. `--version` alone passes
//! on a program that later dies of an illegal instruction.

mod command;
mod contents;
mod inputs;
mod runner;
mod server;

use camino::Utf8Path;

use self::runner::Runner;
use crate::error::Result;
use crate::files::Scratch;
use crate::manifest::{Check, Status};
use crate::plan::Job;
use crate::{archive, ui};

/// What a test may use besides the archive.
pub struct Surroundings<'a> {
    /// The libraries that emulated programs find.
    pub sysroot: Option<&'a Utf8Path>,
    /// Only a build has the source tree at hand.
    pub source: Option<&'a Utf8Path>,
    /// Where to unpack.
    pub scratch: &'a Utf8Path,
}

/// What was seen, or why the check failed.
type Outcome = std::result::Result<String, String>;

/// The programs that testing this job takes.
pub fn tools(job: &Job) -> impl Iterator<Item = String> {
    job.smoke.emulated_cpus().map(|_| runner::emulator(job.toolchain.arch))
}

pub fn run(job: &Job, archive: &Utf8Path, around: &Surroundings) -> Result<Vec<Check>> {
    let scratch = Scratch::new_in(around.scratch)?;
    let unpacked = scratch.path().join("moved elsewhere");
    archive::unpack(archive, &unpacked, |name| Some(name))?;
    let programs = unpacked.join(&*job.archive.top);
    let work = scratch.path().join("work");
    let inputs = inputs::write(&work)?;

    let mut checks = Vec::new();
    let mut record = |name: &str, runner: &str, outcome: Result<Outcome, &str>| {
        let (status, verb, detail) = match outcome {
            Ok(Ok(seen)) => (Status::Passed, "Passed", seen),
            Ok(Err(cause)) => (Status::Failed, "FAILED", cause),
            Err(reason) => (Status::NotRun, "Not run", reason.to_owned()),
        };
        ui::step(verb, format!("{name} ({runner})"));
        // The report is a release file, and must not depend on where the test ran.
        let detail = detail.replace(scratch.path().as_str(), "...");
        checks.push(Check { name: name.to_owned(), runner: runner.to_owned(), status, detail });
    };
    for cpu in &job.smoke.cpus {
        let runner = Runner {
            arch: job.toolchain.arch,
            cpu,
            sysroot: around.sysroot,
            programs: &programs,
            work: &work,
        };
        for step in &job.smoke.commands {
            let outcome = match runner.obstacle() {
                None => Ok(command::run(step, &runner, &inputs)?),
                Some(reason) => Err(reason),
            };
            record(&step.name, &runner.to_string(), outcome);
        }
    }
    for content in &job.smoke.contents {
        let outcome = match (&content.sources, around.source) {
            (Some(_), None) => Err("it needs the source tree, which only `release` has"),
            _ => Ok(contents::check(content, &programs, around.source)?),
        };
        record(&content.name, "file contents", outcome);
    }
    Ok(checks)
}
