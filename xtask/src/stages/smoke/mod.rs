//! Unpacks a finished archive somewhere new and makes it do real work. `--version` alone passes
//! on a program that later dies of an illegal instruction.

mod command;
mod compare;
mod contents;
mod device;
mod expect;
mod gpu;
mod host;
pub mod mutation;
mod operators;
mod runner;
mod server;
mod simulation;
mod stubs;
mod trial;
mod wine;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::contents::require_sources;
use self::gpu::Gpu;
pub use self::host::{TestHost, require_a_runnable_cpu, tools};
use self::runner::Runner;
use crate::formats::archive::{self, parts};
use crate::formats::manifest::{Check, Evidence, GpuRun, Status};
use crate::formats::plan::{PlannedArchive, TestPlan};
use crate::formats::recipe::SmokeCommand;
use crate::formats::types::{Sha256, Values};
use crate::sys::{Error, Result, Scratch, cannot_run, files, ui};
use crate::vendor::ggml;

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

/// The file by which an archive in this folder is opened, whether it is whole or in parts.
pub fn entry_point(folder: &Utf8Path, archive: &PlannedArchive) -> Result<Utf8PathBuf> {
    let names = [archive.name.to_string(), parts::counter_name(parts::base_for(&archive.name))];
    names.iter().map(|name| folder.join(name)).find(|path| path.exists()).ok_or_else(|| {
        cannot_run!("{folder} has no {}", archive.name)
            .help("if its build failed, the folder's report.html says why")
    })
}

impl<'a> Unpacked<'a> {
    /// The archive is unpacked under `scratch`, with the archive of test programs that is beside it.
    pub fn new(
        plan: TestPlan<'a>,
        archive: &Utf8Path,
        host: &'a TestHost,
        scratch: &Utf8Path,
    ) -> Result<Self> {
        let scratch = Scratch::new_in(scratch)?;
        let bundle = scratch.path().join("moved elsewhere");
        archive::unpack(archive, &bundle, |name| Some(name))?;
        // A sealed folder has been verified, and a failed one may lack it.
        let tests = plan.archive.tests.as_ref().map(|name| files::parent(archive).join(&**name));
        if let Some(tests) = tests.filter(|path| path.exists()) {
            archive::unpack(&tests, &bundle, |name| Some(name))?;
        }
        let programs = bundle
            .join(plan.archive.top.as_deref().unwrap_or_default())
            .join(plan.folder.unwrap_or_default());
        let work = scratch.path().join("work");
        let inputs = ggml::write_test_inputs(&work, plan.smoke)?;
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
                    None => command::run(step, &runner, &self.inputs_for(step)?)?.outcome.into(),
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

    /// The tests on this machine's GPU, which is the board or ISA `target`.
    pub fn test_on_device(&self, target: &str) -> Result<Report> {
        device::test(self, target)
    }

    /// The values of a command's placeholders. Its own model is written when it is first needed.
    fn inputs_for(&self, command: &SmokeCommand) -> Result<Values> {
        let Some(model) = &command.model else { return Ok(self.inputs.clone()) };
        let path = self.work.join(format!("model-{}", Sha256::key(model)));
        if !path.exists() {
            files::write(&path, ggml::model_file(model).map_err(Error::cannot_run)?)?;
        }
        Ok(self.inputs.clone().with("model", path))
    }

    /// The first CPU of the recipe that this machine can run.
    fn usable_runner(&self) -> Runner<'_> {
        let runners = || self.plan.smoke.cpus.iter().map(|cpu| self.runner(Some(cpu)));
        let usable = runners().find(|runner| runner.skip_reason().is_none());
        usable.or_else(|| runners().next()).unwrap_or_else(|| self.runner(None))
    }

    /// This machine as it is, with its own driver.
    fn device_runner(&self) -> Runner<'_> {
        Runner { stubs: &[], ..self.runner(None) }
    }

    fn gpu_run(&self, target: &str, device: &str, evidence: Evidence) -> GpuRun {
        GpuRun {
            asset: self.plan.archive.name.clone(),
            target: target.to_owned(),
            device: device.to_owned(),
            evidence,
            kernels_ready: None,
            kernels_launched: None,
            kernels_not_launched: Vec::new(),
            operators_supported: None,
            operators_passed: None,
            shared_with: None,
        }
    }

    /// Returns the check of the operators, and puts their counts into `run`.
    fn record_operators(&self, gpu: Gpu, results: &operators::Results, run: &mut GpuRun) -> Check {
        run.operators_supported = Some(results.supported_pairs().len());
        run.operators_passed = Some(results.passed_pairs().len());
        self.record(operators::CHECK, gpu.runner(self), results.outcome().into())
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
            shared: &[],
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
