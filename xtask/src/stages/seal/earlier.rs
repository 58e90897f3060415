//! What must be kept when a folder that already holds a release is sealed again.

use camino::Utf8Path;

use super::merge::Merged;
use super::{JobResult, names_in, verified_manifest};
use crate::formats::manifest::{Manifest, signatures};
use crate::formats::plan::{Job, Release};
use crate::sys::openpgp::Keys;
use crate::sys::{Result, cannot_run, ui};

pub fn require_keys_if_signed(folder: &Utf8Path, keys: &Keys) -> Result<()> {
    let names = names_in(folder).unwrap_or_default();
    if keys.is_empty() && names.iter().any(|name| signatures::is_signature(name)) {
        return Err(cannot_run!(
            "{folder} is signed, and sealing it again without a key would remove the signature"
        )
        .help("give the key with --key, choose another --out, or remove that folder"));
    }
    Ok(())
}

/// The folder's existing plan, with only the jobs that `release` lacks, or `None` if there are
/// none. Those jobs may have been built on other machines, so it is an error if one cannot be kept.
pub fn other_jobs(release: &Release, folder: &Utf8Path) -> Result<Option<Release>> {
    let Ok(manifest) = Manifest::read(folder) else { return Ok(None) };
    let mut earlier = Release::of(&manifest)?;
    let has_system = |job: &Job| release.jobs.iter().any(|own| own.target.os == job.target.os);
    // If a complete release lacks a job for a system that it builds, the recipe has dropped that
    // job.
    earlier.jobs.retain(|job| {
        release.jobs.iter().all(|own| own.id != job.id) && (release.partial || !has_system(job))
    });
    let is_same_source = earlier.has_same_source(release);
    let fits = |job: &Job| match release.job_digests.get(&job.id) {
        Some(digest) => *digest == job.digest(),
        None => !has_system(job) || release.missing.iter().any(|asset| asset.job == job.id),
    };
    if let Some(job) = earlier.jobs.iter().find(|job| !is_same_source || !fits(job)) {
        return Err(cannot_run!(
            "{folder} has the job {}, which was built from other recipes or pins, and would be lost",
            job.id
        )
        .help("release that job too, choose another --out, or remove that folder"));
    }
    if earlier.jobs.is_empty() {
        return Ok(None);
    }
    Ok(Some(earlier))
}

pub fn with_other_jobs(release: &Release, jobs: &[JobResult], folder: &Utf8Path) -> Result<Merged> {
    let mut merged = Merged { release: release.clone(), jobs: jobs.to_vec() };
    if let Some(earlier) = other_jobs(release, folder)? {
        let manifest = verified_manifest(folder)
            .map_err(|error| error.help("remove that folder, or choose another --out"))?;
        for job in &earlier.jobs {
            ui::step("Keeping", &job.id);
        }
        merged.add(folder, &manifest, Release { missing: Vec::new(), ..earlier })?;
    }
    Ok(merged)
}
