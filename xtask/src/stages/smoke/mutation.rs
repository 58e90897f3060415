//! Measures the GPU tests themselves. It injects a fault into each kernel that they launch, one at
//! a time, and counts the faults that would fail the release.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::Serialize;

use super::Unpacked;
use super::gpu::Gpu;
use super::simulation::{self, Simulation};
use crate::formats::manifest::Evidence;
use crate::gpu::simulator::{Fault, Mutation, readable};
use crate::sys::{Result, cannot_run, fault, ui};

/// The share of each kind of fault that must be caught.
pub const REQUIRED_PERCENT: usize = 90;

#[derive(Serialize)]
pub struct Score {
    pub fault: Fault,
    pub caught: Vec<String>,
    pub missed: Vec<String>,
}

impl Score {
    pub fn planted(&self) -> usize {
        self.caught.len() + self.missed.len()
    }

    pub fn is_enough(&self) -> bool {
        100 * self.caught.len() >= REQUIRED_PERCENT * self.planted()
    }
}

/// Scores each kind of fault, on the job's first device.
pub fn measure(unpacked: &Unpacked) -> Result<Vec<Score>> {
    let refuse = |reason: &str| {
        cannot_run!("no fault can be injected into {}: {reason}", unpacked.plan.id)
            .help("--mutate is for a release whose kernels a simulator executes")
    };
    let setup = match &unpacked.host.simulation {
        Simulation::Ready(setup) => Some(setup),
        Simulation::NotRun(reason) => return Err(refuse(reason)),
        Simulation::NoGpu => None,
    };
    let computing = setup.and_then(|setup| {
        Some((setup, setup.devices.iter().find(|device| device.evidence == Evidence::Simulated)?))
    });
    let Some((setup, device)) = computing else {
        return Err(refuse("no simulator executes kernels for its targets"));
    };
    let gpu = setup.gpu(device);
    let commands = simulation::commands(unpacked.plan, device.evidence);
    if commands.is_empty() {
        return Err(refuse("it has no command in `smoke.simulated`"));
    }
    let run_unmodified = |command| {
        let reference = gpu.reference(unpacked, command)?;
        Ok((gpu.test(unpacked, command, reference.as_ref())?, reference))
    };
    let (unmodified, references): (Vec<_>, Vec<_>) =
        commands.par_iter().map(run_unmodified).collect::<Result<Vec<_>>>()?.into_iter().unzip();
    if let Some(cause) = unmodified.iter().find_map(|run| run.outcome.as_ref().err()) {
        return Err(fault!("a test fails even with no fault injected: {cause}"));
    }

    // The cheapest test that launches a kernel usually catches its fault.
    let mut tests: Vec<_> = commands.iter().zip(&references).zip(&unmodified).collect();
    tests.sort_by_key(|(_, run)| run.journal.executed);
    let is_caught = |mutation: &Mutation| {
        let gpu = Gpu::Simulated { simulator: &*setup.simulator, device, mutation: Some(mutation) };
        for ((command, reference), run) in &tests {
            if run.journal.launched_names().contains(mutation.kernel.as_str())
                && gpu.test(unpacked, command, reference.as_ref())?.outcome.is_err()
            {
                return Ok(true);
            }
        }
        Result::<bool>::Ok(false)
    };
    let kernels: BTreeSet<_> =
        unmodified.iter().flat_map(|run| run.journal.launched_names()).collect();
    let score = |fault| {
        let inject = |kernel: &&str| {
            let caught = is_caught(&Mutation { kernel: kernel.to_string(), fault })?;
            let kernel = readable(kernel);
            ui::step(if caught { "Caught" } else { "MISSED" }, format!("{kernel} {fault}"));
            Ok((kernel, caught))
        };
        let mut score = Score { fault, caught: Vec::new(), missed: Vec::new() };
        for (kernel, caught) in kernels.par_iter().map(inject).collect::<Result<Vec<_>>>()? {
            if caught {
                score.caught.push(kernel);
            } else {
                score.missed.push(kernel);
            }
        }
        Ok(score)
    };
    setup.simulator.faults().iter().copied().map(score).collect()
}
