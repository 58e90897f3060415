//! Builds, packs and judges one job.

use std::panic::resume_unwind;
use std::thread;
use std::time::Instant;

use camino::Utf8Path;

use super::{Pipeline, Timings, needs, qualify};
use crate::formats::plan::Job;
use crate::stages::seal::JobResult;
use crate::stages::smoke::{self, TestHost};
use crate::stages::{build, bundle, package};
use crate::sys::{Result, Scratch, ui};

impl Pipeline<'_> {
    pub(super) fn job(
        &self,
        job: &Job,
        inputs: &build::Inputs,
        out: &Utf8Path,
        timings: &mut Timings,
    ) -> Result<JobResult> {
        let (&build::Inputs { release, toolchain, .. }, policy) = (inputs, self.policy);
        needs::require_disk(job, self.cache.root())?;
        let staging = Scratch::beside(out)?;
        let mut host = timings.time("smoke", || {
            TestHost::prepare(job.tests(), toolchain.sdk_info(), policy, self.cache)
        })?;
        let built = build::build(inputs, &job.bundle_with_tests(), |source| {
            bundle::require_licenses(&job.bundle, &job.build, source)?;
            smoke::require_sources(job.tests(), source)
        })?;
        timings.add("compile", built.compile_time);
        ui::step("Bundling", &job.id);
        let bundle = timings
            .time("bundle", || bundle::assemble(job, &built, toolchain, policy, staging.path()))?;
        host.source = Some(built.source.clone());
        let qualifier = qualify::Qualifier {
            job,
            needs: &bundle.host_needs,
            program_folders: job.build.program_folders(&built.source),
            policy,
            host: &host,
            scratch: staging.path(),
        };
        let packager = package::Packager {
            release,
            id: &job.id,
            target: &job.target,
            toolchain: &job.build.toolchain,
            bundle: &bundle,
        };

        let archive = timings.time("archive", || packager.write_archive(&job.archive, out))?;
        // A smoke test leaves most cores idle, so the packages are written meanwhile.
        let (tested, packages) = thread::scope(|scope| {
            let write = |package| {
                let started = Instant::now();
                (packager.write_packages(package, &archive, policy, out), started.elapsed())
            };
            let writing = job.deb.as_ref().map(|package| scope.spawn(move || write(package)));
            let tested = qualifier.archive(&archive, out, timings);
            (
                tested,
                writing.map(|thread| thread.join().unwrap_or_else(|cause| resume_unwind(cause))),
            )
        });
        let (report, gpu_runs) = tested?;
        let (mut assets, mut reports) = (vec![archive], vec![report]);
        if let Some((packages, time)) = packages {
            timings.add("deb", time);
            let packages = packages?;
            reports.extend(qualifier.packages(&packages, out, timings)?);
            assets.extend(packages);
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
}
