//! The tools, digests and disk space that a plan needs, so that they can be checked before a build.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use itertools::chain;

use crate::formats::plan::{Job, Plan, Release};
use crate::formats::types::Size;
use crate::stages::{inputs, smoke, source, toolchain};
use crate::sys::cache::CacheDir;
use crate::sys::{Result, cannot_run, platform};

/// The programs that this machine needs to build the plan.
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
    let Some(release) = plan.releases.iter().find(|release| !release.unresolved.is_empty()) else {
        return Ok(());
    };
    let Release { recipe, pins, unresolved, .. } = release;
    let unresolved = unresolved.join(", ");
    Err(cannot_run!("{recipe}: these pins are unresolved, as they have no digest: {unresolved}")
        .help(format!("run `lock --resolve --pins {pins}` on a machine that can download them")))
}

/// The disk space that some jobs need in the cache, if they are built in one run.
pub struct Disk<'a> {
    largest: &'a Job,
    /// The space for the SDKs that the cache lacks. SDKs are kept, so their sizes add up.
    pub sdks: Size,
}

impl<'a> Disk<'a> {
    /// `None` if there are no jobs.
    pub fn of(jobs: impl IntoIterator<Item = &'a Job>, cache: &Utf8Path) -> Option<Self> {
        let jobs: Vec<&Job> = jobs.into_iter().collect();
        let mut missing = BTreeMap::new();
        for sdk in jobs.iter().filter_map(|job| job.sdk()) {
            if let (Some(entry), Some(size)) = (sdk.cache_entry(), sdk.disk)
                && !cache.join(CacheDir::Roots.name()).join(&entry).join("root").exists()
            {
                missing.insert(entry, size);
            }
        }
        let sdks = missing.into_values().sum();
        Some(Self { largest: jobs.into_iter().max_by_key(|job| job.resources.disk)?, sdks })
    }

    pub fn total(&self) -> Size {
        [self.largest.resources.disk, self.sdks].into_iter().sum()
    }

    pub fn require(&self, cache: &Utf8Path) -> Result<()> {
        let needed = self.total();
        let free = Size(platform::free_space(cache)?);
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

/// Checks nothing if every SDK is cached, because the jobs may then be cached too and need no
/// space.
pub fn require_disk_for_sdks(plan: &Plan, cache: &Utf8Path) -> Result<()> {
    match Disk::of(plan.jobs().map(|(_, job)| job), cache) {
        Some(disk) if disk.sdks > Size(0) => disk.require(cache),
        _ => Ok(()),
    }
}
