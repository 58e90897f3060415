//! From a planned release to a sealed folder.

mod finished;
mod job;
pub mod needs;
mod private;
pub mod repro;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use camino::Utf8Path;

use self::finished::{JobCache, SealRecord};
use crate::delivery::diff::Previous;
use crate::formats::manifest::{Evidence, Manifest};
use crate::formats::plan::{Job, Plan, Release};
use crate::formats::recipe::{Folder, Policy};
use crate::gpu::rocm::RocmSdk;
use crate::stages::build;
use crate::stages::seal::Sealer;
use crate::stages::smoke::{self, TestHost};
use crate::stages::source::{self, FetchedSource};
use crate::stages::toolchain::Toolchain;
use crate::sys::{Cache, Result, ui};

pub struct Pipeline<'a> {
    pub recipes: &'a Folder,
    pub policy: &'a Policy,
    pub cache: &'a Cache,
    pub sealer: Sealer<'a>,
    /// An installed SDK, in place of the pin's download.
    pub rocm_path: Option<&'a Utf8Path>,
    /// Where compiled device code is kept, if not in the cache.
    pub device_code: Option<&'a Utf8Path>,
}

impl Pipeline<'_> {
    /// Refuses what can be known to fail, before the first of these releases is built. Each is
    /// examined again in its turn, so the first needs no more here.
    pub fn preflight(&self, plan: &Plan) -> Result<()> {
        plan.jobs().try_for_each(|(_, job)| smoke::require_a_runnable_cpu(job.tests()))?;
        needs::require_disk_for_sdks(plan, self.cache.root())?;
        for release in plan.releases.iter().skip(1) {
            for job in &release.jobs {
                let toolchain = self.toolchain(job)?;
                let cached = JobCache::lock(self.cache, release, job, &toolchain, self.policy)?;
                if !cached.has_result() {
                    self.probe(job, &toolchain)?;
                }
            }
        }
        Ok(())
    }

    pub fn release(
        &self,
        release: &Release,
        folder: &Utf8Path,
        previous: Option<&Previous>,
        timings: &mut Timings,
    ) -> Result<Manifest> {
        // All that can fail in seconds does so before the first long build. The jobs' cache entries
        // stay locked until their assets are in the folder.
        let prepared = self.prepare(release, timings)?;
        let keys = Vec::from_iter(prepared.iter().map(|(_, _, cached)| &cached.key));
        let inputs = (release, keys, previous, self.sealer.keys.fingerprints());
        let seal_record = SealRecord::lock(self.cache, folder, &inputs)?;
        if let Some(manifest) = seal_record.manifest() {
            ui::step("Fresh", format!("{} {}", release.recipe, release.tag));
            return self.sealer.keep(&manifest, folder).map(|()| manifest);
        }

        let earlier = Vec::from_iter(prepared.iter().map(|(_, _, cached)| cached.earlier_result()));
        for ((job, toolchain, _), _) in
            prepared.iter().zip(&earlier).filter(|(_, result)| result.is_none())
        {
            self.probe(job, toolchain)?;
        }
        let (mut source, mut results) = (None, Vec::new());
        for ((job, toolchain, cached), earlier) in prepared.iter().zip(earlier) {
            if let Some(result) = earlier {
                ui::step("Fresh", format!("{} {}", job.id, release.tag));
                results.push(result);
                continue;
            }
            if source.is_none() && job.builds_source() {
                source = Some(
                    timings.time("fetch", || source::fetch(release, self.recipes, self.cache))?,
                );
            }
            let inputs = self.inputs(release, job, source.as_ref(), toolchain);
            let run = |out: &Utf8Path| {
                let mut result = self.job(job, &inputs, out, timings)?;
                timings.time("audit", || private::check(release, job, self.cache, &mut result))?;
                Ok(result)
            };
            match cached.fill(run) {
                Ok(result) => results.push(result),
                Err(error) if error.is_fault() => {
                    return Err(self.sealer.report_failure(release, &results, error, folder));
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(previous) = previous {
            // A run on hardware can be recorded only once the release is sealed.
            previous.judge(release, &mut results, Evidence::Simulated);
        }
        let manifest = timings.time("seal", || self.sealer.seal(release, &results, folder))?;
        seal_record.remember()?;
        Ok(manifest)
    }

    /// Every run locks in the order of the IDs, so two never wait for each other.
    fn prepare<'r>(
        &self,
        release: &'r Release,
        timings: &mut Timings,
    ) -> Result<Vec<(&'r Job, Toolchain, JobCache)>> {
        let mut jobs = Vec::from_iter(&release.jobs);
        jobs.sort_by_key(|job| &job.id);
        let mut prepared = Vec::new();
        for job in jobs {
            let toolchain = timings.time("toolchain", || self.toolchain(job))?;
            let cached = JobCache::lock(self.cache, release, job, &toolchain, self.policy)?;
            prepared.push((job, toolchain, cached));
        }
        prepared.sort_by_key(|(job, ..)| release.jobs.iter().position(|each| each.id == job.id));
        Ok(prepared)
    }

    /// Downloads all that the job needs.
    pub fn fetch(&self, release: &Release, job: &Job) -> Result<()> {
        let toolchain = self.toolchain(job)?;
        let source = job
            .builds_source()
            .then(|| source::fetch(release, self.recipes, self.cache))
            .transpose()?;
        build::fetch(&job.build, source.as_ref(), self.recipes, self.cache)?;
        TestHost::prepare(job.tests(), toolchain.sdk_info(), self.policy, self.cache).map(drop)
    }

    /// Compiles the job's device code alone, or with `is_for_host` all its other code.
    pub fn compile(&self, release: &Release, job: &Job, is_for_host: bool) -> Result<()> {
        let toolchain = self.toolchain(job)?;
        self.probe(job, &toolchain)?;
        let source = source::fetch(release, self.recipes, self.cache)?;
        let inputs = self.inputs(release, job, Some(&source), &toolchain);
        if is_for_host {
            build::host_code(&inputs, &job.bundle)
        } else {
            build::device_code(&inputs)
        }
    }

    fn toolchain(&self, job: &Job) -> Result<Toolchain> {
        let os = job.target.os;
        let prepare =
            |sdk| RocmSdk::prepare(sdk, os, self.rocm_path, &self.policy.rocm, self.cache);
        Toolchain::prepare(os, &job.build, job.sdk().map(prepare).transpose()?, self.cache)
    }

    fn probe(&self, job: &Job, toolchain: &Toolchain) -> Result<()> {
        needs::require_disk(job, self.cache.root())?;
        let Some(sdk) = &toolchain.rocm else { return Ok(()) };
        ui::step("Probing", format!("{sdk} for {}", job.target.name));
        if let Some(oldest) = &job.build.toolchain.glibc {
            toolchain.require_glibc(&job.id, oldest)?;
        }
        sdk.probe(&job.target.isas, self.policy, self.cache.root())
    }

    fn inputs<'a>(
        &'a self,
        release: &'a Release,
        job: &'a Job,
        source: Option<&'a FetchedSource>,
        toolchain: &'a Toolchain,
    ) -> build::Inputs<'a> {
        let Self { recipes, cache, device_code, .. } = *self;
        let parallel = rayon::current_num_threads();
        let Job { id, target, build: plan, .. } = job;
        build::Inputs {
            release,
            id,
            target,
            plan,
            source,
            recipes,
            toolchain,
            cache,
            device_code,
            parallel,
        }
    }
}

// Where the time of a release went.

/// Seconds, by stage.
#[derive(Debug, Default, serde::Serialize)]
pub struct Timings(BTreeMap<&'static str, f64>);

impl Timings {
    pub fn time<T>(&mut self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.add(stage, started.elapsed());
        result
    }

    pub fn add(&mut self, stage: &'static str, time: Duration) {
        *self.0.entry(stage).or_default() += time.as_secs_f64();
    }
}
