//! Judges the final bytes of a job's assets.

use camino::Utf8Path;

use crate::audit::{self, Claims};
use crate::error::Result;
use crate::manifest::{Asset, AssetKind, AssetReport, Severity};
use crate::plan::Job;
use crate::recipe::Policy;
use crate::smoke::{self, Surroundings};
use crate::ui;

/// A package holds the archive's programs, so only the archive is run.
pub fn qualify(
    job: &Job,
    asset: &Asset,
    folder: &Utf8Path,
    policy: &Policy,
    around: &Surroundings,
) -> Result<AssetReport> {
    let (name, path) = (&asset.file.name, folder.join(&*asset.file.name));
    ui::step("Auditing", name);
    let audit = audit::audit(&path, &claims(job, asset, policy)?, policy)?;
    for finding in audit.findings.iter().filter(|finding| finding.severity == Severity::Warning) {
        ui::log(finding);
    }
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
    let smoke =
        if asset.kind == AssetKind::Archive { smoke::run(job, &path, around)? } else { Vec::new() };
    Ok(AssetReport { name: name.clone(), sha256: asset.file.sha256, audit, smoke })
}

fn claims(job: &Job, asset: &Asset, policy: &Policy) -> Result<Claims> {
    let package = job.deb.as_ref().filter(|_| asset.kind == AssetKind::Deb);
    let mut claims = Claims {
        arch: Some(job.toolchain.arch),
        glibc: Some(job.toolchain.glibc.clone()),
        opencl: job.audit.opencl.clone(),
        host_libraries: job.bundle.host_libraries.iter().map(ToString::to_string).collect(),
        is_own: true,
        waivers: job.audit.waivers.clone(),
        package_folder: package.map(|package| package.folder.to_string()),
        ..Claims::default()
    };
    // A board is claimed by the recipe's OpenCL version; without one, the build is for its CPU.
    for board in job.boards.iter().filter(|_| job.audit.opencl.is_some()) {
        claims.add_gpu(policy.gpus.find(board)?);
    }
    Ok(claims)
}
