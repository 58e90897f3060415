//! Opens a recipe with its pins, computes its placeholders and tags, and groups its jobs into
//! releases.

use std::fmt::Display;
use std::str::FromStr;

use itertools::Itertools;

use crate::formats::manifest::Patch;
use crate::formats::plan::{PlannedSdk, PlannedSource, Release, Request};
use crate::formats::recipe::{
    DebianRoot, Folder, Gpus, KeyLocations, Pin, PinSet, Policy, Recipe, When,
};
use crate::formats::types::{Isa, Name, Os, Sha256, Template, Values, Version};
use crate::sys::{Error, Result, cannot_run};

/// The placeholder for the end of the version that the engine reports.
const VERSION_END: &str = "version-end";

/// The recipes, the policy and the pin set that a plan is made from.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub folder: &'a Folder,
    pub policy: &'a Policy,
    pub pins: &'a PinSet,
}

/// Plans the jobs of one recipe for one operating system.
pub struct Planner<'a> {
    pub folder: &'a Folder,
    pub policy: &'a Policy,
    pub pins: &'a PinSet,
    pub request: &'a Request,
    /// The recipe's pin, laid over its ranges of versions.
    pub pin: Pin,
    /// The value of `{version-end}`, unless the source may report any version.
    version_end: Option<String>,
    pub name: Name,
    pub os: Os,
    pub recipe: Recipe,
    /// Where each key of the recipe was written, for errors.
    pub locations: KeyLocations,
}

/// One target with one SDK, which becomes one job.
pub struct Variant {
    pub target: Name,
    pub isas: Vec<Isa>,
    /// The placeholders that ROCm adds for tags, names and options.
    pub values: Values,
    pub rocm: Option<Version>,
    pub sdk: Option<SdkChoice>,
}

/// The settings that depend on a job's SDK.
pub struct SdkChoice {
    pub planned: PlannedSdk,
    /// The SDK for compiling only the first ISA, which may be a smaller download.
    pub for_one_isa: PlannedSdk,
    /// The end of the job's ID, which tells apart jobs that differ only in their SDK.
    pub id_suffix: String,
    /// The oldest glibc that the result runs on.
    pub glibc: Version,
    /// A system without the SDK, for smoke tests.
    pub runtime: Option<DebianRoot>,
    pub device_targets: Vec<Name>,
    /// More placeholders, for the requirements of a Python bundle.
    pub python_values: Values,
}

impl<'a> Planner<'a> {
    pub fn new(catalog: &Catalog<'a>, request: &'a Request, name: &str, os: Os) -> Result<Self> {
        let Catalog { folder, policy, pins } = *catalog;
        if os == Os::Windows && folder.for_windows(name)? == When::Never {
            return Err(cannot_run!("{name} has no build for {os}").help("leave out --os"));
        }
        let (mut recipe, locations) = folder.recipe(name, os)?;
        if let Some(reason) = pins.unavailable.get(name) {
            return Err(cannot_run!("the pin set `{}` cannot build {name}: {reason}", pins.name)
                .help("choose another with --pins"));
        }
        let unknown = || {
            let what = format!("source of the pin set `{}`", pins.name);
            Error::unknown(&what, &recipe.pin, pins.sources.keys())
        };
        let pin =
            pins.sources.get(&recipe.pin).ok_or_else(|| locations.locate("pin", unknown()))?;
        let key = format!("sources.{}", recipe.pin);
        let at = |name: &str, error| pins.locations.locate(&format!("{key}.{name}"), error);
        let mut pin = pin.clone();
        pin.revision = pin.revision.max(recipe.revision);
        let mut version_end =
            if pin.is_stable() { Some(pin.tag.number().to_owned()) } else { None };
        // In reverse, because each range goes under what the pin has so far.
        for versions in folder.versions(&pin).map_err(|error| at("versions", error))?.iter().rev() {
            let range = pin.inherit(versions, &recipe.pin).map_err(|error| at("tag", error))?;
            version_end = version_end.or(range.dev_suffix.as_ref().map(ToString::to_string));
            let licenses = &mut recipe.bundle.licenses;
            licenses.retain(|own| range.licenses.iter().all(|new| new.component != own.component));
            licenses.extend(range.licenses.iter().cloned());
        }
        if version_end.is_none() {
            let is_for_version = |text: &Template| text.mentions(VERSION_END);
            recipe.smoke.contents.retain(|check| !check.text.as_ref().is_some_and(is_for_version));
        }
        if os == Os::Windows {
            // Windows looks for a program's DLLs beside it.
            recipe.bundle.library_folder = None;
        }
        recipe.bundle.programs.retain(|program| !pin.lacks(program));
        recipe.bundle.targets.extend(pin.targets.clone());
        recipe
            .smoke
            .commands
            .retain(|command| command.programs().all(|program| !pin.lacks(program)));
        let name = name.parse().map_err(Error::cannot_run)?;
        Ok(Self { folder, policy, pins, request, pin, version_end, name, os, recipe, locations })
    }

    /// Whether this is a Windows build that `--os` did not ask for. Its unsupported jobs are then
    /// left out, instead of being errors.
    pub fn is_optional(&self) -> bool {
        self.os == Os::Windows && self.request.os.is_none()
    }

    /// The jobs for these GPUs, or all of the recipe's jobs if the list is empty.
    pub fn variants(&self, gpus: &[String]) -> Result<Vec<Variant>> {
        if self.recipe.rocm.is_some() {
            return self.rocm_variants(gpus);
        }
        Ok(vec![self.only_variant(gpus)?])
    }

    /// The published target that supports a GPU. Its SDK is not planned.
    pub fn variant_serving(&self, gpu: &str) -> Result<Variant> {
        if self.recipe.rocm.is_some() {
            self.rocm_variant_serving(gpu)
        } else if self.recipe.boards.is_empty() {
            // A recipe that names no board supports a machine with any GPU.
            self.only_variant(&[])
        } else {
            self.only_variant(&[gpu.to_owned()])
        }
    }

    /// The only job of a recipe without ROCm, named after its CPU. Each of `gpus` must be one of
    /// its boards.
    fn only_variant(&self, gpus: &[String]) -> Result<Variant> {
        let boards = &self.recipe.boards;
        let is_listed = |gpu: &str| boards.iter().any(|board| board.eq_ignore_ascii_case(gpu));
        if let Some(gpu) = gpus.iter().find(|gpu| !is_listed(gpu)) {
            return Err(Error::unknown("GPU", gpu, boards).within(&self.name));
        }
        Ok(Variant {
            target: self.recipe.toolchain.arch.to_string().parse().map_err(Error::cannot_run)?,
            isas: Vec::new(),
            values: Values::default(),
            rocm: None,
            sdk: None,
        })
    }

    /// The value of each placeholder that the recipe may use, `{tag}` included.
    pub fn values(&self, variant: &Variant) -> Result<Values> {
        let pin = &self.pin;
        // A tag has the date and the revision only once, so `{version}` omits them if `{date}` is
        // used.
        let mut version = if pin.date.is_some() && self.recipe.tag.mentions("date") {
            pin.tag.to_string()
        } else {
            pin.tag.release_version(pin.date, pin.revision)
        };
        version += &self.local_mark('-');
        let served = self.policy.gpus.processors().filter(|(isa, _)| variant.isas.contains(isa));
        let mut values = variant
            .values
            .clone()
            .with("bare-version", &version[pin.tag.len() - pin.tag.number().len()..])
            .with("version", &version)
            .with(Pin::UPSTREAM_TAG, &pin.tag)
            .with(Pin::BUILD_TAG, pin.build_tag())
            .with("number", pin.build_tag().number())
            .with("commit", pin.commit.short())
            .with("target", &variant.target)
            .with("isas", variant.isas.iter().join(";"))
            .with("products", served.map(|(_, processor)| &processor.products).join(", "));
        if let Some(text) = &self.version_end {
            values = values.with(VERSION_END, text);
        }
        if let Some(date) = pin.date {
            values = values.with("date", format!("{date}{}", pin.revision.suffix()));
        }
        let tag = self.tag(&variant.target, &values)?;
        Ok(values.with("tag", tag))
    }

    /// Whether a local checkout or an installed SDK replaces a pinned one.
    pub fn is_local(&self) -> bool {
        self.pin.from.is_local() || self.replaces_pinned_sdk()
    }

    /// The version suffix of a local build. It is empty for other builds.
    pub fn local_mark(&self, separator: char) -> String {
        if self.is_local() { format!("{separator}{}", super::LOCAL) } else { String::new() }
    }

    fn tag(&self, target: &Name, values: &Values) -> Result<Name> {
        let template = &self.recipe.tag;
        if template.mentions("date") && self.pin.date.is_none() {
            let pins = &self.pins.name;
            let pin = &self.recipe.pin;
            let cause =
                format!("it has `{{date}}`, but `{pin}` of the pin set `{pins}` has no date");
            return Err(self.locations.error("tag", cause).help(format!(
                "run `lock --update {pin}=branch:NAME`; or use `{{version}}`, which has the \
                 date if there is one"
            )));
        }
        if !["version", "bare-version", "date"].into_iter().any(|name| template.mentions(name)) {
            return Err(self
                .locations
                .error("tag", "it lacks `{version}`")
                .help("add it, so that each source and revision gets its own tag"));
        }
        let Some(given) = &self.request.tag else { return self.fill("tag", template, values) };
        if !template.mentions("target") {
            return Ok(given.clone());
        }
        let base = match self.target_suffix(given) {
            Some((base, suffix)) if suffix.eq_ignore_ascii_case(target) => base,
            Some((_, suffix)) => {
                return Err(cannot_run!("the tag {given} is for {suffix}, not for {target}")
                    .help("leave the target off the tag, and it is added for each GPU"));
            }
            None => given,
        };
        format!("{base}-{target}").parse().map_err(Error::cannot_run)
    }

    /// Splits a tag into its base and its target, for a recipe that has a tag for each target.
    fn target_suffix<'t>(&self, tag: &'t str) -> Option<(&'t str, &'t str)> {
        if !self.recipe.tag.mentions("target") {
            return None;
        }
        tag.rsplit_once('-').filter(|(_, suffix)| Gpus::is_target_name(suffix))
    }

    /// Fills in a template, and reports an error at the recipe key `key`.
    pub fn fill<T: FromStr<Err: Display>>(
        &self,
        key: &str,
        template: &Template,
        values: &Values,
    ) -> Result<T> {
        template.fill(values).map_err(|cause| self.locations.error(key, cause))
    }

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
            last_good: None,
            warnings: self.lost_patches().into_iter().chain(self.missing_reason()).collect(),
        })
    }

    fn lost_patches(&self) -> Option<String> {
        let lost = self.pin.lost_patches();
        if lost.is_empty() {
            return None;
        }
        Some(format!(
            "the `patches` of `{}` replace the inherited ones, so it is built without {}; add \
             patches with `extra-patches`, and drop them with `skip-patches`",
            self.recipe.pin,
            lost.iter().join(", ")
        ))
    }

    fn source(&self) -> Result<PlannedSource> {
        let pin = &self.pin;
        let patch = |name: &Name| {
            let list = if pin.extra_patches.contains(name) { "extra-patches" } else { "patches" };
            let key = format!("sources.{}.{list}", self.recipe.pin);
            let text =
                self.folder.patch(name).map_err(|error| self.pins.locations.locate(&key, error))?;
            Ok(Patch { name: name.clone(), sha256: Sha256::of(text) })
        };
        Ok(PlannedSource {
            pin: self.recipe.pin.clone(),
            tag: pin.tag.clone(),
            commit: pin.commit,
            build: if pin.tag.is_build() { None } else { pin.build },
            date: pin.date,
            revision: pin.revision,
            from: pin.from.clone(),
            cmake: pin.cmake.clone(),
            patches: pin.patches().into_iter().map(patch).collect::<Result<_>>()?,
        })
    }
}
