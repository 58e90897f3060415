//! Unpacks a finished archive into a new folder and makes its programs do real work. `--version`
//! alone would pass on a program that later dies of an illegal instruction.

mod command;
mod contents;
mod device;
mod gpu;
mod host;
pub mod mutation;
mod operators;
mod runner;
mod simulation;
mod trial;

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::contents::require_sources;
use self::gpu::Gpu;
pub use self::host::{TestHost, require_a_runnable_cpu, tools};
use self::runner::Runner;
use crate::formats::archive::{self, parts};
use crate::formats::manifest::{Check, Evidence, GpuRun, Status};
use crate::formats::plan::{BuildPlan, PlannedArchive, TestPlan};
use crate::formats::recipe::{Completion, Smoke, SmokeCommand};
use crate::formats::types::{Sha256, Values};
use crate::gpu::ggml;
use crate::sys::{Error, Result, Scratch, cannot_run, files, ui};

/// What a test showed if it passed, or why it failed.
type Outcome = std::result::Result<String, String>;

#[derive(Default)]
pub struct Report {
    pub checks: Vec<Check>,
    pub gpu_runs: Vec<GpuRun>,
    /// The real GPU and its driver, as the program named them.
    pub device: Option<String>,
    pub driver: Option<String>,
}

/// An unpacked archive or an install, with a scratch folder that has the inputs for its programs.
pub struct Unpacked<'a> {
    plan: TestPlan<'a>,
    host: &'a TestHost,
    scratch: Scratch,
    bundle: Utf8PathBuf,
    programs: Utf8PathBuf,
    libraries: Utf8PathBuf,
    work: Utf8PathBuf,
    inputs: Values,
}

/// The file to open for an archive in this folder: the archive itself, or its `.partcount`.
pub fn entry_point(folder: &Utf8Path, archive: &PlannedArchive) -> Result<Utf8PathBuf> {
    let names = [archive.name.to_string(), parts::counter_name(parts::base_for(&archive.name))];
    names.iter().map(|name| folder.join(name)).find(|path| path.exists()).ok_or_else(|| {
        cannot_run!("{folder} has no {}", archive.name)
            .help("if its build failed, the folder's report.html says why")
    })
}

impl<'a> Unpacked<'a> {
    /// Unpacks the archive under `scratch`, together with the archive of test programs beside it.
    pub fn new(
        plan: TestPlan<'a>,
        archive: &Utf8Path,
        host: &'a TestHost,
        scratch: &Utf8Path,
    ) -> Result<Self> {
        let scratch = Scratch::new_in(scratch)?;
        let bundle = scratch.path().join("moved elsewhere");
        archive::unpack(archive, &bundle, |name| Some(name))?;
        // A sealed folder has been verified to have the test programs. A failed one may lack them.
        let tests =
            plan.archive.tests.as_ref().map(|name| files::parent(archive).join(name.as_str()));
        if let Some(tests) = tests
            && tests.exists()
        {
            archive::unpack(&tests, &bundle, |name| Some(name))?;
        }
        for stub in &plan.smoke.stubs {
            host::write_stub(stub, &bundle, &scratch.path().join(runner::STUBS))?;
        }
        let top = bundle.join(plan.archive.top.as_deref().unwrap_or_default());
        Ok(Self { bundle, ..Self::installed(plan, &top, host, scratch)? })
    }

    /// The files of the archive are in `top`, which is only read.
    pub fn installed(
        plan: TestPlan<'a>,
        top: &Utf8Path,
        host: &'a TestHost,
        scratch: Scratch,
    ) -> Result<Self> {
        let programs = top.join(plan.folder.unwrap_or_default());
        let libraries = top.join(plan.library_folder);
        let work = scratch.path().join("work");
        let inputs = ggml::write_test_inputs(&work, plan.smoke)?;
        let inputs = inputs.with(BuildPlan::SOURCE, top.join(Smoke::SAMPLES));
        Ok(Self { plan, host, scratch, bundle: top.to_owned(), programs, libraries, work, inputs })
    }

    /// Runs the command that prints a bash completion script. The script is `None` if that fails.
    pub fn completion(&self, command: &Completion) -> Result<(Check, Option<String>)> {
        let runner = self.usable_runner();
        let printed = runner.command(&command.program)?.args(&command.args).stdout(command::LIMIT);
        let script = match printed {
            Ok(script) if script.lines().any(|line| line.trim_start().starts_with("complete ")) => {
                Ok(script)
            }
            Ok(_) => Err(format!("`{}` printed no `complete` command", command.program)),
            Err(error) => Err(error.cause().to_owned()),
        };
        let outcome = script.clone().map(|_| format!("`{}` printed a script", command.program));
        Ok((self.record("bash completion", &runner, outcome), script.ok()))
    }

    /// Runs every test that needs no real GPU.
    pub fn test(&self) -> Result<Report> {
        let mut report = Report::default();
        for runner in self.plan.smoke.cpus.iter().map(|cpu| self.runner(Some(cpu))) {
            for step in &self.plan.smoke.commands {
                if let Some(reason) = runner.skip_reason() {
                    report.checks.push(self.record_not_run(&step.name, &runner, reason));
                    continue;
                }
                let ran = command::run(step, &runner, &self.inputs_for(step)?)?;
                report.checks.push(self.record(&step.name, &runner, ran.outcome));
            }
        }
        for content in &self.plan.smoke.contents {
            let outcome = contents::check(
                content,
                &[&self.programs, &self.libraries],
                self.host.source.as_deref(),
            )?;
            report.checks.push(match outcome {
                Some(outcome) => self.record(&content.name, Check::FILE_CONTENTS, outcome),
                None => {
                    let reason = "it needs the source tree, which only `release` has";
                    self.record_not_run(&content.name, Check::FILE_CONTENTS, reason)
                }
            });
        }
        simulation::test(self, &mut report)?;
        Ok(report)
    }

    /// Runs the tests on this machine's GPU, which is the board or ISA `target`.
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

    /// Runs programs directly on this machine, with its own driver and no stubs.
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
            accepted_because: None,
            unknown_instructions: Vec::new(),
            instructions: BTreeMap::new(),
            kernels: BTreeMap::new(),
            changes: Vec::new(),
        }
    }

    /// Records the result of the operator tests, and puts their counts into `run`.
    fn record_operators(&self, gpu: Gpu, results: &operators::Results, run: &mut GpuRun) -> Check {
        run.operators_supported = Some(results.supported_pairs().len());
        run.operators_passed = Some(results.passed_pairs().len());
        self.record(operators::CHECK, gpu.runner(self), results.outcome())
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

    /// Prints whether a test passed, and returns its entry for the report.
    fn record(&self, name: &str, runner: impl ToString, outcome: Outcome) -> Check {
        match outcome {
            Ok(seen) => self.record_status(name, runner.to_string(), Status::Passed, &seen),
            Err(cause) => self.record_status(name, runner.to_string(), Status::Failed, &cause),
        }
    }

    fn record_not_run(&self, name: &str, runner: impl ToString, reason: &str) -> Check {
        self.record_status(name, runner.to_string(), Status::NotRun, reason)
    }

    fn record_status(&self, name: &str, runner: String, status: Status, detail: &str) -> Check {
        let verb = match status {
            Status::Passed => "Passed",
            Status::Failed => "FAILED",
            Status::NotRun => "Not run",
        };
        ui::step(verb, format!("{name} ({runner})"));
        // The report is part of the release, so it must not depend on the scratch folder's path.
        let detail = detail.replace(self.scratch.path().as_str(), "...");
        Check { name: name.to_owned(), runner, status, detail }
    }
}
