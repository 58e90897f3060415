//! Unpacks a finished archive somewhere new and makes it do real work. `--version` alone passes
//! on a program that later dies of an illegal instruction.

mod command;
mod compare;
mod contents;
mod device;
mod expect;
mod host;
pub mod mutation;
mod runner;
mod server;
mod simulation;
mod stubs;
mod wine;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::contents::require_sources;
pub use self::host::{TestHost, require_a_runnable_cpu, tools};
use self::runner::Runner;
use crate::formats::archive;
use crate::formats::manifest::{Check, Evidence, GpuRun, Status};
use crate::formats::plan::TestPlan;
use crate::formats::types::Values;
use crate::sys::{Result, Scratch, cannot_run, ui};
use crate::vendor;

/// What a command that ran has shown, or why it failed.
type Outcome = std::result::Result<String, String>;

enum Verdict {
    /// Holds what was seen.
    Passed(String),
    /// Holds the cause.
    Failed(String),
    /// Holds the reason.
    NotRun(String),
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        outcome.map_or_else(Self::Failed, Self::Passed)
    }
}

#[derive(Default)]
pub struct Report {
    pub checks: Vec<Check>,
    pub gpu_runs: Vec<GpuRun>,
}

/// An archive in a scratch folder, beside the inputs for its programs.
pub struct Unpacked<'a> {
    plan: TestPlan<'a>,
    host: &'a TestHost,
    scratch: Scratch,
    bundle: Utf8PathBuf,
    programs: Utf8PathBuf,
    work: Utf8PathBuf,
    inputs: Values,
}

impl<'a> Unpacked<'a> {
    /// The archive is unpacked under `scratch`.
    pub fn new(
        plan: TestPlan<'a>,
        archive: &Utf8Path,
        host: &'a TestHost,
        scratch: &Utf8Path,
    ) -> Result<Self> {
        let scratch = Scratch::new_in(scratch)?;
        let bundle = scratch.path().join("moved elsewhere");
        archive::unpack(archive, &bundle, |name| Some(name))?;
        let programs = bundle
            .join(plan.archive.top.as_deref().unwrap_or_default())
            .join(plan.folder.unwrap_or_default());
        let work = scratch.path().join("work");
        let inputs = vendor::write_test_inputs(&work, plan.smoke)?;
        for stub in &plan.smoke.stubs {
            stubs::write(stub, &bundle, &scratch.path().join(runner::STUBS))?;
        }
        Ok(Self { plan, host, scratch, bundle, programs, work, inputs })
    }

    /// Every test that needs no GPU.
    pub fn test(&self) -> Result<Report> {
        let mut report = Report::default();
        for runner in self.plan.smoke.cpus.iter().map(|cpu| self.runner(Some(cpu))) {
            for step in &self.plan.smoke.commands {
                let verdict = match runner.skip_reason() {
                    None => command::run(step, &runner, &self.inputs)?.outcome.into(),
                    Some(reason) => Verdict::NotRun(reason.to_owned()),
                };
                report.checks.push(self.record(&step.name, &runner, verdict));
            }
        }
        for content in &self.plan.smoke.contents {
            let verdict = contents::check(content, &self.programs, self.host.source.as_deref())?;
            report.checks.push(self.record(&content.name, Check::FILE_CONTENTS, verdict));
        }
        simulation::test(self, &mut report)?;
        Ok(report)
    }

    /// The test on this machine's GPU, which is the board or ISA `target`.
    pub fn test_on_device(&self, target: &str) -> Result<Report> {
        let test = self.plan.smoke.on_device.as_ref().ok_or_else(|| {
            cannot_run!("{} has no test for a GPU", self.plan.id)
                .help("leave out --on-device, or give the recipe a [smoke.on-device]")
        })?;
        let runner = Runner { stubs: &[], ..self.runner(None) };
        let (outcome, device) = match runner.skip_reason() {
            None => device::run(test, &runner, &self.inputs)?,
            Some(reason) => (Err(reason.to_owned()), None),
        };
        let run = |device| GpuRun {
            asset: self.plan.archive.name.clone(),
            target: target.to_owned(),
            device,
            evidence: Evidence::Hardware,
            kernels_ready: None,
            kernels_launched: None,
        };
        let checks = vec![self.record(&test.command.name, &runner, outcome.into())];
        Ok(Report { checks, gpu_runs: Vec::from_iter(device.map(run)) })
    }

    fn runner<'b>(&'b self, cpu: Option<&'b str>) -> Runner<'b> {
        Runner {
            stubs: &self.plan.smoke.stubs,
            os: self.plan.target.os,
            arch: self.plan.toolchain.arch,
            cpu,
            host: self.host,
            gpu: None,
            scratch: self.scratch.path(),
            programs: &self.programs,
            work: &self.work,
        }
    }

    /// Prints the verdict, and returns it as a check of the report.
    fn record(&self, name: &str, runner: impl ToString, verdict: Verdict) -> Check {
        let (status, verb, detail) = match verdict {
            Verdict::Passed(seen) => (Status::Passed, "Passed", seen),
            Verdict::Failed(cause) => (Status::Failed, "FAILED", cause),
            Verdict::NotRun(reason) => (Status::NotRun, "Not run", reason),
        };
        let runner = runner.to_string();
        ui::step(verb, format!("{name} ({runner})"));
        // The report is a release file, and must not depend on where the test ran.
        let detail = detail.replace(self.scratch.path().as_str(), "...");
        Check { name: name.to_owned(), runner, status, detail }
    }
}
