//! Measures the tests themselves: plants a fault in each kernel that they launch, one at a time,
//! and counts the faults that would fail the release.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::Serialize;

use super::Unpacked;
use super::gpu::Gpu;
use super::simulation::{self, Simulation};
use crate::formats::manifest::Evidence;
use crate::sys::{Result, cannot_run, fault, ui};
use crate::vendor::simulator::{Fault, Mutation};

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
        cannot_run!("no fault can be planted in {}: {reason}", unpacked.plan.id)
            .help("--mutate is for a release whose kernels a simulator executes")
    };
    let (setup, device) = match &unpacked.host.simulation {
        Simulation::Ready(setup) if setup.evidence == Evidence::Simulated => {
            (setup, &setup.devices[0])
        }
        Simulation::NotRun(reason) => return Err(refuse(reason)),
        _ => return Err(refuse("no simulator computes for its targets")),
    };
    let (gpu, commands) = (setup.gpu(device), simulation::commands(unpacked.plan, setup.evidence));
    if commands.is_empty() {
        return Err(refuse("it has no command in `smoke.simulated`"));
    }
    let run_sound = |command| {
        let reference = gpu.reference(unpacked, command)?;
        Ok((gpu.test(unpacked, command, reference.as_ref())?, reference))
    };
    let (sound, references): (Vec<_>, Vec<_>) =
        commands.par_iter().map(run_sound).collect::<Result<Vec<_>>>()?.into_iter().unzip();
    if let Some(cause) = sound.iter().find_map(|run| run.outcome.as_ref().err()) {
        return Err(fault!("a test fails with no fault planted: {cause}"));
    }

    let is_caught = |mutation: &Mutation| {
        let gpu = Gpu::Simulated { simulator: &*setup.simulator, device, mutation: Some(mutation) };
        for ((command, reference), run) in commands.iter().zip(&references).zip(&sound) {
            if run.journal.launched_names().contains(&*mutation.kernel)
                && gpu.test(unpacked, command, reference.as_ref())?.outcome.is_err()
            {
                return Ok(true);
            }
        }
        Result::<bool>::Ok(false)
    };
    let kernels = BTreeSet::from_iter(sound.iter().flat_map(|run| run.journal.launched_names()));
    let score = |fault| {
        let plant = |kernel: &&str| {
            let caught = is_caught(&Mutation { kernel: kernel.to_string(), fault })?;
            ui::step(if caught { "Caught" } else { "MISSED" }, format!("{kernel} {fault}"));
            Ok((kernel.to_string(), caught))
        };
        let results = kernels.par_iter().map(plant).collect::<Result<Vec<_>>>()?;
        let with = |wanted| {
            results.iter().filter(|each| each.1 == wanted).map(|each| each.0.clone()).collect()
        };
        Ok(Score { fault, caught: with(true), missed: with(false) })
    };
    setup.simulator.faults().iter().copied().map(score).collect()
}
