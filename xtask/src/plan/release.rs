//! Groups a recipe's jobs into releases.

use super::planner::Planner;
use super::{Job, Release, Source};
use crate::error::{Error, Result};
use crate::manifest::Patch;
use crate::types::{Name, Sha256};

impl Planner<'_> {
    /// To one release, or to one for each target if the tag names it.
    pub fn add_jobs(&self, releases: &mut Vec<Release>) -> Result<()> {
        let mut gpus = self.request.gpus.clone();
        if gpus.is_empty() {
            gpus.extend(
                self.request
                    .tag
                    .iter()
                    .filter_map(|tag| Some(self.target_suffix(tag)?.1.to_owned())),
            );
        }

        for (tag, job) in self.jobs(&gpus, self.request.rocm.as_ref())? {
            if self.pin.from.is_local() && !job.builds_source() {
                return Err(Error::cannot_run(format!(
                    "{} is made of wheels, and builds no source",
                    self.name
                ))
                .help("leave out --source"));
            }
            if !releases.iter().any(|release| release.tag == tag) {
                releases.push(self.empty_release(tag.clone())?);
            }
            let release =
                releases.iter_mut().find(|release| release.tag == tag).expect("just added");
            release.assets.extend(job.assets());
            release.jobs.push(job);
        }
        Ok(())
    }

    fn jobs(
        &self,
        gpus: &[String],
        rocm: Option<&crate::types::Version>,
    ) -> Result<Vec<(Name, Job)>> {
        let mut jobs = Vec::new();
        for sdk in self.sdks(rocm)? {
            if self.is_optional() && !self.has_sdk(sdk) {
                continue;
            }
            for target in self.targets(gpus)? {
                let values = self.values(&target, sdk.map(|(_, pin)| &pin.version))?;
                let tag = values.get("tag").parse().map_err(Error::cannot_run)?;
                jobs.push((tag, self.job(&target, sdk, &values)?));
            }
        }
        Ok(jobs)
    }

    fn empty_release(&self, tag: Name) -> Result<Release> {
        let defects = self
            .pin
            .known_defects
            .iter()
            .filter(|defect| defect.recipes.is_empty() || defect.recipes.contains(&self.name));
        Ok(Release {
            recipe: self.name.clone(),
            tag,
            pins: self.pins.name.clone(),
            channel: self.pins.channel.clone(),
            destination: self.recipe.destination.clone(),
            lemonade: self.recipe.lemonade.clone(),
            siblings: Vec::new(),
            partial: false,
            missing: Vec::new(),
            unresolved: Vec::new(),
            known_defects: defects.map(|defect| defect.text.clone()).collect(),
            project: self.recipe.project.clone(),
            source: self.source()?,
            assets: Vec::new(),
            jobs: Vec::new(),
        })
    }

    fn source(&self) -> Result<Source> {
        let pin = self.pin;
        let patch = |name: &Name| {
            let key = format!("sources.{}.patches", self.recipe.pin);
            let text =
                self.folder.patch(name).map_err(|error| self.pins.places.locate(&key, error))?;
            Ok(Patch { name: name.clone(), sha256: Sha256::of(text) })
        };
        Ok(Source {
            pin: self.recipe.pin.clone(),
            tag: pin.tag.clone(),
            commit: pin.commit,
            revision: pin.revision,
            from: pin.from.clone(),
            cmake: pin.cmake.clone(),
            patches: pin.patches.iter().map(patch).collect::<Result<_>>()?,
        })
    }
}
