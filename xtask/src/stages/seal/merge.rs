//! Joins the folders that matrix jobs made into whole releases.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{JobResult, qualification, verified_manifest};
use crate::formats::manifest::{Manifest, Qualification};
use crate::formats::plan::{Job, Release};
use crate::formats::types::{Name, Sha256};
use crate::sys::{Error, Result, fault, files, ui};

/// A release that is ready to be sealed.
pub struct Merged {
    pub release: Release,
    pub jobs: Vec<JobResult>,
}

/// Validates the folders and groups their jobs by release. It writes nothing.
pub fn merge(folders: &[Utf8PathBuf], allow_partial: bool) -> Result<Vec<Merged>> {
    let mut releases: BTreeMap<(Name, Name), Merged> = BTreeMap::new();
    let mut pins: BTreeMap<(Name, String), (Value, &Utf8Path)> = BTreeMap::new();
    let mut files: BTreeMap<(Name, Name, String), (Sha256, &Utf8Path)> = BTreeMap::new();
    let mut plans = Vec::new();
    for folder in folders {
        let manifest = verified_manifest(folder)?;
        let plan = Release::of(&manifest)?.published();
        plans.push((folder.as_path(), plan.clone()));
        for (what, value) in pinned(&plan) {
            let (first, from) =
                pins.entry((plan.recipe.clone(), what.clone())).or_insert((value.clone(), folder));
            if *first != value {
                return Err(fault!(
                    "{from} and {folder} were built from different pins: their {what} differs"
                )
                .help("build every job from one commit of the recipes"));
            }
        }
        for file in manifest.assets.iter().map(|asset| &asset.file) {
            let key = (plan.recipe.clone(), plan.tag.clone(), file.name.to_lowercase());
            let (first, from) = files.entry(key).or_insert((file.sha256, folder));
            if *first != file.sha256 {
                return Err(fault!("{from} and {folder} have different files named {}", file.name)
                    .help("keep the output of one run of that job"));
            }
        }
        let empty = || Merged {
            release: Release { jobs: Vec::new(), assets: Vec::new(), ..plan.clone() },
            jobs: Vec::new(),
        };
        releases
            .entry((plan.recipe.clone(), plan.tag.clone()))
            .or_insert_with(empty)
            .add(folder, &manifest, plan)?;
    }

    for Merged { release, .. } in releases.values_mut() {
        let is_own = |plan: &Release| plan.recipe == release.recipe && plan.tag == release.tag;
        let own: Vec<_> = plans.iter().filter(|(_, plan)| is_own(plan)).collect();
        release.job_digests = common_recipes(&own)?.job_digests.clone();
    }

    let mut lacking = Vec::new();
    for Merged { release, .. } in releases.values() {
        let assets = release.missing.iter();
        lacking.extend(assets.map(|asset| format!("\n  {} of the job {}", asset.name, asset.job)));
        let absent = release
            .siblings
            .iter()
            .filter(|tag| !releases.contains_key(&(release.recipe.clone(), (*tag).clone())));
        lacking.extend(absent.map(|tag| format!("\n  the release {tag} of {}", release.recipe)));
    }
    lacking.sort();
    lacking.dedup();
    if !lacking.is_empty() {
        let cause = format!("these are missing:{}", lacking.concat());
        if !allow_partial {
            return Err(Error::fault(cause)
                .help("run those jobs again, or go on without them with --allow-partial"));
        }
        ui::warn(cause);
    }
    Ok(releases.into_values().collect())
}

/// Finds the plan whose recipes would produce every job as it was built. This allows one job to be
/// rebuilt after a recipe change that affects only that job.
fn common_recipes<'p>(plans: &[&'p (&Utf8Path, Release)]) -> Result<&'p Release> {
    let mut conflict = None;
    // A job that is built only on request appears only in its own plan, so try the fullest plans.
    for (folder, plan) in plans.iter().copied().max_set_by_key(|(_, plan)| plan.job_digests.len()) {
        let differs = |other: &Release, job: &Job| {
            let digests = plan.job_digests.get(&job.id).zip(other.job_digests.get(&job.id));
            digests.is_some_and(|(expected, built)| expected != built)
        };
        let mut jobs = plans
            .iter()
            .flat_map(|(from, other)| other.jobs.iter().map(move |job| (from, other, job)));
        match jobs.find(|(_, other, job)| differs(other, job) || !other.has_same_source(plan)) {
            None => return Ok(plan),
            Some((from, _, job)) => conflict.get_or_insert((folder, from, &job.id)),
        };
    }
    let (one, other, job) = conflict.expect("a release has a plan");
    Err(fault!(
        "{one} and {other} were built from different recipes: they disagree on the job {job}"
    )
    .help("build every job from one commit of the recipes"))
}

/// Adds the hardware runs that the qualifications under `folder` record for assets with the same
/// digests.
pub fn add_records(releases: &mut [Merged], folder: &Utf8Path) -> Result<()> {
    let mut count = 0;
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = files::utf8(entry?.into_path())?;
        if path.file_name() != Some(Qualification::FILE) {
            continue;
        }
        Qualification::read(files::parent(&path))?;
        for job in releases.iter_mut().flat_map(|merged| &mut merged.jobs) {
            let runs = qualification::recorded_gpu_runs(files::parent(&path), &job.reports);
            count += runs.len();
            job.gpu_runs.extend(runs);
        }
    }
    if count == 0 {
        return Err(fault!("{folder} records no run on hardware of these assets").help(
            "give --records the qualification.json that `smoke --on-device --record` has written",
        ));
    }
    Ok(())
}

/// The pinned values that all jobs of a recipe must agree on, each with a name for error messages.
fn pinned(plan: &Release) -> Vec<(String, Value)> {
    let mut pinned = vec![
        ("channel".to_owned(), json!(plan.channel)),
        ("source".to_owned(), json!(plan.source)),
    ];
    for job in &plan.jobs {
        pinned.extend(job.sdk().map(|sdk| (format!("SDK `{}`", sdk.pin), json!(sdk.version))));
        pinned
            .extend(job.build.python.iter().map(|python| ("Python".to_owned(), json!(python.pin))));
    }
    pinned
}

impl Merged {
    pub(super) fn add(
        &mut self,
        folder: &Utf8Path,
        manifest: &Manifest,
        mut plan: Release,
    ) -> Result<()> {
        let qualification = Qualification::read(folder)?;
        let release = &mut self.release;
        // Copies of one job may each have run on another GPU.
        for job in &mut self.jobs {
            job.gpu_runs.extend(qualification::recorded_gpu_runs(folder, &job.reports));
        }
        plan.jobs.retain(|job| release.jobs.iter().all(|known| known.id != job.id));
        for job in plan.jobs {
            let assets: Vec<_> =
                manifest.assets.iter().filter(|asset| asset.job == job.id).cloned().collect();
            let is_own = |name: &Name| assets.iter().any(|asset| asset.file.name == *name);
            let reports = qualification.assets.iter().filter(|report| is_own(&report.name));
            let gpu_runs = qualification.gpu_runs.iter().filter(|run| is_own(&run.asset));
            self.jobs.push(JobResult {
                id: job.id.clone(),
                folder: folder.to_owned(),
                reports: reports.cloned().collect(),
                gpu_runs: gpu_runs.cloned().collect(),
                assets,
                tools: manifest.tools.get(&job.id).cloned().unwrap_or_default(),
                components: manifest.components.get(&job.id).cloned().unwrap_or_default(),
            });
            release.jobs.push(job);
        }
        // Sort, so that the result does not depend on the order in which the jobs finished.
        self.jobs.sort_by(|a, b| a.id.cmp(&b.id));
        release.jobs.sort_by(|a, b| a.id.cmp(&b.id));
        release.assets = release.jobs.iter().flat_map(|job| job.assets()).collect();
        release.missing.extend(plan.missing);
        release.missing.sort_by(|a, b| a.name.cmp(&b.name));
        release.missing.dedup_by(|a, b| a.name == b.name);
        release
            .missing
            .retain(|asset| release.assets.iter().all(|present| present.name != asset.name));
        release.partial = !release.missing.is_empty();
        Ok(())
    }
}
