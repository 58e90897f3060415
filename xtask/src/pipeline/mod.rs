//! From a planned release to a sealed folder.

mod finished;
pub mod needs;
mod qualify;
mod timings;
mod untouched;

use camino::Utf8Path;

use self::finished::Slot;
pub use self::timings::Timings;
use self::untouched::Untouched;
use crate::cache::Cache;
use crate::diff::Previous;
use crate::error::Result;
use crate::files::Scratch;
use crate::manifest::{AssetKind, Manifest};
use crate::openpgp::Key;
use crate::plan::{Job, Plan, Release};
use crate::recipe::{Folder, Policy};
use crate::release::{self, JobResult};
use crate::smoke::Surroundings;
use crate::source::{self, Source};
use crate::toolchain::Toolchain;
use crate::{build, bundle, package, smoke, ui};

pub struct Pipeline<'a> {
    pub recipes: &'a Folder,
    pub policy: &'a Policy,
    pub cache: &'a Cache,
    pub key: Option<&'a Key>,
    pub rocm_path: Option<&'a Utf8Path>,
    /// Where compiled device code is kept, if not in the cache.
    pub device_code: Option<&'a Utf8Path>,
}

impl Pipeline<'_> {
    /// Refuses what can be known to fail, before the first of these releases is built. Each is
    /// examined again in its turn, so the first needs no more here.
    pub fn preflight(&self, plan: &Plan) -> Result<()> {
        plan.jobs().try_for_each(|(_, job)| smoke::require_a_runnable_cpu(job))?;
        needs::require_disk_for_sdks(plan, self.cache.root())?;
        for release in plan.releases.iter().skip(1) {
            for job in &release.jobs {
                let toolchain = self.toolchain(job)?;
                let slot = Slot::lock(self.cache, release, job, &toolchain, self.policy)?;
                if !slot.has_result() {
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
        // All that can fail in seconds does so before the first long build. The slots stay locked
        // until their assets are in the folder.
        let prepared = self.prepare(release, timings)?;
        let keys = Vec::from_iter(prepared.iter().map(|(_, _, slot)| &slot.key));
        let untouched = Untouched::lock(
            self.cache,
            folder,
            &(release, keys, previous, self.key.map(Key::fingerprint)),
        )?;
        if let Some(manifest) = untouched.manifest() {
            ui::step("Fresh", format!("{} {}", release.recipe, release.tag));
            return release::summarise(release, &manifest, folder, self.key).map(|()| manifest);
        }

        let earlier = Vec::from_iter(prepared.iter().map(|(_, _, slot)| slot.earlier_result()));
        for ((job, toolchain, _), _) in
            prepared.iter().zip(&earlier).filter(|(_, result)| result.is_none())
        {
            self.probe(job, toolchain)?;
        }
        let (mut source, mut results) = (None, Vec::new());
        for ((job, toolchain, slot), earlier) in prepared.iter().zip(earlier) {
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
            match slot.fill(|out| self.job(&inputs, out, timings)) {
                Ok(result) => results.push(result),
                Err(error) if error.is_fault() => {
                    return Err(release::report_failure(release, &results, error, folder));
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(previous) = previous {
            previous.judge(release, &mut results);
        }
        let manifest =
            timings.time("seal", || release::seal(release, &results, folder, self.key))?;
        untouched.remember()?;
        Ok(manifest)
    }

    /// Every run locks in the order of the IDs, so two never wait for each other.
    fn prepare<'r>(
        &self,
        release: &'r Release,
        timings: &mut Timings,
    ) -> Result<Vec<(&'r Job, Toolchain, Slot)>> {
        let mut jobs = Vec::from_iter(&release.jobs);
        jobs.sort_by_key(|job| &job.id);
        let mut prepared = Vec::new();
        for job in jobs {
            let toolchain = timings.time("toolchain", || self.toolchain(job))?;
            let slot = Slot::lock(self.cache, release, job, &toolchain, self.policy)?;
            prepared.push((job, toolchain, slot));
        }
        prepared.sort_by_key(|(job, ..)| release.jobs.iter().position(|each| each.id == job.id));
        Ok(prepared)
    }

    pub fn compile_device_code(&self, release: &Release, job: &Job) -> Result<()> {
        let toolchain = self.toolchain(job)?;
        self.probe(job, &toolchain)?;
        let source = source::fetch(release, self.recipes, self.cache)?;
        build::device_code(&self.inputs(release, job, Some(&source), &toolchain))
    }

    fn job(
        &self,
        inputs: &build::Inputs,
        out: &Utf8Path,
        timings: &mut Timings,
    ) -> Result<JobResult> {
        let &build::Inputs { release, job, toolchain, .. } = inputs;
        needs::require_disk(job, self.cache.root())?;
        let staging = Scratch::beside(out)?;
        let mut around = timings.time("smoke", || {
            Surroundings::prepare(job, toolchain.sdk.as_ref(), self.policy, self.cache)
        })?;
        let built = build::build(inputs)?;
        timings.add("compile", built.compile_time);
        let bundle = timings.time("bundle", || {
            bundle::assemble(job, &built, toolchain, self.policy, staging.path())
        })?;
        around.source = Some(built.source.clone());
        let judge = qualify::Judge {
            job,
            needs: &bundle.host_needs,
            policy: self.policy,
            around: &around,
            scratch: staging.path(),
        };
        let (mut assets, mut reports, mut gpu_runs) = (Vec::new(), Vec::new(), Vec::new());
        for planned in job.assets() {
            let stage = if planned.kind == AssetKind::Deb { "deb" } else { "archive" };
            let asset = timings.time(stage, || {
                package::write(release, job, planned, &assets, &bundle, self.policy, out)
            })?;
            let (report, runs) = judge.qualify(&asset, out, timings)?;
            reports.push(report);
            gpu_runs.extend(runs);
            assets.push(asset);
        }
        let mut tools = toolchain.all_versions();
        tools.insert("crossdock".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        let components = bundle.components;
        Ok(JobResult {
            id: job.id.clone(),
            folder: out.to_owned(),
            assets,
            reports,
            gpu_runs,
            tools,
            components,
        })
    }

    fn toolchain(&self, job: &Job) -> Result<Toolchain> {
        Toolchain::prepare(job, self.rocm_path, self.policy, self.cache)
    }

    fn probe(&self, job: &Job, toolchain: &Toolchain) -> Result<()> {
        needs::require_disk(job, self.cache.root())?;
        let Some((sdk, rocm)) = toolchain.sdk.as_ref().zip(job.toolchain.rocm.as_ref()) else {
            return Ok(());
        };
        ui::step(
            "Probing",
            format!("ROCm {} (LLVM {}) for {}", sdk.version, sdk.llvm_major, job.target),
        );
        toolchain.require_glibc(job)?;
        sdk.probe(rocm, &job.isas, self.policy, self.cache.root())
    }

    fn inputs<'a>(
        &'a self,
        release: &'a Release,
        job: &'a Job,
        source: Option<&'a Source>,
        toolchain: &'a Toolchain,
    ) -> build::Inputs<'a> {
        let Self { recipes, cache, device_code, .. } = *self;
        let parallel = rayon::current_num_threads();
        build::Inputs { release, job, source, recipes, toolchain, cache, device_code, parallel }
    }
}
