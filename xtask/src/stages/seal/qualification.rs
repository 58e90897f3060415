//! Gathers what a release's jobs found into its qualification.

use std::collections::BTreeSet;

use camino::Utf8Path;

use super::JobResult;
use crate::formats::manifest::{
    self, Asset, AssetKind, AssetReport, Evidence, GpuRun, Manifest, Qualification, Status,
};
use crate::formats::plan::Release;
use crate::formats::types::GpuKind;

const NO_WINDOWS: &str = "The Windows programs ran under Wine, and not on Windows itself.";

/// Builds the qualification. `folder` may hold an earlier seal, whose hardware runs still count.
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
    let mut not_tested: Vec<String> = stubbed.into_iter().chain(stand_ins).collect();
    if release.jobs.iter().any(|job| job.target.os != job.host()) {
        not_tested.push(NO_WINDOWS.to_owned());
    }
    let mut gpu_runs: Vec<_> = jobs.iter().flat_map(|job| job.gpu_runs.clone()).collect();
    gpu_runs.extend(recorded_gpu_runs(folder, &reports));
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
        not_tested,
        known_defects: release.known_defects.clone(),
        assets: reports,
        plan: None,
    };
    add_gpu_runs(&mut qualification, &manifest.assets, gpu_runs);
    if qualification.all_failures().next().is_some() {
        qualification.status = Status::Failed;
        qualification.plan = Some(manifest.plan.clone());
    }
    qualification
}

/// The start of every GPU sentence in `not_tested`. A stored qualification's GPU sentences are
/// found by it when they are rewritten, so it must not change.
const NO_GPU: &str = "No GPU was tested";

/// Adds GPU runs, and recomputes the fields that depend on them. A new run replaces an older one
/// with the same asset, target, evidence and device.
pub fn add_gpu_runs(qualification: &mut Qualification, assets: &[Asset], runs: Vec<GpuRun>) {
    let all = &mut qualification.gpu_runs;
    let identity =
        |run: &GpuRun| (run.asset.clone(), run.target.clone(), run.evidence, run.device.clone());
    all.splice(..0, runs);
    all.sort_by_key(identity);
    all.dedup_by_key(|run| identity(run));
    qualification.gpu_tested = all.iter().any(|run| run.evidence == Evidence::Hardware);
    let strongest = strongest(assets, all);
    qualification.gpu_tested_targets.clear();
    for (target, evidence) in &strongest {
        let is_tested = qualification.gpu_tested_targets.entry(target.to_string()).or_insert(true);
        *is_tested &= *evidence == Some(Evidence::Hardware);
    }
    qualification.not_tested.retain(|sentence| !sentence.starts_with(NO_GPU));
    qualification.not_tested.splice(..0, untested(&strongest));
}

/// The hardware runs that the release in `folder` records for assets with the same digests. Only
/// someone who has the GPU could repeat them, so a new seal keeps them.
pub fn recorded_gpu_runs(folder: &Utf8Path, reports: &[AssetReport]) -> Vec<GpuRun> {
    let Ok(Qualification { mut gpu_runs, assets, .. }) = Qualification::read(folder) else {
        return Vec::new();
    };
    gpu_runs.retain(|run| {
        let digest = |reports: &[AssetReport]| {
            reports.iter().find(|report| report.name == run.asset).map(|report| report.sha256)
        };
        run.evidence == Evidence::Hardware
            && digest(reports).is_some_and(|own| digest(&assets) == Some(own))
    });
    gpu_runs
}

/// The strongest evidence that each archive has for each of its targets.
fn strongest<'a>(assets: &'a [Asset], runs: &[GpuRun]) -> Vec<(&'a str, Option<Evidence>)> {
    let mut strongest = Vec::new();
    for asset in assets.iter().filter(|asset| asset.kind == AssetKind::Archive) {
        let own = || runs.iter().filter(|run| run.asset == asset.file.name);
        let mut targets: Vec<&str> = asset.gpus().collect();
        if targets.is_empty() {
            targets.push(asset.target.as_str());
        }
        for target in targets {
            // A Vulkan build has one target, and its runs are named after the driver's API.
            let counts =
                |run: &&GpuRun| asset.gpu_kind() == GpuKind::Vulkan || run.target == target;
            let evidence = own().filter(counts).map(|run| run.evidence).max();
            strongest.push((target, evidence));
        }
    }
    strongest.sort();
    strongest.dedup();
    strongest
}

fn untested(strongest: &[(&str, Option<Evidence>)]) -> Vec<String> {
    let limits = [
        (None, "every program ran on a CPU, so no GPU driver or kernel has run."),
        (
            Some(Evidence::Loaded),
            "the kernels were loaded on a simulated GPU that computes nothing, so their results have not been checked.",
        ),
        (
            Some(Evidence::Simulated),
            "the kernels ran in a simulator, which cannot show the vendor's compiler and driver, the device's true limits, races or speed.",
        ),
    ];
    let sentence = |(level, limit): (Option<Evidence>, &str)| {
        let targets: Vec<_> =
            strongest.iter().filter(|each| each.1 == level).map(|each| each.0).collect();
        match targets.len() {
            0 => None,
            count if count == strongest.len() => Some(format!("{NO_GPU}: {limit}")),
            _ => Some(format!("{NO_GPU} for {}: {limit}", targets.join(", "))),
        }
    };
    limits.into_iter().filter_map(sentence).collect()
}
