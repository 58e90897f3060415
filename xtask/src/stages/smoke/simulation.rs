//! Runs an archive's GPU tests on a simulated GPU, for each board or ISA.

use rayon::prelude::*;

use super::command::Ran;
use super::expect::LIMIT;
use super::gpu::Gpu;
use super::runner::Runner;
use super::{Report, Unpacked, Verdict, operators};
use crate::formats::manifest::{Check, Evidence, GpuRun, Status};
use crate::formats::plan::TestPlan;
use crate::formats::recipe::{OperatorTests, Policy, SmokeCommand};
use crate::sys::{Cache, Result, Scratch, cannot_run, ui};
use crate::vendor;
use crate::vendor::ggml::operators::Case;
use crate::vendor::simulator::{Device, Journal, Simulator, SimulatorBuilder};

/// The name of the check that says why there is no other.
const CHECK: &str = "GPU code";
const OR_SKIP: &str = "to release without the simulator, give `smoke.skip-simulator` a reason";

#[derive(Default)]
pub enum Simulation {
    #[default]
    NoGpu,
    NotRun(String),
    Ready(Setup),
}

pub struct Setup {
    pub simulator: Box<dyn Simulator>,
    pub evidence: Evidence,
    pub devices: Vec<Device>,
}

/// All that one device has shown.
struct Tested {
    checks: Vec<Check>,
    /// Of each command, in order.
    journals: Vec<Journal>,
    supported: Vec<Case>,
    run: Option<GpuRun>,
}

pub fn tools(plan: TestPlan) -> Vec<String> {
    let builder = vendor::stack_of(plan.target, plan.audit).simulator();
    let builder = builder.filter(|builder| skip_reason(plan, *builder).is_none());
    builder.map(|builder| builder.tools(plan)).unwrap_or_default()
}

/// Only the recipe's own word, or a system that has no simulator, lets GPU code go untested.
fn skip_reason<'a>(plan: TestPlan<'a>, builder: &dyn SimulatorBuilder) -> Option<&'a str> {
    plan.smoke.skip_simulator.as_deref().or(builder.unavailable(plan))
}

/// The job's work for a simulator that gives this evidence.
pub fn commands(plan: TestPlan, evidence: Evidence) -> Vec<SmokeCommand> {
    let own = plan.smoke.work_for(evidence);
    match &plan.smoke.on_device {
        Some(test) if own.is_empty() && evidence == Evidence::Simulated => {
            vec![test.command.clone()]
        }
        // Its results will be garbage, so it only has to end well.
        Some(test) if own.is_empty() && test.command.requests.is_empty() => {
            vec![SmokeCommand { expect: Vec::new(), ..test.command.clone() }]
        }
        _ => own.to_vec(),
    }
}

fn operator_tests(plan: TestPlan<'_>, evidence: Evidence) -> Option<&OperatorTests> {
    plan.smoke.operators.as_ref().filter(|_| evidence == Evidence::Simulated)
}

impl Simulation {
    pub fn prepare(plan: TestPlan, policy: &Policy, cache: &Cache) -> Result<Self> {
        let Some(builder) = vendor::stack_of(plan.target, plan.audit).simulator() else {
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
        let evidence = builder.evidence();
        if commands(plan, evidence).is_empty() && operator_tests(plan, evidence).is_none() {
            let key = if evidence == Evidence::Loaded { "loaded" } else { "simulated" };
            return Err(cannot_run!("{} has GPU code, and no test for a simulated GPU", plan.id)
                .help(format!("add a command to `smoke.{key}`; {OR_SKIP}")));
        }
        Setup::build(builder, plan, policy, cache).map(Self::Ready)
    }
}

pub fn test(unpacked: &Unpacked, report: &mut Report) -> Result<()> {
    let setup = match &unpacked.host.simulation {
        Simulation::NoGpu => return Ok(()),
        Simulation::NotRun(reason) => {
            let verdict = Verdict::NotRun(reason.clone());
            report.checks.push(unpacked.record(CHECK, "a simulated GPU", verdict));
            return Ok(());
        }
        Simulation::Ready(setup) => setup,
    };
    let commands = commands(unpacked.plan, setup.evidence);
    let mut tested: Vec<Tested> = Vec::new();
    for device in &setup.devices {
        let runner = setup.gpu(device).runner(unpacked);
        if let Some(cause) = setup.probe(unpacked, device)? {
            report.checks.push(unpacked.record(CHECK, runner, Verdict::Failed(cause)));
            continue;
        }
        ui::step("Testing", format!("{} on {runner}", unpacked.plan.archive.name));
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
        policy: &Policy,
        cache: &Cache,
    ) -> Result<Self> {
        if let Some(need) = builder.unmet_need(plan) {
            return Err(cannot_run!("{} cannot be tested: {need}", plan.id)
                .help(format!("change the recipe; {OR_SKIP}")));
        }
        Ok(Self {
            simulator: builder.build(plan, policy, cache)?,
            evidence: builder.evidence(),
            devices: builder.devices(plan, policy),
        })
    }

    pub fn gpu<'a>(&'a self, device: &'a Device) -> Gpu<'a> {
        Gpu::Simulated { simulator: &*self.simulator, device, mutation: None }
    }

    /// Why the bundle's own GPU runtime does not start on this device, if it does not.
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
        Ok((unpacked.record(&command.name, gpu.runner(unpacked), run.outcome.into()), run.journal))
    }

    fn test_all(
        &self,
        unpacked: &Unpacked,
        device: &Device,
        commands: &[SmokeCommand],
    ) -> Result<Tested> {
        let gpu = self.gpu(device);
        let (of_commands, operators) = rayon::join(
            || {
                let each = commands.par_iter().with_max_len(1);
                each.map(|command| self.test_one(unpacked, device, command))
                    .collect::<Result<Vec<_>>>()
            },
            || {
                let tests = operator_tests(unpacked.plan, self.evidence);
                tests.map(|tests| operators::test(unpacked, gpu, tests)).transpose()
            },
        );
        let (mut checks, journals): (Vec<_>, Vec<_>) = of_commands?.into_iter().unzip();
        let (mut all, mut run) =
            (Journal::default(), unpacked.gpu_run(&device.target, &device.name, self.evidence));
        journals.iter().for_each(|journal| all.add(journal.clone()));
        let mut supported = Vec::new();
        if let Some(results) = operators? {
            checks.push(unpacked.record_operators(gpu, &results, &mut run));
            all.add(results.journal);
            supported = results.supported;
        }
        (run.kernels_ready, run.kernels_launched) =
            (Some(all.ready.len()), Some(all.launched.len()));
        // A device that only loads has thousands, and shows nothing more of those that it launches.
        if self.evidence == Evidence::Simulated {
            run.kernels_not_launched = all.never_launched();
        }
        let has_passed = checks.iter().all(|check| check.status == Status::Passed);
        Ok(Tested { checks, journals, supported, run: has_passed.then_some(run) })
    }

    /// Lets the results of the `first` device stand for this one, if the engine treats the two
    /// alike: it supports the same cases, and the first command passes with the same kernels, built
    /// from the same source and options.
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
                let tests = operator_tests(unpacked.plan, self.evidence);
                tests.map(|tests| operators::list(unpacked, gpu, tests)).transpose()
            },
        );
        let (check, journal) = tested?;
        let supported = listed?.map(|results| results.supported).unwrap_or_default();
        let is_alike = check.status == first.checks[0].status
            && (&journal.ready, &journal.launched) == (&expected.ready, &expected.launched)
            && supported == first.supported;
        let run = first.run.clone().map(|run| GpuRun {
            shared_with: Some(run.target.clone()).filter(|_| first.checks.len() > 1),
            target: device.target.clone(),
            device: device.name.clone(),
            ..run
        });
        Ok(is_alike.then(|| Tested {
            checks: vec![check],
            journals: vec![journal],
            supported,
            run,
        }))
    }
}
