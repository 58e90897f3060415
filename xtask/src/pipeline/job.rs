//! Builds, packs and judges one job.

use std::panic::resume_unwind;
use std::thread;
use std::time::Instant;

use camino::{Utf8Path, Utf8PathBuf};

use super::{Pipeline, Timings, needs};
use crate::formats::artifact::Claims;
use crate::formats::manifest::{
    Asset, AssetKind, AssetReport, AuditReport, Finding, GpuRun, Waived,
};
use crate::formats::plan::Job;
use crate::formats::recipe::{Gpu, Policy};
use crate::stages::bundle::{self, HostNeeds};
use crate::stages::seal::JobResult;
use crate::stages::smoke::{self, Report, TestHost, Unpacked};
use crate::stages::{audit, build, package};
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
        let qualifier = Qualifier {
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

// Judges the final bytes of a job's assets.

pub struct Qualifier<'a> {
    pub job: &'a Job,
    pub needs: &'a HostNeeds,
    /// Where the job's inputs have programs.
    pub program_folders: Vec<Utf8PathBuf>,
    pub policy: &'a Policy,
    pub host: &'a TestHost,
    pub scratch: &'a Utf8Path,
}

impl Qualifier<'_> {
    pub fn archive(
        &self,
        asset: &Asset,
        folder: &Utf8Path,
        timings: &mut Timings,
    ) -> Result<(AssetReport, Vec<GpuRun>)> {
        let audit = self.audit(asset, folder, timings)?;
        let path = folder.join(&**asset.entry_point());
        let Report { checks: smoke, gpu_runs } = timings.time("smoke", || {
            Unpacked::new(self.job.tests(), &path, self.host, self.scratch)?.test()
        })?;
        Ok((
            AssetReport { name: asset.file.name.clone(), sha256: asset.file.sha256, audit, smoke },
            gpu_runs,
        ))
    }

    /// They hold the archive's programs, and so are not run. The audit of the first reads its
    /// runtime's package too, and so stands for both.
    pub fn packages(
        &self,
        assets: &[Asset],
        folder: &Utf8Path,
        timings: &mut Timings,
    ) -> Result<Vec<AssetReport>> {
        let audit = self.audit(&assets[0], folder, timings)?;
        let report = |Asset { file, .. }: &Asset| AssetReport {
            name: file.name.clone(),
            sha256: file.sha256,
            audit: audit.clone(),
            smoke: Vec::new(),
        };
        Ok(assets.iter().map(report).collect())
    }

    fn audit(
        &self,
        asset: &Asset,
        folder: &Utf8Path,
        timings: &mut Timings,
    ) -> Result<AuditReport> {
        ui::step("Auditing", &asset.file.name);
        let (claims, path) = (self.claims(asset)?, folder.join(&**asset.entry_point()));
        let audit = timings.time("audit", || audit::audit(&path, &claims, self.policy))?;
        audit.warnings().for_each(ui::log);
        for Waived { finding: Finding { check, path, .. }, reason } in &audit.waived {
            ui::step("Waived", format!("{check} in {}: {reason}", ui::escape(path)));
        }
        Ok(audit)
    }

    fn claims(&self, asset: &Asset) -> Result<Claims> {
        let job = self.job;
        let package = job.deb.as_ref().filter(|_| asset.kind == AssetKind::Deb);
        let mut claims = Claims {
            arch: Some(job.build.toolchain.arch),
            isas: job.target.isas.iter().cloned().collect(),
            os: Some(job.target.os),
            glibc: job.build.toolchain.glibc.clone(),
            opencl: job.audit.opencl.clone(),
            apis: job.audit.apis.clone(),
            program_folders: if package.is_some() {
                Vec::new()
            } else {
                self.program_folders.clone()
            },
            cpu: job.audit.cpu.clone(),
            host_libraries: job.bundle.host_libraries.iter().map(ToString::to_string).collect(),
            sdk_libraries: self.needs.from_sdk.clone(),
            library_path: self.needs.library_path.clone(),
            is_own: true,
            waivers: job.audit.waivers.clone(),
            package_folder: package.map(|package| package.folder.to_string()),
            ..Claims::default()
        };
        for name in &job.target.boards {
            match self.policy.gpus.find(name)? {
                // A board's GPU is claimed by the recipe's OpenCL version; without one, the build is
                // for its CPU.
                Gpu::Board(_, board) if job.audit.opencl.is_none() => claims.add_board(board),
                gpu => claims.add_gpu(gpu),
            }
        }
        Ok(claims)
    }
}
