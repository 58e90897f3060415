//! What a plan needs from the machine, known before any work starts.

use std::collections::BTreeSet;

use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::plan::{Job, Plan, Release};
use crate::types::Size;
use crate::{platform, smoke, source, toolchain};

pub fn tools(plan: &Plan) -> BTreeSet<String> {
    plan.releases.iter().flat_map(tools_of).collect()
}

pub fn tools_of(release: &Release) -> impl Iterator<Item = String> {
    let for_jobs = release
        .jobs
        .iter()
        .filter(|job| job.host() == platform::OS)
        .flat_map(|job| toolchain::tools(job).into_iter().chain(smoke::tools(job)));
    source::tools(&release.source).map(str::to_owned).chain(for_jobs)
}

pub fn require_resolved(plan: &Plan) -> Result<()> {
    match plan.releases.iter().find(|release| !release.unresolved.is_empty()) {
        None => Ok(()),
        Some(release) => Err(Error::cannot_run(format!(
            "{}: these pins are unresolved, as they have no digest: {}",
            release.recipe,
            release.unresolved.join(", ")
        ))
        .help(format!(
            "run `lock --resolve --pins {}` on a machine that reaches them",
            release.pins
        ))),
    }
}

/// Counts the SDKs that are still to be fetched, which all stay, and the largest job beside them.
pub fn require_disk_for_sdks<'a>(
    jobs: impl Iterator<Item = &'a Job> + Clone,
    cache: &Utf8Path,
) -> Result<()> {
    let sdks = sdk_disk(jobs.clone(), cache);
    match jobs.max_by_key(|job| job.disk) {
        Some(largest) if sdks > Size(0) => require_free(
            [largest.disk, sdks].into_iter().sum(),
            &format!("{}, with {sdks} for ROCm,", largest.id),
            cache,
        ),
        _ => Ok(()),
    }
}

pub fn sdk_disk<'a>(jobs: impl Iterator<Item = &'a Job>, cache: &Utf8Path) -> Size {
    toolchain::rocm::disk_needed(jobs.filter_map(|job| job.toolchain.rocm.as_ref()), cache)
}

pub fn require_disk(job: &Job, cache: &Utf8Path) -> Result<()> {
    require_free(job.disk, &job.id, cache)
}

fn require_free(needed: Size, by: &str, cache: &Utf8Path) -> Result<()> {
    let free = Size(platform::free_space(cache)?);
    if free >= needed {
        return Ok(());
    }
    Err(Error::cannot_run(format!("{by} needs {needed} of disk, and {cache} has {free} free"))
        .help("run `cache --prune`, set CROSSDOCK_CACHE to a larger disk, or build fewer jobs at once with --gpu"))
}
