//! Holds a release to the one before it: nothing that users had may vanish unnoticed.

use std::collections::BTreeSet;

use serde::Serialize;

use super::earlier;
use crate::formats::manifest::{Asset, CheckResult, Finding, Severity, Status, Waived};
use crate::formats::plan::Release;
use crate::formats::types::{Name, Place, Version};
use crate::stages::seal::JobResult;
use crate::sys::{Result, fault};

const CHECK: &str = "previous";
/// What `--waive` calls a risen floor.
const FLOOR: &str = "glibc";

/// Only its manifest and its qualification are read, so its assets need not be at hand.
#[derive(Serialize)]
pub struct Previous {
    assets: Vec<Earlier>,
    waivers: Vec<String>,
}

#[derive(Serialize)]
struct Earlier {
    asset: Asset,
    programs: BTreeSet<Name>,
    glibc_floor: Option<Version>,
}

impl Previous {
    /// `None` for the first release in a store.
    pub fn read(place: &Place, release: &Release, waivers: &[String]) -> Result<Option<Self>> {
        let mut assets = Vec::new();
        for (manifest, qualification) in earlier::find(place, release)? {
            let plan = Release::of(&manifest)?;
            // A package stands for that of its runtime too.
            let runtimes = BTreeSet::from_iter(
                manifest.assets.iter().filter_map(|asset| asset.runtime.clone()),
            );
            for asset in
                manifest.assets.into_iter().filter(|asset| !runtimes.contains(&asset.file.name))
            {
                let jobs = plan.jobs.iter().filter(|job| job.id == asset.job);
                let report =
                    qualification.assets.iter().find(|report| report.name == asset.file.name);
                assets.push(Earlier {
                    programs: jobs.flat_map(|job| job.bundle.programs.clone()).collect(),
                    glibc_floor: report.and_then(|report| report.audit.glibc_floor.clone()),
                    asset,
                });
            }
        }
        Ok((!assets.is_empty()).then(|| Self { assets, waivers: waivers.to_vec() }))
    }

    /// What vanishes is known from the plan, before anything is built.
    pub fn check_plan(&self, release: &Release) -> Result<()> {
        let losses = self.losses(release).into_iter().filter(|loss| !self.is_waived(loss));
        let losses = String::from_iter(losses.map(|loss| format!("\n{loss}")));
        if losses.is_empty() {
            return Ok(());
        }
        let Release { recipe, tag, .. } = release;
        Err(fault!("{recipe} {tag} would lose what the previous release has{losses}"))
    }

    /// Adds the verdict to each asset's report. A waived loss goes into the first.
    pub fn judge(&self, release: &Release, results: &mut [JobResult]) {
        let mut losses = self.losses(release);
        for result in results {
            for (asset, report) in result.assets.iter().zip(&mut result.reports) {
                let earlier = self
                    .assets
                    .iter()
                    .find(|each| (&each.asset.job, each.asset.kind) == (&asset.job, asset.kind));
                let mut findings = std::mem::take(&mut losses);
                if let Some((old, new)) = earlier
                    .and_then(|earlier| earlier.glibc_floor.as_ref())
                    .zip(report.audit.glibc_floor.as_ref())
                    && new > old
                {
                    let message = format!("the glibc floor rose from {old} to {new}");
                    findings.push(loss(&asset.file.name, FLOOR, message));
                }
                let (waived, errors): (Vec<_>, Vec<_>) =
                    findings.into_iter().partition(|each| self.is_waived(each));
                let (status, detail) = match (earlier, errors.is_empty()) {
                    (_, false) => (Status::Failed, None),
                    (Some(_), _) => (Status::Passed, None),
                    (None, _) => {
                        (Status::NotRun, Some("the previous release has no such asset".to_owned()))
                    }
                };
                report.audit.checks.push(CheckResult { check: CHECK.to_owned(), status, detail });
                report.audit.findings.extend(errors);
                let accepted = |finding| Waived {
                    finding,
                    reason: "It was accepted with --waive.".to_owned(),
                };
                report.audit.waived.extend(waived.into_iter().map(accepted));
            }
        }
    }

    fn losses(&self, release: &Release) -> Vec<Finding> {
        let mut losses = Vec::new();
        for Earlier { asset, programs, .. } in &self.assets {
            let (name, is_same) =
                (&asset.file.name, |other: &crate::formats::plan::PlannedAsset| {
                    (&other.job, other.kind) == (&asset.job, asset.kind)
                });
            let job = release.jobs.iter().find(|job| job.assets().any(|other| is_same(&other)));
            // Another job of the matrix makes it, or another target's release.
            let is_elsewhere = release.missing.iter().any(is_same)
                || release.siblings.iter().any(|tag| tag.ends_with(&format!("-{}", asset.target)));
            let Some(job) = job else {
                losses.extend(
                    (!is_elsewhere)
                        .then(|| loss(name, name, "this asset has no successor".to_owned())),
                );
                continue;
            };
            let serves = |gpu: &&str| job.target.gpus().any(|served| served == *gpu);
            let lost = asset.gpus().filter(|gpu| !serves(gpu));
            losses.extend(lost.map(|gpu| loss(name, gpu, format!("{gpu} is no longer served"))));
            let gone = programs.iter().filter(|program| !job.bundle.programs.contains(program));
            losses.extend(
                gone.map(|program| loss(name, program, format!("the program {program} is gone"))),
            );
        }
        losses
    }

    fn is_waived(&self, loss: &Finding) -> bool {
        loss.concerns.iter().all(|(_, subject)| {
            self.waivers.iter().any(|waiver| waiver.eq_ignore_ascii_case(subject))
        })
    }
}

fn loss(asset: &str, subject: &str, message: String) -> Finding {
    Finding {
        check: CHECK.to_owned(),
        severity: Severity::Error,
        path: asset.to_owned(),
        message,
        remedy: format!("undo that, or accept it with `--waive {subject}`"),
        concerns: vec![(asset.to_owned(), subject.to_owned())],
    }
}
