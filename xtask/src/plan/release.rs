//! Puts one recipe and its pin together.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use super::{Archive, Job, Release, Source};
use crate::archive::Format;
use crate::error::{Error, Result};
use crate::manifest::Patch;
use crate::recipe::{
    Audit, Folder, OptionValue, Options, Pin, PinSet, Places, Policy, Recipe, Smoke,
};
use crate::types::{Name, Sha256, Template, Values};

pub struct Planner<'a> {
    folder: &'a Folder,
    pub policy: &'a Policy,
    pins: &'a PinSet,
    pub pin: &'a Pin,
    name: Name,
    pub recipe: Recipe,
    pub places: Places,
}

impl<'a> Planner<'a> {
    pub fn new(
        folder: &'a Folder,
        policy: &'a Policy,
        pins: &'a PinSet,
        name: &str,
    ) -> Result<Self> {
        let (recipe, places) = folder.recipe(name)?;
        let pin = pins.sources.get(&recipe.pin).ok_or_else(|| {
            places.locate(
                "pin",
                Error::unknown(
                    &format!("source of the pin set `{}`", pins.name),
                    &recipe.pin,
                    pins.sources.keys(),
                ),
            )
        })?;
        let name = name.parse().map_err(Error::cannot_run)?;
        Ok(Self { folder, policy, pins, pin, name, recipe, places })
    }

    pub fn release(&self, gpus: &[String]) -> Result<Release> {
        let Self { recipe, pin, .. } = self;
        if let Some(gpu) = gpus
            .iter()
            .find(|gpu| !recipe.boards.iter().any(|board| board.eq_ignore_ascii_case(gpu)))
        {
            return Err(Error::unknown("GPU", gpu, &recipe.boards).within(&self.name));
        }
        let values = Values::default()
            .with("version", pin.tag.revised(pin.revision))
            .with("number", pin.tag.number())
            .with("commit", pin.commit.short());
        if !recipe.tag.mentions("version") {
            return Err(self
                .places
                .error("tag", "it lacks `{version}`")
                .help("add it, so that each source and revision gets a tag of its own"));
        }
        let tag: Name = self.fill("tag", &recipe.tag, &values)?;
        let jobs = vec![self.job(values.with("tag", &tag))?];
        let defects = pin
            .known_defects
            .iter()
            .filter(|defect| defect.recipes.is_empty() || defect.recipes.contains(&self.name));
        Ok(Release {
            recipe: self.name.clone(),
            tag,
            pins: self.pins.name.clone(),
            channel: self.pins.channel.clone(),
            destination: recipe.destination.clone(),
            partial: false,
            unresolved: if pin.from.is_resolved() {
                Vec::new()
            } else {
                vec![pin.from.to_string()]
            },
            known_defects: defects.map(|defect| defect.text.clone()).collect(),
            project: recipe.project.clone(),
            source: self.source()?,
            assets: jobs.iter().flat_map(Job::assets).collect(),
            jobs,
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
            patches: pin.patches.iter().map(patch).collect::<Result<_>>()?,
        })
    }

    fn job(&self, values: Values) -> Result<Job> {
        let recipe = &self.recipe;
        let target: Name = recipe.toolchain.arch.to_string().parse().map_err(Error::cannot_run)?;
        let values = values.with("target", &target);
        let archive = Archive {
            name: self.fill("archive.name", &recipe.archive.name, &values)?,
            top: self.fill("archive.top", &recipe.archive.top, &values)?,
        };
        Format::of(&archive.name).map_err(|error| self.places.locate("archive.name", error))?;
        if recipe.bundle.licenses.is_empty() {
            return Err(self
                .places
                .error("bundle.licenses", "it is empty")
                .help("name the file of the source that holds its licence"));
        }
        let mut cmake = options(&recipe.cmake, &values, &self.places, "cmake")?;
        cmake.extend(options(
            &self.pin.cmake,
            &values,
            &self.pins.places,
            &format!("sources.{}.cmake", recipe.pin),
        )?);
        Ok(Job {
            id: format!("{}-linux-{target}", self.name).parse().map_err(Error::cannot_run)?,
            boards: recipe.boards.clone(),
            disk: recipe.disk,
            tools: recipe.tools.clone(),
            toolchain: recipe.toolchain.clone(),
            cmake,
            bundle: recipe.bundle.clone(),
            archive,
            deb: recipe.deb.as_ref().map(|deb| self.package(deb, &values)).transpose()?,
            audit: self.audit(&target)?,
            smoke: self.smoke(&values)?,
            target,
        })
    }

    fn audit(&self, target: &Name) -> Result<Audit> {
        let mut audit = self.recipe.audit.clone();
        if let Some(blanket) = audit.waivers.iter().find(|waiver| waiver.subjects.is_empty()) {
            return Err(self
                .places
                .error("audit.waivers", format!("the waiver for {} has no subject", blanket.path))
                .help("list the libraries, symbols or ISAs that it accepts"));
        }
        audit.waivers.retain(|waiver| waiver.targets.is_empty() || waiver.targets.contains(target));
        Ok(audit)
    }

    /// Rejects a test that could not fail.
    fn smoke(&self, values: &Values) -> Result<Smoke> {
        let smoke = &self.recipe.smoke;
        if smoke.cpus.is_empty() || smoke.commands.is_empty() {
            return Err(self
                .places
                .error("smoke", "it would run nothing")
                .help("list at least one CPU and one command"));
        }
        let programs = &self.recipe.bundle.programs;
        for command in &smoke.commands {
            if !programs.contains(&command.program) {
                return Err(self.places.locate(
                    "smoke.commands",
                    Error::unknown("program", &command.program, programs),
                ));
            }
            if command.expect.is_empty() && command.requests.is_empty() {
                return Err(self
                    .places
                    .error("smoke.commands", format!("`{}` expects nothing", command.name))
                    .help("give it `expect` or `requests`: exit 0 proves little"));
            }
        }
        if let Some(empty) = smoke
            .contents
            .iter()
            .find(|content| content.text.is_none() && content.sources.is_none())
        {
            return Err(self
                .places
                .error("smoke.contents", format!("`{}` looks for nothing", empty.name))
                .help("give it `text` or `sources`"));
        }
        smoke.filled(values).map_err(|cause| self.places.error("smoke", cause))
    }

    pub fn fill<T: FromStr<Err: Display>>(
        &self,
        key: &str,
        template: &Template,
        values: &Values,
    ) -> Result<T> {
        template.fill(values).map_err(|cause| self.places.error(key, cause))
    }
}

fn options(
    written: &Options,
    values: &Values,
    places: &Places,
    table: &str,
) -> Result<BTreeMap<Name, String>> {
    let resolve = |(name, value): (&Name, &OptionValue)| {
        let value = match value {
            OptionValue::Switch(true) => "ON".to_owned(),
            OptionValue::Switch(false) => "OFF".to_owned(),
            OptionValue::Number(number) => number.to_string(),
            OptionValue::Text(text) => text
                .fill(values)
                .map_err(|cause| places.error(&format!("{table}.{name}"), cause))?,
        };
        Ok((name.clone(), value))
    };
    written.iter().map(resolve).collect()
}
