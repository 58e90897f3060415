//! How much disk a job needs, and which CI runner it gets.

use super::planner::{Planner, SdkChoice};
use crate::formats::plan::{PlannedSdk, Resources};
use crate::formats::types::{Name, Size};
use crate::sys::Result;

/// GitHub stops a job after six hours.
const MAX_MINUTES: u32 = 6 * 60;

impl Planner<'_> {
    pub fn resources(&self, isas: usize, sdk: Option<&SdkChoice>) -> Result<Resources> {
        let disk_for = |isas: usize| {
            let per_isa = self.recipe.disk_per_isa.map_or(0, |each| each.0);
            Size(self.recipe.disk.0.saturating_add(per_isa.saturating_mul(isas as u64)))
        };
        // Such code is compiled in a job for each ISA, before the job that links it.
        let is_compiled_apart = sdk.is_some_and(|sdk| !sdk.device_targets.is_empty());
        let runner_for = |isas, sdk: Option<&PlannedSdk>| {
            let disk = sdk.and_then(|sdk| sdk.disk).into_iter().chain([disk_for(isas)]);

            self.runner(disk.sum(), if is_compiled_apart { 1 } else { isas })
        };
        Ok(Resources {
            disk: disk_for(isas),
            runner: Some(runner_for(isas, sdk.map(|sdk| &sdk.planned))?),
            device_runner: sdk.map(|sdk| runner_for(1, Some(&sdk.for_one_isa))).transpose()?,
        })
    }

    /// The first runner that has the disk, and the cores to finish in time with no compiler cache.
    fn runner(&self, disk: Size, isas: usize) -> Result<Name> {
        let minutes = self.recipe.cpu_minutes.saturating_mul(isas.max(1) as u32);
        let fits = self.policy.runners.runners.iter().find(|runner| {
            runner.os == self.recipe.toolchain.compiler.host()
                && runner.disk >= disk
                && minutes <= runner.cores.saturating_mul(MAX_MINUTES)
        });
        fits.map_or("self-hosted", |runner| &runner.label)
            .parse()
            .map_err(|cause| self.places.error("disk", cause))
    }
}
