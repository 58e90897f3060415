//! Runs the stages in order, to turn a planned release into a sealed folder. The submodules
//! `smoke`, `repro` and `pack` do the work of the commands with those names.

pub mod bug_report;
mod finished;
mod job;
pub mod needs;
pub mod pack;
mod private;
pub mod repro;
pub mod smoke;
pub mod trim;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use camino::Utf8Path;

use self::finished::{JobCache, SealRecord};
use crate::context::Context;
use crate::delivery::diff::Previous;
use crate::formats::manifest::{Evidence, Manifest};
use crate::formats::plan::{Job, Plan, Release};
use crate::gpu::rocm::RocmSdk;
use crate::stages::build::{self, Build};
use crate::stages::seal::Sealer;
use crate::stages::smoke::{TestHost, require_a_runnable_cpu};
use crate::stages::source;
use crate::stages::toolchain::Toolchain;
use crate::sys::{Error, Result, ui};

/// Finds the failures that can be predicted, before the first of several releases is built.
pub fn check_before_building(context: &Context, plan: &Plan) -> Result<()> {
    for (_, job) in plan.jobs() {
        require_a_runnable_cpu(job.tests())?;
    }
    needs::require_disk_for_sdks(plan, context.cache.root())?;
    // `release` makes these checks too, which is early enough for the first release.
    for release in plan.releases.iter().skip(1) {
        for job in &release.jobs {
            let toolchain = prepare_toolchain(context, job)?;
            if !JobCache::lock(context, release, job, &toolchain)?.has_result() {
                probe(context, job, &toolchain)?;
            }
        }
    }
    Ok(())
}

/// Why a release was not sealed.
pub enum Failure {
    /// Its assets were built, and failed a check.
    Checks(Error),
    /// It could not be built or tested.
    Unchecked(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Unchecked(error)
    }
}

/// Builds the jobs that the cache lacks, and seals all jobs into `folder`.
pub fn release(
    context: &Context,
    sealer: &Sealer,
    release: &Release,
    folder: &Utf8Path,
    previous: Option<&Previous>,
    timings: &mut Timings,
) -> Result<Manifest, Failure> {
    let jobs = prepare_jobs(context, release, timings)?;
    let job_keys: Vec<&String> = jobs.iter().map(|prepared| &prepared.cached.key).collect();
    let seal_inputs = (release, job_keys, previous, sealer.keys.fingerprints());
    let seal_record = SealRecord::lock(&context.cache, folder, &seal_inputs)?;
    if let Some(manifest) = seal_record.manifest_if_unchanged() {
        ui::step("Fresh", format!("{} {}", release.recipe, release.tag));
        sealer.keep(&manifest, folder)?;
        return Ok(manifest);
    }

    // Probe every job before the first long build, because a probe fails in seconds.
    let reusable: Vec<_> = jobs.iter().map(|prepared| prepared.cached.reusable_result()).collect();
    for (prepared, result) in jobs.iter().zip(&reusable) {
        if result.is_none() {
            probe(context, prepared.job, &prepared.toolchain)?;
        }
    }

    let mut source = None;
    let mut results = Vec::new();
    for (PreparedJob { job, toolchain, cached }, reusable) in jobs.iter().zip(reusable) {
        if let Some(result) = reusable {
            ui::step("Fresh", format!("{} {}", job.id, release.tag));
            results.push(result);
            continue;
        }
        if source.is_none() && job.builds_source() {
            source = Some(timings.time("fetch", || source::fetch(context, release))?);
        }
        let build = Build { context, release, job, source: source.as_ref(), toolchain };
        let outcome = cached.fill(|out| {
            let mut result = job::run(&build, out, timings)?;
            timings.time("audit", || private::check(release, job, &context.cache, &mut result))?;
            Ok(result)
        });
        match outcome {
            Ok(result) => results.push(result),
            Err(error) if error.is_fault() => {
                return Err(sealer.report_failure(release, &results, error, folder).into());
            }
            Err(error) => return Err(error.into()),
        }
    }
    if let Some(previous) = previous {
        // Hardware tests run after sealing, so simulated runs are the most that can be required.
        previous.add_results(release, &mut results, Evidence::Simulated);
    }
    let sealed = timings.time("seal", || sealer.seal(release, &results, folder));
    let manifest = match sealed {
        Err(error) if error.is_fault() => return Err(Failure::Checks(error)),
        other => other?,
    };
    seal_record.save()?;
    Ok(manifest)
}

/// Downloads everything that the job needs.
pub fn fetch(context: &Context, release: &Release, job: &Job) -> Result<()> {
    let toolchain = prepare_toolchain(context, job)?;
    let source = if job.builds_source() { Some(source::fetch(context, release)?) } else { None };
    build::fetch(context, job, source.as_ref())?;
    TestHost::prepare(job.tests(), toolchain.sdk_info(), context)?;
    Ok(())
}

/// Compiles only the job's device code, or only its host code if `host_only` is set.
pub fn compile(context: &Context, release: &Release, job: &Job, host_only: bool) -> Result<()> {
    let toolchain = prepare_toolchain(context, job)?;
    probe(context, job, &toolchain)?;
    let source = source::fetch(context, release)?;
    let build = Build { context, release, job, source: Some(&source), toolchain: &toolchain };
    if host_only { build::host_code(&build) } else { build::device_code(&build) }
}

struct PreparedJob<'a> {
    job: &'a Job,
    toolchain: Toolchain,
    /// Stays locked until the job's assets are in the release folder.
    cached: JobCache,
}

/// Returns the jobs in the order of the plan.
fn prepare_jobs<'a>(
    context: &Context,
    release: &'a Release,
    timings: &mut Timings,
) -> Result<Vec<PreparedJob<'a>>> {
    // Every run takes the locks in the order of the IDs, so that two runs cannot deadlock.
    let mut jobs: Vec<&Job> = release.jobs.iter().collect();
    jobs.sort_by_key(|job| &job.id);
    let mut prepared = Vec::new();
    for job in jobs {
        let toolchain = timings.time("toolchain", || prepare_toolchain(context, job))?;
        let cached = JobCache::lock(context, release, job, &toolchain)?;
        prepared.push(PreparedJob { job, toolchain, cached });
    }
    prepared.sort_by_key(|each| release.jobs.iter().position(|job| job.id == each.job.id));
    Ok(prepared)
}

fn prepare_toolchain(context: &Context, job: &Job) -> Result<Toolchain> {
    let Context { policy, cache, rocm_path, .. } = context;
    let os = job.target.os;
    let sdk = match job.sdk() {
        Some(sdk) => Some(RocmSdk::prepare(sdk, os, rocm_path.as_deref(), &policy.rocm, cache)?),
        None => None,
    };
    Toolchain::prepare(os, &job.build, sdk, cache)
}

/// Checks that there is enough disk space for the job, and that its SDK works.
fn probe(context: &Context, job: &Job, toolchain: &Toolchain) -> Result<()> {
    needs::require_disk(job, context.cache.root())?;
    let Some(sdk) = &toolchain.rocm else { return Ok(()) };
    ui::step("Probing", format!("{sdk} for {}", job.target.name));
    if let Some(oldest) = &job.build.toolchain.glibc {
        toolchain.require_glibc(&job.id, oldest)?;
    }
    sdk.probe(&job.target.isas, &context.policy, context.cache.root())
}

/// The seconds that a release spent in each stage.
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
