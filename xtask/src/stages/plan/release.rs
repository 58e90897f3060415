//! Groups a recipe's jobs into releases.

use super::planner::Planner;
use crate::formats::manifest::Patch;
use crate::formats::plan::{PlannedSource, Release};
use crate::formats::types::{Name, Sha256};
use crate::sys::{Error, Result, cannot_run};

impl Planner<'_> {
    /// Adds the jobs to one release, or to one for each target if the tag names the target.
    pub fn add_jobs(&self, releases: &mut Vec<Release>) -> Result<()> {
        let mut gpus = self.request.gpus.clone();
        if gpus.is_empty() {
            let suffix = self.request.tag.as_ref().and_then(|tag| self.target_suffix(tag));
            gpus.extend(suffix.map(|(_, target)| target.to_owned()));
        }

        for variant in self.variants(&gpus)? {
            let values = self.values(&variant)?;
            let tag: Name = values.get("tag").parse().map_err(Error::cannot_run)?;
            let job = self.job(variant, &values)?;
            if self.pin.from.is_local() && !job.builds_source() {
                return Err(cannot_run!("{} is made of wheels, and builds no source", self.name)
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

    fn empty_release(&self, tag: Name) -> Result<Release> {
        let mut defects = self.pin.known_defects.clone();
        defects.retain(|defect| defect.recipes.is_empty() || defect.recipes.contains(&self.name));
        let channel = if self.is_local() {
            super::LOCAL.parse().expect("a valid name")
        } else {
            self.pins.channel.clone()
        };
        Ok(Release {
            recipe: self.name.clone(),
            tag,
            pins: self.pins.name.clone(),
            channel,
            local: self.is_local(),
            destination: self.recipe.destination.clone(),
            lemonade: self.recipe.lemonade.clone(),
            siblings: Vec::new(),
            partial: false,
            missing: Vec::new(),
            unresolved: Vec::new(),
            known_defects: defects.into_iter().map(|defect| defect.text).collect(),
            project: self.recipe.project.clone(),
            source: self.source()?,
            assets: Vec::new(),
            jobs: Vec::new(),
            job_digests: Default::default(),
        })
    }

    fn source(&self) -> Result<PlannedSource> {
        let pin = self.pin;
        let patch = |name: &Name| {
            let key = format!("sources.{}.patches", self.recipe.pin);
            let text =
                self.folder.patch(name).map_err(|error| self.pins.places.locate(&key, error))?;
            Ok(Patch { name: name.clone(), sha256: Sha256::of(text) })
        };
        Ok(PlannedSource {
            pin: self.recipe.pin.clone(),
            tag: pin.tag.clone(),
            commit: pin.commit,
            date: pin.date,
            revision: pin.revision,
            from: pin.from.clone(),
            cmake: pin.cmake.clone(),
            patches: pin.patches.iter().map(patch).collect::<Result<_>>()?,
        })
    }
}
