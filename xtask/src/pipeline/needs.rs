//! What a plan needs from the machine, known before any work starts.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use itertools::chain;

use crate::formats::plan::{Job, Plan, Release};
use crate::formats::types::Size;
use crate::stages::{inputs, smoke, source, toolchain};
use crate::sys::cache::CacheDir;
use crate::sys::{Result, cannot_run, platform};

pub fn tools(plan: &Plan) -> BTreeSet<String> {
    plan.releases.iter().flat_map(tools_of).collect()
}

pub fn tools_of(release: &Release) -> impl Iterator<Item = String> {
    let for_jobs = release.jobs.iter().filter(|job| job.host() == platform::OS).flat_map(|job| {
        let for_inputs = inputs::tools(&job.build.inputs).map(str::to_owned);
        chain!(toolchain::tools(job.target.os, &job.build), for_inputs, smoke::tools(job.tests()))
    });
    source::tools(&release.source).map(str::to_owned).chain(for_jobs)
}

pub fn require_resolved(plan: &Plan) -> Result<()> {
    match plan.releases.iter().find(|release| !release.unresolved.is_empty()) {
        None => Ok(()),
        Some(release) => Err(cannot_run!(
            "{}: these pins are unresolved, as they have no digest: {}",
            release.recipe,
            release.unresolved.join(", ")
        )
        .help(format!(
            "run `lock --resolve --pins {}` on a machine that reaches them",
            release.pins
        ))),
    }
}

/// The room that some jobs need in the cache, if they are built in one run.
pub struct Disk<'a> {
    largest: &'a Job,
    /// The space for the SDKs that the cache lacks. They stay there, so their sizes add up.
    pub sdks: Size,
}

impl<'a> Disk<'a> {
    /// `None` if there are no jobs.
    pub fn of(jobs: impl IntoIterator<Item = &'a Job>, cache: &Utf8Path) -> Option<Self> {
        let jobs = Vec::from_iter(jobs);
        let sdks = jobs.iter().filter_map(|job| job.sdk());
        let mut absent =
            BTreeMap::from_iter(sdks.filter_map(|sdk| Some((sdk.cache_entry()?, sdk.disk?))));
        absent.retain(|entry, _| {
            !cache.join(CacheDir::Roots.name()).join(entry).join("root").exists()
        });
        let sdks = absent.into_values().sum();
        Some(Self { largest: jobs.into_iter().max_by_key(|job| job.resources.disk)?, sdks })
    }

    pub fn total(&self) -> Size {
        [self.largest.resources.disk, self.sdks].into_iter().sum()
    }

    pub fn require(&self, cache: &Utf8Path) -> Result<()> {
        let (needed, free) = (self.total(), Size(platform::free_space(cache)?));
        if free >= needed {
            return Ok(());
        }
        let (part, fewer) = match self.sdks {
            Size(0) => (String::new(), ""),
            sdks => (format!(", of which {sdks} are for ROCm"), "; --gpu may need fewer SDKs"),
        };
        Err(cannot_run!(
            "{} needs {needed} of disk{part}, and {cache} has {free} free",
            self.largest.id
        )
        .help(format!("run `cache --prune`, or set CROSSDOCK_CACHE to a larger disk{fewer}")))
    }
}

pub fn require_disk(job: &Job, cache: &Utf8Path) -> Result<()> {
    Disk { largest: job, sdks: Size(0) }.require(cache)
}

/// With every SDK in the cache, the jobs may all be finished, and need no room.
pub fn require_disk_for_sdks(plan: &Plan, cache: &Utf8Path) -> Result<()> {
    let disk = Disk::of(plan.jobs().map(|(_, job)| job), cache).filter(|disk| disk.sdks > Size(0));
    disk.map_or(Ok(()), |disk| disk.require(cache))
}
