//! Runs an archive's GPU path on a simulated GPU, once for each board or ISA.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::command::Ran;
use super::expect::LIMIT;
use super::runner::Runner;
use super::{Outcome, Report, Unpacked, Verdict, command, compare, device};
use crate::formats::manifest::{Evidence, GpuRun, Status};
use crate::formats::plan::TestPlan;
use crate::formats::recipe::{Policy, SmokeCommand};
use crate::sys::{Cache, Result, Scratch, cannot_run};
use crate::vendor;
use crate::vendor::simulator::{Device, Journal, Mutation, Simulator, SimulatorBuilder};

/// The name of the check that says why there is no other.
const CHECK: &str = "GPU code";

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
    pub commands: Vec<SmokeCommand>,
    /// Whether the command is that of `on-device`, whose author did not have a simulator in mind.
    uses_device_command: bool,
}

/// The result of one command on one device.
pub struct Run {
    pub outcome: Outcome,
    pub journal: Journal,
    /// It launched no kernel, and shows no sign that the device is why.
    is_idle: bool,
}

pub fn tools(plan: TestPlan) -> Vec<String> {
    let builder = vendor::stack_of(plan.target, plan.audit)
        .simulator()
        .filter(|builder| commands(plan, *builder).is_ok());
    builder.map(|builder| builder.tools(plan)).unwrap_or_default()
}

/// The job's work for this kind of simulator, or why there is none.
fn commands(plan: TestPlan, builder: &dyn SimulatorBuilder) -> Result<Vec<SmokeCommand>, String> {
    let smoke = plan.smoke;
    if let Some(reason) = smoke.skip_simulator.as_deref().or(builder.skip_reason(plan)) {
        return Err(reason.to_owned());
    }
    let (evidence, own) = (builder.evidence(), smoke.work_for(builder.evidence()));
    match &smoke.on_device {
        _ if !own.is_empty() => Ok(own.to_vec()),
        Some(test) if evidence == Evidence::Simulated => Ok(vec![test.command.clone()]),
        // Its results will be garbage, so it only has to end well.
        Some(test) if test.command.requests.is_empty() => {
            Ok(vec![SmokeCommand { expect: Vec::new(), ..test.command.clone() }])
        }
        _ => Err("the recipe has no work for a GPU".to_owned()),
    }
}

impl Simulation {
    pub fn prepare(plan: TestPlan, policy: &Policy, cache: &Cache) -> Result<Self> {
        let Some(builder) = vendor::stack_of(plan.target, plan.audit).simulator() else {
            return Ok(Self::NoGpu);
        };
        Ok(match commands(plan, builder) {
            Ok(commands) => Self::Ready(Setup {
                simulator: builder.build(plan, policy, cache)?,
                evidence: builder.evidence(),
                devices: builder.devices(plan, policy),
                commands,
                uses_device_command: plan.smoke.work_for(builder.evidence()).is_empty(),
            }),
            Err(reason) => Self::NotRun(reason),
        })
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
    let references = setup.references(unpacked)?;
    for device in &setup.devices {
        let runner = format!("a simulated {}", device.name);
        if let Some(reason) = setup.skip_reason(unpacked, device)? {
            report.checks.push(unpacked.record(CHECK, &runner, Verdict::NotRun(reason)));
            continue;
        }
        let runs = setup.run_all(unpacked, device, &references)?;
        let (mut ready, mut launched, mut all_passed) = (BTreeSet::new(), BTreeSet::new(), true);
        for (command, Run { outcome, journal, is_idle }) in setup.commands.iter().zip(runs) {
            let verdict = if is_idle && setup.uses_device_command {
                Verdict::NotRun("the command of `smoke.on-device` launched no kernel".to_owned())
            } else {
                outcome.into()
            };
            let check = unpacked.record(&command.name, &runner, verdict);
            all_passed &= check.status == Status::Passed;
            report.checks.push(check);
            ready.extend(journal.ready);
            launched.extend(journal.launched);
        }
        report.gpu_runs.extend(all_passed.then(|| GpuRun {
            asset: unpacked.plan.archive.name.clone(),
            target: device.target.clone(),
            device: device.name.clone(),
            evidence: setup.evidence,
            kernels_ready: Some(ready.len()),
            kernels_launched: Some(launched.len()),
        }));
    }
    Ok(())
}

/// The first CPU of the recipe that this machine can run.
fn runner<'a>(unpacked: &'a Unpacked) -> Runner<'a> {
    let runners = || unpacked.plan.smoke.cpus.iter().map(|cpu| unpacked.runner(Some(cpu)));
    let usable = runners().find(|runner| runner.skip_reason().is_none());
    usable.or_else(|| runners().next()).unwrap_or_else(|| unpacked.runner(None))
}

impl Setup {
    /// For each command that is compared, its run with no GPU.
    pub fn references(&self, unpacked: &Unpacked) -> Result<Vec<Option<Ran>>> {
        let reference = |command: &SmokeCommand| {
            if command.compare.is_none() || runner(unpacked).skip_reason().is_some() {
                return Ok(None);
            }
            let folder = Scratch::new_in(unpacked.scratch.path())?;
            let runner = Runner { work: folder.path(), ..runner(unpacked) };
            command::run(command, &runner, &unpacked.inputs).map(Some)
        };
        self.commands.par_iter().map(reference).collect()
    }

    /// Why no program can run on this device, through no fault of its own.
    pub fn skip_reason(&self, unpacked: &Unpacked, device: &Device) -> Result<Option<String>> {
        if let Some(reason) = runner(unpacked).skip_reason() {
            return Ok(Some(reason.to_owned()));
        }
        let folder = Scratch::new_in(unpacked.scratch.path())?;
        let Some(probe) = self.simulator.probe(device, folder.path(), &unpacked.bundle)? else {
            return Ok(None);
        };
        let runner = Runner { gpu: Some(&probe.environment), ..runner(unpacked) };
        let command = runner.command(probe.program.as_str())?.args(probe.arguments);
        let failure = command.output(LIMIT)?.failure();
        Ok(failure
            .map(|how| format!("the runtime does not start on the simulated GPU: its probe {how}")))
    }

    pub fn run_all(
        &self,
        unpacked: &Unpacked,
        device: &Device,
        references: &[Option<Ran>],
    ) -> Result<Vec<Run>> {
        let run = |(command, reference): (_, &Option<Ran>)| {
            self.run(unpacked, device, command, reference.as_ref(), None)
        };
        self.commands.par_iter().zip(references).map(run).collect()
    }

    pub fn run(
        &self,
        unpacked: &Unpacked,
        device: &Device,
        command: &SmokeCommand,
        reference: Option<&Ran>,
        mutation: Option<&Mutation>,
    ) -> Result<Run> {
        let folder = Scratch::new_in(unpacked.scratch.path())?;
        let (gpu, work) =
            (self.simulator.attach(device, folder.path(), mutation)?, folder.path().join("work"));
        fs_err::create_dir(&work)?;
        let runner = Runner { gpu: Some(&gpu), work: &work, ..runner(unpacked) };
        let ran = command::run(command, &runner, &unpacked.inputs)?;
        let journal = Journal::read(folder.path())?;
        if let Some(cause) = &journal.broken {
            return Err(cannot_run!("the simulated {} broke down: {cause}", device.name)
                .help("check the disk and the memory; to release without it, give `smoke.skip-simulator` a reason"));
        }
        let is_idle = !journal.opened
            || (journal.launched.is_empty() && journal.fault.is_none() && ran.outcome.is_ok());
        Ok(Run { outcome: judge(command, ran, reference, &journal), journal, is_idle })
    }
}

fn judge(command: &SmokeCommand, ran: Ran, reference: Option<&Ran>, journal: &Journal) -> Outcome {
    if let Some(fault) = &journal.fault {
        return Err(format!("`{}`: {fault}", command.program));
    }
    let seen =
        journal.remarks.iter().fold(ran.outcome?, |seen, remark| format!("{seen}; {remark}"));
    if journal.launched.is_empty() {
        let why = device::fell_back(&ran.outputs.concat());
        return Err(format!("`{}` launched no kernel: {why}", command.program));
    }
    let Some((comparison, reference)) = command.compare.as_ref().zip(reference) else {
        return Ok(seen);
    };
    reference.outcome.as_ref().map_err(|cause| format!("with no GPU, {cause}"))?;
    let with_seen = |numbers| format!("{seen}; {numbers}");
    compare::compare(comparison, &ran.outputs, &reference.outputs).map(with_seen).map_err(with_seen)
}
