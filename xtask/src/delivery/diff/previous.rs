//! Finds the previous release, and checks a new release against it, so that nothing that users had
//! disappears unnoticed. A recipe with a tag for each target has several previous releases.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use serde::Serialize;

use super::costs::CostDiff;
use crate::delivery::store::{self, RemoteRelease, Sealed, State, Store};
use crate::formats::manifest::{
    Asset, AssetKind, CheckResult, Evidence, Finding, GpuRun, Manifest, Qualification, Severity,
    Status, Waived,
};
use crate::formats::plan::{PlannedAsset, Release};
use crate::formats::recipe::PackageName;
use crate::formats::types::{CpuLevel, FolderOrStore, Name, Version};
use crate::stages::seal::{self, JobResult};
use crate::sys::retry::retrying;
use crate::sys::{Error, Result, fault, ui};

const CHECK: &str = "previous";
/// The `--waive` subject for a higher glibc floor.
const FLOOR: &str = "glibc";

/// The previous release. Only its manifest and qualification are read, so its assets need not be
/// downloaded.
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
    cpu: CpuLevel,
    package: Option<PackageName>,
    /// For each target, the kinds of run that its GPU code has passed.
    evidence: BTreeMap<String, BTreeSet<Evidence>>,
    gpu_runs: Vec<GpuRun>,
}

impl Previous {
    /// The result has no assets if the store has no earlier release.
    pub fn read(place: &FolderOrStore, release: &Release, waivers: &[String]) -> Result<Self> {
        let mut assets = Vec::new();
        for (manifest, qualification) in find_earlier(place, release)? {
            let plan = Release::of(&manifest)?;
            // A runtime package is covered by the package that depends on it.
            let runtimes: BTreeSet<_> =
                manifest.assets.iter().filter_map(|asset| asset.runtime.clone()).collect();
            for asset in manifest.assets.iter().filter(|asset| !runtimes.contains(&asset.file.name))
            {
                let job = plan.jobs.iter().find(|job| job.id == asset.job);
                let report =
                    qualification.assets.iter().find(|report| report.name == asset.file.name);
                let package = match job {
                    Some(job) if asset.kind == AssetKind::Deb => job.deb.as_ref(),
                    _ => None,
                };
                let runs = qualification.gpu_runs.iter();
                assets.push(Earlier {
                    programs: job.iter().flat_map(|job| job.bundle.programs.clone()).collect(),
                    glibc_floor: report.and_then(|report| report.audit.glibc_floor.clone()),
                    cpu: manifest.cpu_level(asset),
                    package: package.map(|package| package.name.clone()),
                    evidence: evidence_of(asset, &qualification.gpu_runs),
                    gpu_runs: runs.filter(|run| run.asset == asset.file.name).cloned().collect(),
                    asset: asset.clone(),
                });
            }
        }
        Ok(Self { assets, waivers: waivers.to_vec() })
    }

    /// Checks for the losses that the plan already shows, before anything is built.
    pub fn check_plan(&self, release: &Release) -> Result<()> {
        let losses = self.losses(release).into_iter().filter(|loss| !self.is_waived(loss));
        let losses: String = losses.map(|loss| format!("\n{loss}")).collect();
        if losses.is_empty() {
            return Ok(());
        }
        let Release { recipe, tag, .. } = release;
        Err(fault!("{recipe} {tag} would lose what the previous release has{losses}"))
    }

    /// Adds the result of the `previous` check to each asset's report. Losses in the plan go into
    /// the first report. Evidence stronger than `attainable` is not required yet.
    pub fn add_results(&self, release: &Release, results: &mut [JobResult], attainable: Evidence) {
        let mut losses = self.losses(release);
        for result in results {
            for (asset, report) in result.assets.iter().zip(&mut result.reports) {
                let earlier = self
                    .assets
                    .iter()
                    .find(|each| each.asset.job == asset.job && each.asset.kind == asset.kind);
                let mut findings = std::mem::take(&mut losses);
                if let Some((old, new)) = earlier
                    .and_then(|earlier| earlier.glibc_floor.as_ref())
                    .zip(report.audit.glibc_floor.as_ref())
                    && new > old
                {
                    let message = format!("the glibc floor rose from {old} to {new}");
                    findings.push(loss(&asset.file.name, FLOOR, message));
                }
                if let Some(earlier) = earlier {
                    findings.extend(earlier.lost_evidence(asset, &result.gpu_runs, attainable));
                    findings.extend(earlier.compare_costs(asset, &mut result.gpu_runs));
                }
                let (waived, findings): (Vec<_>, Vec<_>) =
                    findings.into_iter().partition(|each| self.is_waived(each));
                let has_errors = findings.iter().any(|each| each.severity == Severity::Error);
                let (status, detail) = if has_errors {
                    (Status::Failed, None)
                } else if earlier.is_some() {
                    (Status::Passed, None)
                } else if self.assets.is_empty() {
                    (Status::NotRun, Some("the store has no earlier release".to_owned()))
                } else {
                    (Status::NotRun, Some("the previous release has no such asset".to_owned()))
                };
                report.audit.checks.retain(|earlier| earlier.check != CHECK);
                report.audit.checks.push(CheckResult { check: CHECK.to_owned(), status, detail });
                // `merge --previous` repeats the check of a job that has had it.
                report.audit.findings.retain(|earlier| earlier.check != CHECK);
                report.audit.findings.extend(findings);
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
        for Earlier { asset, programs, cpu, package, .. } in &self.assets {
            let name = &asset.file.name;
            let is_same = |other: &PlannedAsset| other.job == asset.job && other.kind == asset.kind;
            let job = release.jobs.iter().find(|job| job.assets().any(|other| is_same(&other)));
            // The asset may come from another job of the matrix, or from another target's release.
            let is_elsewhere = release.missing.iter().any(is_same)
                || release.siblings.iter().any(|tag| tag.ends_with(&format!("-{}", asset.target)));
            let Some(job) = job else {
                if !is_elsewhere {
                    losses.push(loss(name, name, "the new release has no such asset".to_owned()));
                }
                continue;
            };
            if let Some(old) = package
                && job.deb.as_ref().is_some_and(|new| new.name != *old)
            {
                losses.push(loss(name, old, format!("the package {old} is gone")));
            }
            if let Some(new) = &job.audit.cpu
                && new.features().any(|feature| !cpu.has(feature))
            {
                losses.push(loss(
                    name,
                    "cpu",
                    format!("the minimum CPU level rose from {cpu} to {new}"),
                ));
            }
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

impl Earlier {
    /// Notes the changes in the asset's `runs`, and returns the regressions among them.
    fn compare_costs(&self, new: &Asset, runs: &mut [GpuRun]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for run in runs.iter_mut().filter(|run| run.asset == new.file.name) {
            let diff = CostDiff::between(&self.gpu_runs, run);
            run.changes = diff.iter().flat_map(CostDiff::lines).collect();
            for (severity, message) in diff.iter().flat_map(CostDiff::regressions) {
                findings
                    .push(Finding { severity, ..loss(&new.file.name, "instructions", message) });
            }
        }
        findings
    }

    /// Skips a target that the new asset has dropped, since `losses` already reports that.
    fn lost_evidence(&self, new: &Asset, runs: &[GpuRun], attainable: Evidence) -> Vec<Finding> {
        let now = evidence_of(new, runs);
        let mut losses = Vec::new();
        for (target, kinds) in &self.evidence {
            let is_served = |asset: &Asset| asset.gpus().any(|gpu| gpu == target);
            if is_served(&self.asset) && !is_served(new) {
                continue;
            }
            let strongest = now.get(target).and_then(BTreeSet::last);
            for kind in kinds.range(..=attainable).filter(|kind| Some(*kind) > strongest) {
                let (subject, what) = match kind {
                    Evidence::Loaded => ("evidence", "been loaded"),
                    Evidence::Simulated => ("evidence", "computed in a simulator"),
                    Evidence::Hardware => ("hardware", "run on hardware"),
                };
                let message =
                    format!("the previous release had {what} for {target}, and this one has not");
                losses.push(loss(&new.file.name, subject, message));
            }
        }
        losses
    }
}

fn evidence_of(asset: &Asset, runs: &[GpuRun]) -> BTreeMap<String, BTreeSet<Evidence>> {
    let mut evidence = BTreeMap::<_, BTreeSet<_>>::new();
    for run in runs.iter().filter(|run| run.asset == asset.file.name) {
        evidence.entry(run.target.clone()).or_default().insert(run.evidence);
    }
    evidence
}

fn loss(asset: &str, subject: &str, message: String) -> Finding {
    Finding {
        check: CHECK.to_owned(),
        severity: Severity::Error,
        path: asset.to_owned(),
        message,
        remedy: format!("undo the change, or accept it with `--waive {subject}`"),
        concerns: vec![(asset.to_owned(), subject.to_owned())],
    }
}

fn find_earlier(
    place: &FolderOrStore,
    release: &Release,
) -> Result<Vec<(Manifest, Qualification)>> {
    match place {
        FolderOrStore::Folder(folder) => in_folder(folder, release),
        FolderOrStore::Store(destination) => {
            let found = in_store(&*store::open(destination)?, release);
            let found = found.map_err(|error| error.within(destination))?;
            if found.is_empty() {
                let Release { recipe, tag, .. } = release;
                ui::warn(format!(
                    "{destination} has no release of {recipe} before {tag} to compare with"
                ));
            }
            Ok(found)
        }
    }
}

/// `folder` is a release folder, or contains release folders.
fn in_folder(folder: &Utf8PathBuf, release: &Release) -> Result<Vec<(Manifest, Qualification)>> {
    let refuse = |cause: String| {
        Error::cannot_run(cause)
            .help("pass --previous a store, or the folder of one earlier release")
    };
    let sealed = seal::find(std::slice::from_ref(folder))
        .map_err(|error| refuse(error.cause().to_owned()))?;
    let mut found: Vec<(Manifest, Qualification)> = Vec::new();
    for path in sealed.sealed {
        let manifest = Manifest::read(&path)?;
        if manifest.recipe != release.recipe {
            continue;
        }
        let mut earlier = found.iter().flat_map(|(other, _)| &other.assets);
        if earlier.any(|other| manifest.assets.iter().any(|asset| asset.job == other.job)) {
            return Err(refuse(format!("{folder} holds several releases of {}", release.recipe)));
        }
        found.push((manifest, Qualification::read(&path)?));
    }
    if found.is_empty() {
        return Err(refuse(format!("{folder} holds no release of {}", release.recipe)));
    }
    Ok(found)
}

/// Finds the latest published release before the new one, with its siblings. A partial release is
/// used only if there is no full one, since it would hide the loss of the assets that it lacks.
fn in_store(store: &dyn Store, new: &Release) -> Result<Vec<(Manifest, Qualification)>> {
    let mut releases = retrying(|| store.releases(Some(&new.recipe), &[]))?;
    releases.retain(|each| {
        each.state == State::Published
            && each
                .version
                .as_ref()
                .is_none_or(|version| version.without_sdk() <= new.source_version())
            && new.siblings.iter().chain([&new.tag]).all(|tag| tag.as_str() != each.tag)
    });
    let read = |release: &RemoteRelease| {
        Sealed::read(store, release)
            .map_err(|error| error.within(&release.tag).or_help("withdraw it"))
    };
    let mut chosen = None;
    for release in &releases {
        let sealed = read(release)?;
        if !sealed.manifest.partial {
            chosen = Some(sealed);
            break;
        }
        chosen.get_or_insert(sealed);
    }
    let Some(chosen) = chosen else { return Ok(Vec::new()) };
    let siblings = Release::of(&chosen.manifest)?.siblings;
    let others = releases.iter().filter(|each| siblings.iter().any(|tag| tag.as_str() == each.tag));
    let others = others.map(read);
    let with_qualification = |sealed: Result<Sealed>| {
        let sealed = sealed?;
        let qualification =
            sealed.qualification(store).map_err(|error| error.within(&sealed.manifest.tag))?;
        Ok((sealed.manifest, qualification))
    };
    [Ok(chosen)].into_iter().chain(others).map(with_qualification).collect()
}
