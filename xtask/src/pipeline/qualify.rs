//! Judges the final bytes of a job's assets.

use camino::{Utf8Path, Utf8PathBuf};

use super::Timings;
use crate::formats::artifact::Claims;
use crate::formats::manifest::{Asset, AssetKind, AssetReport, Finding, GpuRun, Waived};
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
    /// A package holds the archive's programs, so only the archive is run.
    pub fn qualify(
        &self,
        asset: &Asset,
        folder: &Utf8Path,
        timings: &mut Timings,
    ) -> Result<(AssetReport, Vec<GpuRun>)> {
        let (name, path) = (&asset.file.name, folder.join(&**asset.entry_point()));
        ui::step("Auditing", name);
        let claims = self.claims(asset)?;
        let audit = timings.time("audit", || audit::audit(&path, &claims, self.policy))?;
        audit.warnings().for_each(ui::log);
        for waived in &audit.waived {
            let Waived { finding: Finding { check, path, .. }, reason } = waived;
            ui::step("Waived", format!("{check} in {}: {reason}", ui::escape(path)));
        }
        let Report { checks: smoke, gpu_runs } = if asset.kind == AssetKind::Archive {
            timings.time("smoke", || {
                Unpacked::new(self.job.tests(), &path, self.host, self.scratch)?.test()
            })?
        } else {
            Report::default()
        };
        Ok((AssetReport { name: name.clone(), sha256: asset.file.sha256, audit, smoke }, gpu_runs))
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
