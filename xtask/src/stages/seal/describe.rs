//! The manifest of a release's jobs.

use std::collections::BTreeMap;

use super::JobResult;
use crate::formats::manifest::{self, Manifest};
use crate::formats::plan::Release;
use crate::sys::{Error, Result};

/// Its list of reports is empty, since those are written later.
pub fn manifest(release: &Release, jobs: &[JobResult]) -> Result<Manifest> {
    let source = &release.source;
    let mut gpus = BTreeMap::<_, Vec<_>>::new();
    for asset in jobs.iter().flat_map(|job| &job.assets) {
        asset
            .gpus()
            .for_each(|gpu| gpus.entry(gpu.to_owned()).or_default().push(asset.file.name.clone()));
    }
    let of_wheels = release.jobs.first().filter(|job| !job.builds_source());
    Ok(Manifest {
        gpus,
        schema: manifest::SCHEMA,
        recipe: release.recipe.clone(),
        tag: release.tag.clone(),
        channel: release.channel.clone(),
        partial: release.partial,
        missing: release.missing.iter().map(|asset| asset.name.clone()).collect(),
        source: manifest::Source {
            project: release.project.name.clone(),
            tag: source.tag.clone(),
            commit: source.commit,
            revision: source.revision,
            origin: match of_wheels.and_then(|job| job.build.python.as_ref()) {
                Some(python) => format!("its makers' wheel, as {} locks it", python.lock),
                None => source.from.to_string(),
            },
            local: release.local || source.from.is_local(),
            patches: source.patches.clone(),
            known_defects: release.known_defects.clone(),
        },
        assets: jobs.iter().flat_map(|job| job.assets.clone()).collect(),
        reports: Vec::new(),
        tools: jobs.iter().map(|job| (job.id.clone(), job.tools.clone())).collect(),
        components: jobs.iter().map(|job| (job.id.clone(), job.components.clone())).collect(),
        plan: serde_json::to_value(release).map_err(Error::cannot_run)?,
    })
}
