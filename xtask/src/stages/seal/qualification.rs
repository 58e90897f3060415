//! Gathers what a release's jobs found into its qualification.

use std::collections::BTreeSet;

use camino::Utf8Path;
use itertools::chain;

use super::{JobResult, evidence};
use crate::formats::manifest::{self, AssetReport, Manifest, Qualification, Status};
use crate::formats::plan::Release;

const NO_WINDOWS: &str = "The Windows programs ran under Wine, and not on Windows itself.";

/// `folder` may hold an earlier seal, whose runs on hardware still count.
pub fn of(
    release: &Release,
    jobs: &[JobResult],
    manifest: &Manifest,
    job_failure: Option<&str>,
    folder: &Utf8Path,
) -> Qualification {
    let reports: Vec<AssetReport> = jobs.iter().flat_map(|job| job.reports.clone()).collect();
    let untested = manifest.archives().map(|asset| &asset.file.name).filter(|name| {
        !reports.iter().any(|report| report.name == **name && report.has_run_a_program())
    });
    let untested = untested.map(|name| format!("{name}: none of its programs was run"));
    let failures = job_failure.map(str::to_owned).into_iter().chain(untested).collect();
    let stubs = release.jobs.iter().flat_map(|job| &job.smoke.stubs);
    let stubbed: BTreeSet<String> =
        stubs.map(|stub| format!("{} was a stub that reports no device.", stub.library)).collect();
    let stand_ins = jobs.iter().flat_map(|job| &job.components).filter(|each| each.stand_in);
    let stand_ins =
        stand_ins.map(|each| format!("{} is a stand-in, so this cannot be published.", each.name));
    let under_wine = release.jobs.iter().any(|job| job.target.os != job.host());
    let mut gpu_runs = Vec::from_iter(jobs.iter().flat_map(|job| job.gpu_runs.clone()));
    gpu_runs.extend(evidence::recorded(folder, &reports));
    let mut qualification = Qualification {
        schema: manifest::SCHEMA,
        recipe: release.recipe.clone(),
        tag: release.tag.clone(),
        status: Status::Passed,
        failures,
        gpu_tested: false,
        gpu_tested_targets: Default::default(),
        test_archives: Vec::new(),
        gpu_runs: Vec::new(),
        not_tested: chain!(stubbed, stand_ins, under_wine.then(|| NO_WINDOWS.to_owned())).collect(),
        known_defects: release.known_defects.clone(),
        assets: reports,
        plan: None,
    };
    evidence::add(&mut qualification, &manifest.assets, gpu_runs);
    if qualification.all_failures().next().is_some() {
        qualification.status = Status::Failed;
        qualification.plan = Some(manifest.plan.clone());
    }
    qualification
}
