//! Builds and packs one job, and then audits and tests the files that will be published.

use std::panic::resume_unwind;
use std::thread;
use std::time::Instant;

use camino::{Utf8Path, Utf8PathBuf};

use super::{Timings, needs};
use crate::context::Context;
use crate::formats::archive::Compressed;
use crate::formats::artifact::Claims;
use crate::formats::manifest::{
    Asset, AssetKind, AssetReport, AuditReport, Finding, GpuRun, Waived,
};
use crate::formats::plan::Job;
use crate::formats::recipe::{Gpu, Policy};
use crate::stages::build::{self, Build};
use crate::stages::bundle::{self, HostNeeds};
use crate::stages::seal::JobResult;
use crate::stages::smoke::{self, Report, TestHost, Unpacked};
use crate::stages::{audit, package};
use crate::sys::{Result, Scratch, ui};

/// Writes the job's assets into `out`. A failed audit or test is reported in the result.
pub fn run(build: &Build, out: &Utf8Path, timings: &mut Timings) -> Result<JobResult> {
    let &Build { context, release, job, toolchain, .. } = build;
    let Context { policy, cache, .. } = context;
    needs::require_disk(job, cache.root())?;
    let staging = Scratch::beside(out)?;
    let mut host =
        timings.time("smoke", || TestHost::prepare(job.tests(), toolchain.sdk_info(), context))?;
    let built = build::build(build, |source| {
        bundle::require_sources(job, source)?;
        smoke::require_sources(job.tests(), source)
    })?;
    timings.add("compile", built.compile_time);
    ui::step("Bundling", &job.id);
    let bundle = timings
        .time("bundle", || bundle::assemble(job, &built, toolchain, context, staging.path()))?;
    host.source = Some(built.source.clone());
    let checker = AssetChecker {
        job,
        needs: &bundle.host_needs,
        program_folders: job.build.program_folders(&built.source),
        policy,
    };
    let packager = package::Packager {
        release,
        id: &job.id,
        target: &job.target,
        toolchain: &job.build.toolchain,
        bundle: &bundle,
    };

    let mut compressed = Compressed::default();
    let archive =
        timings.time("archive", || packager.write_archive(&job.archive, out, &mut compressed))?;
    let path = out.join(archive.entry_point().as_str());
    let unpacked =
        timings.time("smoke", || Unpacked::new(job.tests(), &path, &host, staging.path()))?;
    let completion = job.deb.as_ref().and_then(|package| package.completion.as_ref());
    let (completion_check, script) =
        completion.map(|command| unpacked.completion(command)).transpose()?.unzip();
    let script = script.flatten();
    // A smoke test leaves most cores idle, so the Debian packages are written at the same time.
    let (checked, packages) = thread::scope(|scope| {
        let write = |package| {
            let started = Instant::now();
            let extras = package::deb::extras(
                release,
                job,
                &bundle,
                &archive,
                script.as_deref(),
                &context.recipes,
            );
            let packages = extras.and_then(|extras| {
                packager.write_packages(package, &archive, &extras, &compressed, policy, out)
            });
            (packages, started.elapsed())
        };
        let writer = job.deb.as_ref().map(|package| scope.spawn(move || write(package)));
        let checked = checker.archive(&archive, unpacked, out, timings);
        let packages =
            writer.map(|writer| writer.join().unwrap_or_else(|panic| resume_unwind(panic)));
        (checked, packages)
    });
    let (mut report, gpu_runs) = checked?;
    report.smoke.extend(completion_check);
    let mut assets = vec![archive];
    let mut reports = vec![report];
    if let Some((packages, time)) = packages {
        timings.add("deb", time);
        let packages = packages?;
        reports.extend(checker.packages(&packages, out, timings)?);
        assets.extend(packages);
    }
    let mut tools = toolchain.all_versions();
    tools.insert("crossdock".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    Ok(JobResult {
        id: job.id.clone(),
        folder: out.to_owned(),
        assets,
        reports,
        gpu_runs,
        tools,
        components: bundle.components,
    })
}

/// Audits and tests the finished assets of a job.
struct AssetChecker<'a> {
    job: &'a Job,
    needs: &'a HostNeeds,
    /// The folders with the programs of the job's inputs.
    program_folders: Vec<Utf8PathBuf>,
    policy: &'a Policy,
}

impl AssetChecker<'_> {
    fn archive(
        &self,
        asset: &Asset,
        unpacked: Unpacked,
        folder: &Utf8Path,
        timings: &mut Timings,
    ) -> Result<(AssetReport, Vec<GpuRun>)> {
        let audit = self.audit(asset, folder, timings)?;
        let Report { checks: smoke, gpu_runs, .. } = timings.time("smoke", || unpacked.test())?;
        Ok((
            AssetReport { name: asset.file.name.clone(), sha256: asset.file.sha256, audit, smoke },
            gpu_runs,
        ))
    }

    /// The packages have the same programs as the archive, so they are not run. The audit of the
    /// first package also reads its runtime package, so one report covers both.
    fn packages(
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
        let claims = self.claims(asset)?;
        let path = folder.join(asset.entry_point().as_str());
        let audit = timings.time("audit", || audit::audit(&path, &claims, self.policy))?;
        audit.warnings().for_each(ui::log);
        for Waived { finding: Finding { check, path, .. }, reason } in &audit.waived {
            ui::step("Waived", format!("{check} in {}: {reason}", ui::escape(path)));
        }
        Ok(audit)
    }

    fn claims(&self, asset: &Asset) -> Result<Claims> {
        let job = self.job;
        let package = if asset.kind == AssetKind::Deb { job.deb.as_ref() } else { None };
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
                // Without an OpenCL version, the recipe builds only for the board's CPU.
                Gpu::Board(_, board) if job.audit.opencl.is_none() => claims.add_board(board),
                gpu => claims.add_gpu(gpu),
            }
        }
        Ok(claims)
    }
}
