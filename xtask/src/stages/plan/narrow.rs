//! Leaves out the jobs that were not asked for, or that this machine cannot build.

use crate::formats::plan::{Job, Release, Request};
use crate::formats::types::Name;
use crate::sys::{Error, Result, cannot_run, platform};

pub fn only(releases: &mut Vec<Release>, id: &str) -> Result<()> {
    let known: Vec<Name> =
        releases.iter().flat_map(|release| &release.jobs).map(|job| job.id.clone()).collect();
    retain_jobs(releases, |job| *job.id == *id);
    if releases.is_empty() { Err(Error::unknown("job", id, known)) } else { Ok(()) }
}

pub fn buildable(releases: &mut Vec<Release>, request: &Request) -> Result<()> {
    let is_here = |job: &Job| job.host() == platform::OS;
    let elsewhere = releases.iter().flat_map(|release| &release.jobs).find(|job| !is_here(job));
    let elsewhere = elsewhere.map(|job| (job.id.clone(), job.host()));
    retain_jobs(releases, is_here);
    match elsewhere {
        Some((job, host)) if request.os.is_some() || releases.is_empty() => {
            Err(cannot_run!("{job} can be built only on {host}")
                .help("run it there, and `merge` the release folders"))
        }
        _ => Ok(()),
    }
}

fn retain_jobs(releases: &mut Vec<Release>, keep: impl Fn(&Job) -> bool) {
    for release in releases.iter_mut() {
        release.jobs.retain(&keep);
        release.assets = release.jobs.iter().flat_map(Job::assets).collect();
    }
    releases.retain(|release| !release.jobs.is_empty());
}
