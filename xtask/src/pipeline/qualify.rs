//! Judges the final bytes of a job's assets.

use camino::{Utf8Path, Utf8PathBuf};

use super::Timings;
use crate::formats::artifact::Claims;
use crate::formats::manifest::{
    Asset, AssetKind, AssetReport, AuditReport, Finding, GpuRun, Waived,
};
use crate::formats::plan::Job;
use crate::formats::recipe::{Gpu, Policy};
use crate::stages::audit;
use crate::stages::bundle::HostNeeds;
use crate::stages::smoke::{Report, TestHost, Unpacked};
use crate::sys::{Result, ui};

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
