//! Runs a command on a GPU, simulated or real, and compares its numbers with the CPU's.

use itertools::Itertools;

use super::command::Ran;
use super::runner::Runner;
use super::{Outcome, Unpacked, command, compare, device};
use crate::formats::recipe::SmokeCommand;
use crate::sys::{Result, Scratch, cannot_run};
use crate::vendor::simulator::{Device, DeviceEnvironment, Journal, Mutation, Simulator};

#[derive(Clone, Copy)]
pub enum Gpu<'a> {
    Simulated {
        simulator: &'a dyn Simulator,
        device: &'a Device,
        mutation: Option<&'a Mutation>,
    },
    /// This machine's. With `hiding`, a program does not find it.
    Real {
        hiding: &'a DeviceEnvironment,
    },
}

/// The result of one command on one GPU.
pub struct Run {
    pub outcome: Outcome,
    /// Empty for a real GPU, which does not tell.
    pub journal: Journal,
}

impl Gpu<'_> {
    /// How the report names it.
    pub fn runner(self, unpacked: &Unpacked) -> String {
        match self {
            Self::Simulated { device, .. } => format!("a simulated {}", device.name),
            Self::Real { .. } => unpacked.device_runner().to_string(),
        }
    }

    /// Runs the command in a folder of its own. A fault that the simulator saw is its outcome.
    pub fn run(self, unpacked: &Unpacked, command: &SmokeCommand) -> Result<(Ran, Journal)> {
        let (folder, inputs) =
            (Scratch::new_in(unpacked.scratch.path())?, unpacked.inputs_for(command)?);
        let work = folder.path().join("work");
        fs_err::create_dir(&work)?;
        let Self::Simulated { simulator, device, mutation } = self else {
            let runner = Runner { work: &work, ..unpacked.device_runner() };
            return Ok((command::run(command, &runner, &inputs)?, Journal::default()));
        };
        let gpu = simulator.attach(device, folder.path(), mutation)?;
        let runner = Runner { gpu: Some(&gpu), work: &work, ..unpacked.usable_runner() };
        let mut ran = command::run(command, &runner, &inputs)?;
        let journal = read_journal(folder.path(), device)?;
        if let Some(fault) = &journal.fault {
            ran.outcome = Err(format!("`{}`: {fault}", command.program));
        }
        Ok((ran, journal))
    }

    /// The same command with no GPU.
    pub fn run_without(self, unpacked: &Unpacked, command: &SmokeCommand) -> Result<Ran> {
        let folder = Scratch::new_in(unpacked.scratch.path())?;
        let runner = match self {
            Self::Simulated { .. } => unpacked.usable_runner(),
            Self::Real { hiding } => Runner { gpu: Some(hiding), ..unpacked.device_runner() },
        };
        let runner = Runner { work: folder.path(), ..runner };
        command::run(command, &runner, &unpacked.inputs_for(command)?)
    }

    /// What the command's numbers are compared with, if they are.
    pub fn reference(self, unpacked: &Unpacked, command: &SmokeCommand) -> Result<Option<Ran>> {
        command.compare.as_ref().map(|_| self.run_without(unpacked, command)).transpose()
    }

    pub fn test(
        self,
        unpacked: &Unpacked,
        command: &SmokeCommand,
        reference: Option<&Ran>,
    ) -> Result<Run> {
        let (ran, journal) = self.run(unpacked, command)?;
        let outcome = if matches!(self, Self::Simulated { .. })
            && ran.outcome.is_ok()
            && journal.launched.is_empty()
        {
            let why = device::fell_back(&ran.outputs.concat());
            Err(format!("`{}` launched no kernel: {why}", command.program))
        } else {
            judge(command, ran, reference, &journal)
        };
        Ok(Run { outcome, journal })
    }
}

/// What the simulator cannot do says nothing of the archive, so it is an error and no failed check.
pub fn read_journal(folder: &camino::Utf8Path, device: &Device) -> Result<Journal> {
    let journal = Journal::read(folder)?;
    match &journal.broken {
        None => Ok(journal),
        Some(cause) => Err(cannot_run!("the simulated {} cannot go on: {cause}", device.name)
            .help(
                "that is a gap or a failure of the simulator, and no fault of the archive; \
             to release without the simulator, give `smoke.skip-simulator` a reason",
            )),
    }
}

fn judge(command: &SmokeCommand, ran: Ran, reference: Option<&Ran>, journal: &Journal) -> Outcome {
    // With no fault to name one kernel, any of them may have given the wrong result.
    let with_suspects = |cause: String| {
        if journal.fault.is_some() || journal.launched.is_empty() {
            return cause;
        }
        format!("{cause}\n    The kernels that ran: {}", journal.launched_names().iter().join(", "))
    };
    let seen = ran.outcome.map_err(with_suspects)?;
    let seen = journal.remarks.iter().fold(seen, |seen, remark| format!("{seen}; {remark}"));
    let Some((comparison, reference)) = command.compare.as_ref().zip(reference) else {
        return Ok(seen);
    };
    reference.outcome.as_ref().map_err(|cause| format!("with no GPU, {cause}"))?;
    match compare::compare(comparison, &ran.outputs, &reference.outputs) {
        Ok(numbers) => Ok(format!("{seen}; {numbers}")),
        Err(numbers) => Err(with_suspects(format!("{seen}; {numbers}"))),
    }
}
