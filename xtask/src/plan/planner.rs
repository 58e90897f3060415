//! One recipe with its pins: what every part of a plan is worked out from.

use std::fmt::Display;
use std::str::FromStr;

use super::Request;
use super::targets::Target;
use crate::error::{Error, Result};
use crate::recipe::{Folder, Pin, PinSet, Places, Policy, Recipe, When};
use crate::types::{Name, Os, Template, Values, Version};

pub struct Planner<'a> {
    pub folder: &'a Folder,
    pub policy: &'a Policy,
    pub pins: &'a PinSet,
    pub request: &'a Request,
    pub pin: &'a Pin,
    pub name: Name,
    pub os: Os,
    pub recipe: Recipe,
    pub places: Places,
}

impl<'a> Planner<'a> {
    pub fn new(
        folder: &'a Folder,
        policy: &'a Policy,
        pins: &'a PinSet,
        request: &'a Request,
        name: &str,
        os: Os,
    ) -> Result<Self> {
        if os == Os::Windows && folder.for_windows(name)? == When::Never {
            return Err(
                Error::cannot_run(format!("{name} has no build for {os}")).help("leave out --os")
            );
        }
        let (recipe, places) = folder.recipe(name, os)?;
        if let Some((_, reason)) = pins.unavailable.iter().find(|(recipe, _)| ***recipe == *name) {
            return Err(Error::cannot_run(format!(
                "the pin set `{}` cannot build {name}: {reason}",
                pins.name
            ))
            .help("choose another with --pins"));
        }
        let unknown = || {
            Error::unknown(
                &format!("source of the pin set `{}`", pins.name),
                &recipe.pin,
                pins.sources.keys(),
            )
        };
        let pin = pins.sources.get(&recipe.pin).ok_or_else(|| places.locate("pin", unknown()))?;
        let name = name.parse().map_err(Error::cannot_run)?;
        Ok(Self { folder, policy, pins, request, pin, name, os, recipe, places })
    }

    /// Whether this system comes along unasked, so that what it lacks is left out and no error.
    pub fn is_optional(&self) -> bool {
        self.os == Os::Windows && self.request.os.is_none()
    }

    /// What names may hold, `{tag}` included.
    pub fn values(&self, target: &Target, rocm: Option<&Version>) -> Result<Values> {
        let (pin, version) =
            (self.pin, self.pin.tag.revised(self.pin.revision) + &self.local_mark('-'));
        let products = self
            .policy
            .gpus
            .processors()
            .filter(|(isa, _)| target.isas.contains(isa))
            .map(|(_, each)| &*each.products);
        let mut values = Values::default()
            .with("bare-version", version.trim_start_matches(['b', 'v']))
            .with("version", &version)
            .with("number", pin.tag.number())
            .with("commit", pin.commit.short())
            .with("target", &target.name)
            .with("isas", Vec::from_iter(target.isas.iter().map(|isa| &**isa)).join(";"))
            .with("products", Vec::from_iter(products).join(", "));
        if let Some(rocm) = rocm {
            values = values.with("rocm", rocm.major_minor()).with("rocm-full", rocm);
        }
        let tag = self.tag(target, &values)?;
        Ok(values.with("tag", tag))
    }

    pub fn local_mark(&self, separator: char) -> String {
        if self.pin.from.is_local() {
            format!("{separator}{}", super::LOCAL)
        } else {
            String::new()
        }
    }

    fn tag(&self, target: &Target, values: &Values) -> Result<Name> {
        let template = &self.recipe.tag;
        if !template.mentions("version") && !template.mentions("bare-version") {
            return Err(self
                .places
                .error("tag", "it lacks `{version}`")
                .help("add it, so that each source and revision gets a tag of its own"));
        }
        let Some(given) = &self.request.tag else { return self.fill("tag", template, values) };
        if !template.mentions("target") {
            return Ok(given.clone());
        }
        let base = match self.target_suffix(given) {
            Some((base, suffix)) if suffix.eq_ignore_ascii_case(&target.name) => base,
            Some((_, suffix)) => {
                return Err(Error::cannot_run(format!(
                    "the tag {given} is for {suffix}, not for {}",
                    target.name
                ))
                .help("leave the target off the tag, and it is added for each GPU"));
            }
            None => given,
        };
        format!("{base}-{}", target.name).parse().map_err(Error::cannot_run)
    }

    /// Splits `vllm0.22.1-rocm7.13.0-gfx1151`, for a recipe that has a tag for each target.
    pub fn target_suffix<'t>(&self, tag: &'t str) -> Option<(&'t str, &'t str)> {
        let is_target = |(_, suffix): &(&str, &str)| suffix.to_ascii_lowercase().starts_with("gfx");
        tag.rsplit_once('-').filter(is_target).filter(|_| self.recipe.tag.mentions("target"))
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
