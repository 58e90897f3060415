//! Runs an archive's GPU tests on a simulated GPU, for each board or ISA.

use std::time::Duration;

use itertools::Itertools;
use rayon::prelude::*;

use super::command::{LIMIT, Ran};
use super::gpu::Gpu;
use super::runner::Runner;
use super::{Report, Unpacked, operators};
use crate::context::Context;
use crate::formats::manifest::{Check, Evidence, GpuRun, Status};
use crate::formats::plan::TestPlan;
use crate::formats::recipe::{OperatorTests, SmokeCommand};
use crate::gpu;
use crate::gpu::ggml::operators::Case;
use crate::gpu::simulator::{Device, Journal, OR_SKIP, Simulator, SimulatorBuilder};
use crate::sys::{Result, Scratch, cannot_run, ui};

/// The name of the check that reports why the GPU tests did not run or could not start.
const CHECK: &str = "GPU code";

/// Loading and reading thousands of kernels takes half a minute, and far longer on a busy machine.
const TIME_TO_LOAD: Duration = Duration::from_secs(600);

#[derive(Default)]
pub enum Simulation {
    #[default]
    NoGpu,
    NotRun(String),
    Ready(Setup),
}

pub struct Setup {
    pub simulator: Box<dyn Simulator>,
    loads_kernels: bool,
    pub devices: Vec<Device>,
}

/// The results from one device.
struct Tested {
    checks: Vec<Check>,
    /// One for each command, in order.
    journals: Vec<Journal>,
    supported: Vec<Case>,
    run: Option<GpuRun>,
}

pub fn tools(plan: TestPlan) -> Vec<String> {
    let builder = gpu::simulator_for(plan.target.gpu_kind);
    let builder = builder.filter(|builder| skip_reason(plan, *builder).is_none());
    builder.map(|builder| builder.tools(plan)).unwrap_or_default()
}

/// GPU code goes untested only if the recipe says so, or if this system has no simulator.
fn skip_reason<'a>(plan: TestPlan<'a>, builder: &dyn SimulatorBuilder) -> Option<&'a str> {
    plan.smoke.skip_simulator.as_deref().or(builder.unavailable(plan))
}

/// The commands to run on a device that gives this evidence. A recipe that has none for it falls
/// back to another of its GPU commands.
pub fn commands(plan: TestPlan, evidence: Evidence) -> Vec<SmokeCommand> {
    let own = plan.smoke.work_for(evidence);
    if !own.is_empty() {
        return own.to_vec();
    }
    let on_device = plan.smoke.on_device.iter().map(|test| &test.command);
    if evidence == Evidence::Simulated {
        return on_device.cloned().collect();
    }
    // The results will be garbage, so the command only has to exit successfully.
    let unchecked = |command: &SmokeCommand| SmokeCommand {
        expect: Vec::new(),
        compare: None,
        ..command.clone()
    };
    let others = on_device.chain(&plan.smoke.simulated);
    others.filter(|command| command.requests.is_empty()).take(1).map(unchecked).collect()
}

fn operator_tests(plan: TestPlan<'_>, evidence: Evidence) -> Option<&OperatorTests> {
    if evidence != Evidence::Simulated {
        return None;
    }
    plan.smoke.operators.as_ref()
}

impl Simulation {
    pub fn prepare(plan: TestPlan, context: &Context) -> Result<Self> {
        let Some(builder) = gpu::simulator_for(plan.target.gpu_kind) else {
            if plan.smoke.has_gpu_tests() && plan.smoke.skip_simulator.is_none() {
                let reason =
                    "the recipe has tests for a GPU, but builds for none that has a simulator";
                return Ok(Self::NotRun(reason.to_owned()));
            }
            return Ok(Self::NoGpu);
        };
        if let Some(reason) = skip_reason(plan, builder) {
            return Ok(Self::NotRun(reason.to_owned()));
        }
        let evidence = if builder.loads_kernels() { Evidence::Loaded } else { Evidence::Simulated };
        if commands(plan, evidence).is_empty() && operator_tests(plan, evidence).is_none() {
            let key = if evidence == Evidence::Loaded { "loaded" } else { "simulated" };
            return Err(cannot_run!("{} has GPU code, and no test for a simulated GPU", plan.id)
                .help(format!("add a command to `smoke.{key}`; {OR_SKIP}")));
        }
        Setup::build(builder, plan, context).map(Self::Ready)
    }
}

pub fn test(unpacked: &Unpacked, report: &mut Report) -> Result<()> {
    let setup = match &unpacked.host.simulation {
        Simulation::NoGpu => return Ok(()),
        Simulation::NotRun(reason) => {
            report.checks.push(unpacked.record_not_run(CHECK, "a simulated GPU", reason));
            return Ok(());
        }
        Simulation::Ready(setup) => setup,
    };
    let mut tested: Vec<Tested> = Vec::new();
    for device in &setup.devices {
        let runner = setup.gpu(device).runner(unpacked);
        if let Some(cause) = setup.probe(unpacked, device)? {
            report.checks.push(unpacked.record(CHECK, runner, Err(cause)));
            continue;
        }
        ui::step("Testing", format!("{} on {runner}", unpacked.plan.archive.name));
        let commands = commands(unpacked.plan, device.evidence);
        let shared = match tested.first() {
            Some(first) if setup.simulator.devices_differ_in_name_only() => {
                setup.share(unpacked, device, &commands, first)?
            }
            _ => None,
        };
        tested.push(match shared {
            Some(shared) => shared,
            None => setup.test_all(unpacked, device, &commands)?,
        });
    }
    for Tested { checks, run, .. } in tested {
        report.checks.extend(checks);
        report.gpu_runs.extend(run);
    }
    Ok(())
}

impl Setup {
    pub fn build(
        builder: &dyn SimulatorBuilder,
        plan: TestPlan,
        context: &Context,
    ) -> Result<Self> {
        if let Some(need) = builder.unmet_need(plan) {
            return Err(cannot_run!("{} cannot be tested: {need}", plan.id)
                .help(format!("change the recipe; {OR_SKIP}")));
        }
        Ok(Self {
            simulator: builder.build(plan, context)?,
            loads_kernels: builder.loads_kernels(),
            devices: builder.devices(plan, &context.policy),
        })
    }

    pub fn gpu<'a>(&'a self, device: &'a Device) -> Gpu<'a> {
        Gpu::Simulated { simulator: &*self.simulator, device, mutation: None }
    }

    /// Starts the bundle's own GPU runtime on this device. Returns the cause if that fails.
    pub fn probe(&self, unpacked: &Unpacked, device: &Device) -> Result<Option<String>> {
        let folder = Scratch::new_in(unpacked.scratch.path())?;
        let Some(probe) = self.simulator.probe(device, folder.path(), &unpacked.bundle)? else {
            return Ok(None);
        };
        let runner = Runner { gpu: Some(&probe.environment), ..unpacked.usable_runner() };
        let command = runner.command(probe.program.as_str())?.args(probe.arguments);
        let failure = command.output(LIMIT)?.failure();
        Ok(failure.map(|how| {
            format!("the runtime does not start on the simulated GPU: its probe {how}\n    If it starts on a real one, then {OR_SKIP}")
        }))
    }

    fn test_one(
        &self,
        unpacked: &Unpacked,
        device: &Device,
        command: &SmokeCommand,
    ) -> Result<(Check, Journal)> {
        let gpu = self.gpu(device);
        let reference: Option<Ran> = gpu.reference(unpacked, command)?;
        let run = gpu.test(unpacked, command, reference.as_ref())?;
        Ok((unpacked.record(&command.name, gpu.runner(unpacked), run.outcome), run.journal))
    }

    fn test_all(
        &self,
        unpacked: &Unpacked,
        device: &Device,
        commands: &[SmokeCommand],
    ) -> Result<Tested> {
        let plan = unpacked.plan;
        let gpu = self.gpu(device);
        let computes = device.evidence == Evidence::Simulated;
        let loading = Device { evidence: Evidence::Loaded, ..device.clone() };
        let mut tests: Vec<_> = commands.iter().map(|command| (device, command.clone())).collect();
        if computes && self.loads_kernels {
            let commands = self::commands(plan, Evidence::Loaded);
            let patient = |command| SmokeCommand { extra_time: TIME_TO_LOAD, ..command };
            tests.extend(commands.into_iter().map(|command| (&loading, patient(command))));
        }
        let (of_commands, operators) = rayon::join(
            || {
                let each = tests.par_iter().with_max_len(1);
                each.map(|(device, command)| self.test_one(unpacked, device, command))
                    .collect::<Result<Vec<_>>>()
            },
            || {
                let tests = operator_tests(plan, device.evidence);
                tests.map(|tests| operators::test(unpacked, gpu, tests)).transpose()
            },
        );
        let (mut checks, mut journals): (Vec<_>, Vec<_>) = of_commands?.into_iter().unzip();
        let mut all = Journal::default();
        // These runs only loaded, so what they launched did not run.
        for journal in journals.split_off(commands.len()) {
            all.add(Journal { launched: Default::default(), ..journal });
        }
        let mut run = unpacked.gpu_run(&device.target, &device.name, device.evidence);
        for (command, journal) in commands.iter().zip(&journals) {
            all.add(journal.clone());
            if journal.executed > 0 {
                run.instructions.insert(command.name.to_string(), journal.executed);
            }
        }
        let mut supported = Vec::new();
        if let Some(results) = operators? {
            checks.push(unpacked.record_operators(gpu, &results, &mut run));
            all.add(results.journal);
            supported = results.supported;
        }
        self.describe_kernels(&all, &mut run)?;
        let mut accepted = plan.smoke.accept_loaded.iter();
        let accepted = accepted.find(|(isa, _)| isa.as_str() == device.target);
        run.accepted_because = accepted.map(|(_, reason)| reason.to_string());
        let has_passed = checks.iter().all(|check| check.status == Status::Passed);
        Ok(Tested { checks, journals, supported, run: has_passed.then_some(run) })
    }

    /// Puts what all tests on a device have shown of its kernels into `run`.
    fn describe_kernels(&self, all: &Journal, run: &mut GpuRun) -> Result<()> {
        run.kernels_ready = Some(all.ready.len());
        run.kernels_launched = Some(all.launched.len());
        // Kernels that are compiled ahead of time come in thousands, which is too many to list.
        if !self.loads_kernels {
            run.kernels_not_launched = all.never_launched();
        }
        run.kernels = self.simulator.resources(all)?;
        run.kernels.retain(|name, kernel| kernel.spills > 0 || all.launched.contains(name));
        let examples = all.unknown.iter().unique_by(|text| text.split(' ').next());
        run.unknown_instructions = examples.cloned().collect();
        Ok(())
    }

    /// Reuses the results of the `first` device for this one, if the engine treats the two alike.
    /// That means that it supports the same cases, and that the first command has the same result
    /// with the same kernels, built from the same source and options.
    fn share(
        &self,
        unpacked: &Unpacked,
        device: &Device,
        commands: &[SmokeCommand],
        first: &Tested,
    ) -> Result<Option<Tested>> {
        let (Some(command), Some(expected)) = (commands.first(), first.journals.first()) else {
            return Ok(None);
        };
        let gpu = self.gpu(device);
        let (tested, listed) = rayon::join(
            || self.test_one(unpacked, device, command),
            || {
                let tests = operator_tests(unpacked.plan, device.evidence);
                tests.map(|tests| operators::list(unpacked, gpu, tests)).transpose()
            },
        );
        let (check, journal) = tested?;
        let supported = listed?.map(|results| results.supported).unwrap_or_default();
        let is_alike = check.status == first.checks[0].status
            && (&journal.ready, &journal.launched) == (&expected.ready, &expected.launched)
            && supported == first.supported;
        if !is_alike {
            return Ok(None);
        }
        // If the first device had only this one check, then nothing was skipped here.
        let has_skipped_tests = first.checks.len() > 1;
        let run = first.run.clone().map(|run| GpuRun {
            shared_with: has_skipped_tests.then(|| run.target.clone()),
            target: device.target.clone(),
            device: device.name.clone(),
            ..run
        });
        Ok(Some(Tested { checks: vec![check], journals: vec![journal], supported, run }))
    }
}
