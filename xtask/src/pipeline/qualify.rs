//! Judges the final bytes of a job's assets.

use camino::Utf8Path;

use super::Timings;
use crate::audit::{self, Claims};
use crate::bundle::HostNeeds;
use crate::error::Result;
use crate::manifest::{Asset, AssetKind, AssetReport, GpuRun, Severity};
use crate::plan::Job;
use crate::recipe::Policy;
use crate::smoke::{Report, Surroundings, Unpacked};
use crate::ui;

pub struct Judge<'a> {
    pub job: &'a Job,
    pub needs: &'a HostNeeds,
    pub policy: &'a Policy,
    pub around: &'a Surroundings,
    pub scratch: &'a Utf8Path,
}

impl Judge<'_> {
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
        audit
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Warning)
            .for_each(ui::log);
        for waived in &audit.waived {
            ui::step(
                "Waived",
                format!(
                    "{} in {}: {}",
                    waived.finding.check,
                    ui::escape(&waived.finding.path),
                    waived.reason
                ),
            );
        }
        let Report { checks: smoke, gpu_runs } = if asset.kind == AssetKind::Archive {
            timings.time("smoke", || {
                Unpacked::new(self.job, &path, self.around, self.scratch)?.test()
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
            arch: Some(job.toolchain.arch),
            isas: job.isas.iter().cloned().collect(),
            os: Some(job.os),
            glibc: job.toolchain.glibc.clone(),
            opencl: job.audit.opencl.clone(),
            host_libraries: job.bundle.host_libraries.iter().map(ToString::to_string).collect(),
            sdk_libraries: self.needs.from_sdk.clone(),
            library_path: self.needs.library_path.clone(),
            is_own: true,
            waivers: job.audit.waivers.clone(),
            package_folder: package.map(|package| package.folder.to_string()),
            ..Claims::default()
        };
        // A board's GPU is claimed by the recipe's OpenCL version; without one, the build is for its CPU.
        for board in job.boards.iter().filter(|_| job.audit.opencl.is_some()) {
            claims.add_gpu(self.policy.gpus.find(board)?);
        }
        Ok(claims)
    }
}
