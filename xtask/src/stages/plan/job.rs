//! Plans one job: its CMake options, extra inputs, archive, audit and CI runner.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::planner::{Planner, SdkChoice, Variant};
use super::smoke::service_test;
use crate::formats::archive::{Format, parts};
use crate::formats::plan::{
    BuildPlan, Job, PlannedArchive, PlannedInput, PlannedSdk, PlannedToolchain, Resources, Target,
};
use crate::formats::recipe::{
    Audit, Compiler, InputOrigin, InputSpec, KeyLocations, License, OptionValue, Options,
};
use crate::formats::types::{GpuKind, Name, Os, Size, Template, Values, Version};
use crate::stages::audit;
use crate::sys::{Error, Result};

impl Planner<'_> {
    pub fn job(&self, variant: Variant, values: &Values) -> Result<Job> {
        let recipe = &self.recipe;
        let os = self.os;
        self.require_suits_system(variant.sdk.is_some())?;
        // A Python bundle needs no list, because wheels include their licences.
        if recipe.bundle.licenses.is_empty() && recipe.python.is_none() {
            return Err(self
                .locations
                .error("bundle.licenses", "it is empty")
                .help("name the source's licence file"));
        }
        let mut cmake = options(&recipe.cmake, values, &self.locations, "cmake")?;
        let of_pin = format!("sources.{}.cmake", recipe.pin);
        cmake.extend(options(&self.pin.cmake, values, &self.pins.locations, &of_pin)?);
        let inputs = self.inputs(values)?;
        let mut bundle = recipe.bundle.clone();
        cmake.extend(inputs.cmake);
        bundle.licenses.extend(inputs.licenses);
        let Variant { target, isas, sdk, .. } = variant;
        let sdk = sdk.as_ref();
        let glibc = self.glibc(sdk)?;
        let id = format!("{}-{os}-{target}{}", self.name, sdk.map_or("", |sdk| &sdk.id_suffix));
        let python = recipe.python.as_ref().zip(glibc).map(|(written, glibc)| {
            let mut values = values.clone();
            if let Some(sdk) = sdk {
                values = values.with_all(&sdk.python_values);
            }
            self.python(written, &id, glibc, &values)
        });
        let mut smoke = self.smoke(values)?;
        if os != Os::Linux {
            smoke.root = None;
        } else if smoke.root.is_none() {
            smoke.root = sdk.and_then(|sdk| sdk.runtime.clone());
        }
        // A shared file may fill in `[deb]`, but only a recipe with `deb.package` makes a package.
        let deb = match &recipe.deb {
            Some(deb) if os.has_packages() => deb.package.as_ref().map(|name| (deb, name)),
            _ => None,
        };
        let deb = deb.map(|(deb, name)| self.package(deb, name, values)).transpose()?;
        if let Some(service) = deb.as_ref().and_then(|package| package.service.as_ref()) {
            smoke.commands.extend(service_test(service));
        }
        let mut job = Job {
            id: id.parse().map_err(Error::cannot_run)?,
            resources: self.resources(isas.len(), sdk)?,
            build: BuildPlan {
                tools: recipe.tools.clone(),
                toolchain: PlannedToolchain {
                    arch: recipe.toolchain.arch,
                    glibc: glibc.cloned(),
                    sysroot: if os == Os::Linux { recipe.toolchain.sysroot.clone() } else { None },
                    compiler: recipe.toolchain.compiler,
                    rocm: sdk.map(|sdk| sdk.planned.clone()),
                },
                cmake,
                fatal_messages: recipe.fatal_messages.clone(),
                inputs: inputs.planned,
                debug_symbols: recipe.debug_symbols,
                device_targets: sdk.map(|sdk| sdk.device_targets.clone()).unwrap_or_default(),
                python: python.transpose()?,
            },
            bundle,
            archive: self.archive(values)?,
            deb,
            audit: self.audit(&target)?,
            smoke,
            target: Target {
                os,
                name: target,
                isas,
                boards: recipe.boards.iter().map(|board| self.board(board)).try_collect()?,
                gpu_kind: GpuKind::None,
            },
        };
        job.target.decide_gpu_kind(&job.audit);
        self.require_a_gpu_for_its_tests(&job)?;
        Ok(job)
    }

    /// The board's name, as the table of GPUs spells it.
    fn board(&self, name: &str) -> Result<Name> {
        let known = self.policy.gpus.boards.keys();
        let found = known.clone().find(|board| board.eq_ignore_ascii_case(name)).cloned();
        found.ok_or_else(|| self.locations.locate("boards", Error::unknown("board", name, known)))
    }

    /// The oldest glibc that the job's programs must run on. `None` for Windows.
    fn glibc<'s>(&'s self, sdk: Option<&'s SdkChoice>) -> Result<Option<&'s Version>> {
        match (self.os, sdk.map(|sdk| &sdk.glibc).or(self.recipe.toolchain.glibc.as_ref())) {
            (Os::Windows, _) => Ok(None),
            (Os::Linux, None) => Err(self
                .locations
                .error("toolchain", "it has no `glibc`")
                .help("state the oldest glibc that the result must run on")),
            (Os::Linux, stated) => Ok(stated),
        }
    }

    /// Rejects recipe settings that the job's operating system does not support.
    fn require_suits_system(&self, has_sdk: bool) -> Result<()> {
        let recipe = &self.recipe;
        let is_windows = self.os == Os::Windows;
        if !is_windows
            && !recipe.bundle.sysroot_libraries.is_empty()
            && recipe.toolchain.sysroot.is_none()
        {
            return Err(self
                .locations
                .error("bundle.sysroot-libraries", "the recipe has no sysroot")
                .help("name their Debian packages in `toolchain.sysroot`"));
        }
        if recipe.bundle.library_folder.is_some() && (has_sdk || recipe.python.is_some()) {
            return Err(self
                .locations
                .error("bundle.library-folder", "a ROCm or Python bundle has a fixed layout")
                .help("remove it"));
        }
        if !recipe.bundle.data.is_empty() && recipe.python.is_some() {
            return Err(self
                .locations
                .error("bundle.data", "a Python bundle takes its files from wheels")
                .help("remove it"));
        }
        let (key, cause) = if recipe.toolchain.compiler == Compiler::Sdk && !(is_windows && has_sdk)
        {
            ("toolchain.compiler", "`sdk` is only for builds for Windows that have an SDK")
        } else if is_windows && recipe.python.is_some() {
            ("python", "a Python bundle is for Linux only")
        } else if recipe.debug_symbols && (is_windows || recipe.python.is_some()) {
            ("debug-symbols", "only a CMake project for Linux can have them")
        } else if recipe.smoke.operators.is_some() && (is_windows || recipe.python.is_some()) {
            ("smoke.operators", "only a CMake project for Linux can have them")
        } else if is_windows && recipe.smoke.emulated_cpus().next().is_some() {
            ("smoke.cpus", "qemu runs only Linux programs")
        } else {
            return Ok(());
        };
        Err(self
            .locations
            .error(key, cause)
            .help("move it under the table of its system, [linux] or [windows]"))
    }

    pub fn archive(&self, values: &Values) -> Result<PlannedArchive> {
        let written = &self.recipe.archive;
        let name: Name = self.fill("archive.name", &written.name, values)?;
        Format::of(&name).map_err(|error| self.locations.locate("archive.name", error))?;
        if let Some(size) = written.split {
            parts::check(&name, size)
                .map_err(|error| self.locations.locate("archive.split", error))?;
        }
        let top =
            written.top.as_ref().map(|top| self.fill("archive.top", top, values)).transpose()?;
        // These end in `.tgz`, so that a pattern such as `*.tar.gz` matches only the main archive.
        let companion = |is_wanted: bool, kind: &str| {
            if !is_wanted {
                return Ok(None);
            }
            format!("{}-{kind}.tgz", Format::stem(&name))
                .parse()
                .map(Some)
                .map_err(Error::cannot_run)
        };
        let symbols = companion(self.recipe.debug_symbols, "dbgsym")?;
        let smoke = &self.recipe.smoke;
        let has_samples = smoke.all_commands().any(|command| command.mentions(BuildPlan::SOURCE));
        let tests = companion(smoke.operators.is_some() || has_samples, "tests")?;
        Ok(PlannedArchive { name, top, split: written.split, symbols, tests })
    }

    fn audit(&self, target: &Name) -> Result<Audit> {
        let mut audit = self.recipe.audit.clone();
        if let Some(blanket) = audit.waivers.iter().find(|waiver| waiver.subjects.is_empty()) {
            return Err(self
                .locations
                .error("audit.waivers", format!("the waiver for {} has no subject", blanket.path))
                .help("list the libraries, symbols or ISAs that it accepts"));
        }
        let apis = [GpuKind::VULKAN_API];
        if let Some(api) = audit.apis.keys().find(|api| !apis.contains(&api.as_str())) {
            return Err(self.locations.locate("audit.apis", Error::unknown("API", api, apis)));
        }
        let checks = audit::check_names();
        if let Some(waiver) =
            audit.waivers.iter().find(|each| !checks.contains(&each.check.as_str()))
        {
            let unknown = Error::unknown("check", &waiver.check, checks);
            return Err(self.locations.locate("audit.waivers", unknown));
        }
        audit.waivers.retain(|waiver| {
            waiver.targets.is_empty()
                || waiver.targets.iter().any(|each| each.eq_ignore_ascii_case(target))
        });
        audit.waivers.retain(|waiver| {
            waiver.pins.is_empty() || waiver.pins.iter().any(|set| self.pins.lineage.contains(set))
        });
        Ok(audit)
    }
}

/// Turns the options of the recipe table `table` into the text that CMake gets.
fn options(
    written: &Options,
    values: &Values,
    locations: &KeyLocations,
    table: &str,
) -> Result<BTreeMap<Name, String>> {
    let values = &values.clone().deferring([BuildPlan::SOURCE]);
    let resolve = |(name, value): (&Name, &OptionValue)| {
        let value = match value {
            OptionValue::Switch(true) => "ON".to_owned(),
            OptionValue::Switch(false) => "OFF".to_owned(),
            OptionValue::Number(number) => number.to_string(),
            OptionValue::Text(text) => text
                .fill(values)
                .map_err(|cause| locations.error(&format!("{table}.{name}"), cause))?,
        };
        Ok((name.clone(), value))
    };
    written.iter().map(resolve).collect()
}

/// GitHub stops a job after six hours.
const MAX_MINUTES: u32 = 6 * 60;

impl Planner<'_> {
    /// The disk space that a job needs, and the CI runners that it gets.
    fn resources(&self, isas: usize, sdk: Option<&SdkChoice>) -> Result<Resources> {
        let disk_for = |isas: usize| {
            let per_isa = self.recipe.disk_per_isa.map_or(0, |each| each.0);
            Size(self.recipe.disk.0.saturating_add(per_isa.saturating_mul(isas as u64)))
        };
        // Such device code is compiled in a separate CI job for each ISA, before the job that links
        // it.
        let is_compiled_apart = sdk.is_some_and(|sdk| !sdk.device_targets.is_empty());
        let runner_for = |isas, sdk: Option<&PlannedSdk>| {
            let disk = sdk.and_then(|sdk| sdk.disk).into_iter().chain([disk_for(isas)]);

            self.runner(disk.sum(), if is_compiled_apart { 1 } else { isas })
        };
        Ok(Resources {
            disk: disk_for(isas),
            runner: Some(runner_for(isas, sdk.map(|sdk| &sdk.planned))?),
            device_runner: sdk.map(|sdk| runner_for(1, Some(&sdk.for_one_isa))).transpose()?,
        })
    }

    /// The first runner with enough disk space, and enough cores to finish in time without ccache.
    fn runner(&self, disk: Size, isas: usize) -> Result<Name> {
        let minutes = self.recipe.cpu_minutes.saturating_mul(isas.max(1) as u32);
        let fits = self.policy.runners.runners.iter().find(|runner| {
            runner.os == self.recipe.toolchain.compiler.host()
                && runner.disk >= disk
                && minutes <= runner.cores.saturating_mul(MAX_MINUTES)
        });
        fits.map_or("self-hosted", |runner| &runner.label)
            .parse()
            .map_err(|cause| self.locations.error("disk", cause))
    }
}

/// A job's inputs, with the CMake options and licences that they add.
#[derive(Default)]
struct Inputs {
    planned: Vec<PlannedInput>,
    cmake: BTreeMap<Name, String>,
    licenses: Vec<License>,
}

impl Planner<'_> {
    fn inputs(&self, values: &Values) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for (name, spec) in &self.recipe.inputs {
            let key = format!("inputs.{name}");
            if let InputOrigin::Archive { sha256: None, .. } = spec.from {
                return Err(self.locations.error(&key, "it has no `sha256`").help(
                    "write the archive's digest here; or move the input to the source's pin, \
                     where `lock --resolve` fills it in",
                ));
            }
            self.add_input(&mut inputs, name, spec, values, &self.locations, &key)?;
        }
        for (name, spec) in &self.pin.inputs {
            let key = format!("sources.{}.inputs.{name}", self.recipe.pin);
            self.add_input(&mut inputs, name, spec, values, &self.pins.locations, &key)?;
        }
        Ok(inputs)
    }

    /// `places` and `key` say where the input is defined, for errors.
    fn add_input(
        &self,
        inputs: &mut Inputs,
        name: &Name,
        spec: &InputSpec,
        values: &Values,
        locations: &KeyLocations,
        key: &str,
    ) -> Result<()> {
        if spec.os.is_some_and(|os| os != self.os) {
            return Ok(());
        }
        let refuse = |cause: String, remedy| Err(locations.error(key, cause).help(remedy));
        if self.recipe.python.is_some() {
            return refuse(
                "a Python bundle takes no inputs".to_owned(),
                "name a wheel in `python.requirements`",
            );
        }
        if spec.libraries.is_some() && spec.licenses.is_empty() {
            return refuse(
                "it has `libraries` to ship, and no `licenses`".to_owned(),
                "name the input's licence file for those libraries",
            );
        }
        let Some(into) = &spec.into else {
            return refuse(
                "it has no `into`".to_owned(),
                "name the folder of the source that receives it; or remove the input, if this \
                 version of the source has no use for it",
            );
        };
        let contains = |outer: &str, inner: &str| camino::Utf8Path::new(inner).starts_with(outer);
        let overlaps =
            |other: &&PlannedInput| contains(&other.into, into) || contains(into, &other.into);
        if let Some(other) = inputs.planned.iter().find(overlaps) {
            return refuse(
                format!("its folder overlaps that of the input `{}`", other.name),
                "give each input a separate `into`",
            );
        }

        let mut values = values.clone();
        if let Some(version) = &spec.version {
            values = values.with(InputSpec::VERSION, version);
        }
        let values = &values;
        let mut from = spec.from.clone();
        let templates: Vec<&mut Template> = match &mut from {
            InputOrigin::Archive { url, folder, .. } => [url].into_iter().chain(folder).collect(),
            InputOrigin::Npm { env, .. } => env.values_mut().collect(),
            InputOrigin::Conda(_) => Vec::new(),
        };
        for template in templates {
            *template = template
                .fill(values)
                .map_err(|cause| locations.error(&format!("{key}.from"), cause))?;
        }
        inputs.cmake.extend(options(&spec.cmake, values, locations, &format!("{key}.cmake"))?);
        for license in &spec.licenses {
            let file = format!("{into}/{}", license.file).parse().map_err(Error::cannot_run)?;
            inputs.licenses.push(License { file, ..license.clone() });
        }
        let InputSpec { programs, libraries, npm_licenses, .. } = spec.clone();
        inputs.planned.push(PlannedInput {
            name: name.clone(),
            from,
            into: into.clone(),
            programs,
            libraries,
            npm_licenses,
        });
        Ok(())
    }
}
