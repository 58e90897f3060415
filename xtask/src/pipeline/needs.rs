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

pub fn require_disk(job: &Job, cache: &Utf8Path) -> Result<()> {
    let free = Size(platform::free_space(cache)?);
    if free >= job.disk {
        return Ok(());
    }
    Err(Error::cannot_run(format!(
        "{} needs {} of disk, and {} has {free} free",
        job.id, job.disk, cache
    ))
    .help("run `cache --prune`, or set CROSSDOCK_CACHE to a larger disk"))
}
