//! Unpacks a finished archive somewhere new and makes it do real work. `--version` alone passes
//! on a program that later dies of an illegal instruction.

mod command;
mod compare;
mod contents;
mod device;
mod inputs;
pub mod mutation;
mod runner;
mod server;
mod simulation;
mod stubs;
mod surroundings;
mod wine;

use camino::{Utf8Path, Utf8PathBuf};

use self::runner::Runner;
pub use self::surroundings::{Surroundings, require_a_runnable_cpu, tools};
use crate::error::{Error, Result};
use crate::files::Scratch;
use crate::manifest::{Check, Evidence, GpuRun, Status};
use crate::plan::Job;
use crate::types::Values;
use crate::{archive, ui};

/// What was seen, or why the check failed.
type Outcome = std::result::Result<String, String>;

#[derive(Default)]
pub struct Report {
    pub checks: Vec<Check>,
    pub gpu_runs: Vec<GpuRun>,
}

/// An archive in a scratch folder, beside the inputs for its programs.
pub struct Unpacked<'a> {
    job: &'a Job,
    around: &'a Surroundings,
    scratch: Scratch,
    bundle: Utf8PathBuf,
    programs: Utf8PathBuf,
    work: Utf8PathBuf,
    inputs: Values,
}

impl<'a> Unpacked<'a> {
    /// The archive is unpacked under `scratch`.
    pub fn new(
        job: &'a Job,
        archive: &Utf8Path,
        around: &'a Surroundings,
        scratch: &Utf8Path,
    ) -> Result<Self> {
        let scratch = Scratch::new_in(scratch)?;
        let bundle = scratch.path().join("moved elsewhere");
        archive::unpack(archive, &bundle, |name| Some(name))?;
        let programs = bundle
            .join(job.archive.top.as_deref().unwrap_or_default())
            .join(job.bundle.folder.as_deref().unwrap_or_default());
        let work = scratch.path().join("work");
        let inputs = inputs::write(&work, &job.smoke)?;
        for stub in &job.smoke.stubs {
            stubs::write(stub, &bundle, &scratch.path().join(runner::STUBS))?;
        }
        Ok(Self { job, around, scratch, bundle, programs, work, inputs })
    }

    /// Every test that needs no GPU.
    pub fn test(&self) -> Result<Report> {
        let (smoke, mut report) = (&self.job.smoke, Report::default());
        for runner in smoke.cpus.iter().map(|cpu| self.runner(Some(cpu))) {
            for step in &smoke.commands {
                report.checks.push(match runner.obstacle() {
                    None => self.check(
                        &step.name,
                        &runner,
                        command::run(step, &runner, &self.inputs)?.outcome,
                    ),
                    Some(reason) => self.not_run(&step.name, &runner, reason),
                });
            }
        }
        for content in &smoke.contents {
            let (name, runner) = (&content.name, Check::FILE_CONTENTS);
            report.checks.push(match (&content.sources, self.around.source.as_deref()) {
                (Some(_), None) => {
                    self.not_run(name, runner, "it needs the source tree, which only `release` has")
                }
                (_, source) => {
                    self.check(name, runner, contents::check(content, &self.programs, source)?)
                }
            });
        }
        simulation::test(self, &mut report)?;
        Ok(report)
    }

    /// The test on this machine's GPU, which is the board or ISA `target`.
    pub fn test_on_device(&self, target: &str) -> Result<Report> {
        let test = self.job.smoke.on_device.as_ref().ok_or_else(|| {
            Error::cannot_run(format!("{} has no test for a GPU", self.job.id))
                .help("leave out --on-device, or give the recipe a [smoke.on-device]")
        })?;
        let runner = Runner { stubs: &[], ..self.runner(None) };
        let (outcome, device) = match runner.obstacle() {
            None => device::run(test, &runner, &self.inputs)?,
            Some(reason) => (Err(reason.to_owned()), None),
        };
        let run = |device| GpuRun {
            asset: self.job.archive.name.clone(),
            target: target.to_owned(),
            device,
            evidence: Evidence::Hardware,
            kernels_ready: None,
            kernels_launched: None,
        };
        let checks = vec![self.check(&test.command.name, &runner, outcome)];
        Ok(Report { checks, gpu_runs: Vec::from_iter(device.map(run)) })
    }

    fn runner<'b>(&'b self, cpu: Option<&'b str>) -> Runner<'b> {
        Runner {
            stubs: &self.job.smoke.stubs,
            os: self.job.os,
            arch: self.job.toolchain.arch,
            cpu,
            around: self.around,
            gpu: None,
            scratch: self.scratch.path(),
            programs: &self.programs,
            work: &self.work,
        }
    }

    fn check(&self, name: &str, runner: impl ToString, outcome: Outcome) -> Check {
        match outcome {
            Ok(seen) => self.announce(name, runner, Status::Passed, &seen),
            Err(cause) => self.announce(name, runner, Status::Failed, &cause),
        }
    }

    fn not_run(&self, name: &str, runner: impl ToString, reason: &str) -> Check {
        self.announce(name, runner, Status::NotRun, reason)
    }

    fn announce(&self, name: &str, runner: impl ToString, status: Status, detail: &str) -> Check {
        let verb = match status {
            Status::Passed => "Passed",
            Status::Failed => "FAILED",
            Status::NotRun => "Not run",
        };
        let runner = runner.to_string();
        ui::step(verb, format!("{name} ({runner})"));
        // The report is a release file, and must not depend on where the test ran.
        let detail = detail.replace(self.scratch.path().as_str(), "...");
        Check { name: name.to_owned(), runner, status, detail }
    }
}
