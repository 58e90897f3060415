//! Unpacks a finished archive somewhere new and makes it do real work. `--version` alone passes
//! on a program that later dies of an illegal instruction.

mod command;
mod contents;
mod device;
mod inputs;
mod runner;
mod server;
mod stubs;
mod wine;

use camino::{Utf8Path, Utf8PathBuf};

use self::runner::Runner;
use self::wine::Wine;
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::manifest::{Check, Status};
use crate::plan::Job;
use crate::toolchain::rocm::Sdk;
use crate::toolchain::{self, sysroot};
use crate::types::Os;
use crate::{archive, exec, platform, ui};

/// What a test may use besides the archive.
#[derive(Default)]
pub struct Surroundings {
    /// Where native programs run, so that nothing of this machine can help them.
    root: Option<Utf8PathBuf>,
    /// The libraries that emulated programs find, if there is no root.
    sysroot: Option<Utf8PathBuf>,
    library_path: Vec<Utf8PathBuf>,
    wine: Option<Wine>,
    /// Only a build has the source tree at hand.
    pub source: Option<Utf8PathBuf>,
    on_device: bool,
}

/// What was seen, or why the check failed.
type Outcome = std::result::Result<String, String>;

/// The programs that testing this job takes.
pub fn tools(job: &Job) -> impl Iterator<Item = String> {
    let emulators = job.smoke.emulated_cpus().map(|_| runner::emulator(job.toolchain.arch));
    emulators
        .chain(job.smoke.root.as_ref().map(|_| exec::root::TOOL.to_owned()))
        .chain(job.smoke.stubs.first().map(|_| stubs::COMPILER.to_owned()))
        .chain(toolchain::sysroot_tool(job))
        .chain(needs_wine(job).then(|| wine::TOOL.to_owned()))
}

fn needs_wine(job: &Job) -> bool {
    (job.os, platform::OS) == (Os::Windows, Os::Linux)
}

impl Surroundings {
    /// A bundle without ROCm of its own runs with `sdk`.
    pub fn prepare(job: &Job, sdk: Option<&Sdk>, cache: &Cache) -> Result<Self> {
        let sdk = sdk.filter(|_| !job.carries_rocm());
        let mut around = Self {
            sysroot: toolchain::sysroot(job, cache)?,
            root: sdk.and_then(|sdk| sdk.jail.clone()),
            wine: needs_wine(job).then(|| Wine::prepare(cache)).transpose()?,
            ..Self::default()
        };
        if around.root.is_none() {
            around.library_path = sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default();
            around.root = job
                .smoke
                .root
                .as_ref()
                .map(|root| sysroot::extract(root, job.toolchain.arch, cache))
                .transpose()?;
        }
        around.root.as_deref().map(exec::root::check).transpose()?;
        Ok(around)
    }

    /// This machine as it is.
    pub fn device(sdk: Option<&Sdk>) -> Self {
        Self {
            on_device: true,
            library_path: sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default(),
            ..Self::default()
        }
    }
}

/// The archive is unpacked under `scratch`.
pub fn run(
    job: &Job,
    archive: &Utf8Path,
    around: &Surroundings,
    scratch: &Utf8Path,
) -> Result<Vec<Check>> {
    let scratch = Scratch::new_in(scratch)?;
    let unpacked = scratch.path().join("moved elsewhere");
    archive::unpack(archive, &unpacked, |name| Some(name))?;
    let programs = unpacked
        .join(job.archive.top.as_deref().unwrap_or_default())
        .join(job.bundle.folder.as_deref().unwrap_or_default());
    let work = scratch.path().join("work");
    let inputs = inputs::write(&work)?;
    let stubs = if around.on_device { &[][..] } else { &job.smoke.stubs };
    for stub in stubs {
        stubs::write(stub, &unpacked, &scratch.path().join(runner::STUBS))?;
    }
    let runner = |cpu| Runner {
        stubs,
        os: job.os,
        arch: job.toolchain.arch,
        cpu,
        around,
        scratch: scratch.path(),
        programs: &programs,
        work: &work,
    };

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
    if around.on_device {
        let test = job
            .smoke
            .on_device
            .as_ref()
            .filter(|_| !(job.isas.is_empty() && job.boards.is_empty()));
        let test = test.ok_or_else(|| {
            Error::cannot_run(format!("{} has no test for a GPU", job.id))
                .help("leave out --on-device")
        })?;
        let runner = runner(None);
        let outcome = runner.obstacle().map_or_else(
            || device::run(test, &runner, &inputs),
            |reason| Ok(Err(reason.to_owned())),
        )?;
        record(&test.command.name, &runner.to_string(), Ok(outcome));
        return Ok(checks);
    }
    for runner in job.smoke.cpus.iter().map(|cpu| runner(Some(cpu))) {
        for step in &job.smoke.commands {
            let outcome = match runner.obstacle() {
                None => Ok(command::run(step, &runner, &inputs)?.0),
                Some(reason) => Err(reason),
            };
            record(&step.name, &runner.to_string(), outcome);
        }
    }
    for content in &job.smoke.contents {
        let outcome = match (&content.sources, &around.source) {
            (Some(_), None) => Err("it needs the source tree, which only `release` has"),
            _ => Ok(contents::check(content, &programs, around.source.as_deref())?),
        };
        record(&content.name, "file contents", outcome);
    }
    Ok(checks)
}
