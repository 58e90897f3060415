//! Plans one job.

use itertools::Itertools;

use super::options::options;
use crate::formats::archive::Format;
use crate::formats::plan::{BuildPlan, Job, PlannedArchive, PlannedToolchain, Target};
use crate::formats::recipe::{Audit, Compiler};
use crate::formats::types::{Name, Os, Values, Version};
use crate::stages::audit;
use crate::sys::{Error, Result};
use crate::vendor::{self, Planner, SdkChoice, Variant};

impl Planner<'_> {
    pub fn job(&self, variant: Variant, values: &Values) -> Result<Job> {
        let (recipe, os) = (&self.recipe, self.os);
        self.require_suits_system(variant.sdk.is_some())?;
        // Wheels carry their own licences.
        if recipe.bundle.licenses.is_empty() && recipe.python.is_none() {
            return Err(self
                .places
                .error("bundle.licenses", "it is empty")
                .help("name the file of the source that holds its licence"));
        }
        let mut cmake = options(&recipe.cmake, values, &self.places, "cmake")?;
        let of_pin = format!("sources.{}.cmake", recipe.pin);
        cmake.extend(options(&self.pin.cmake, values, &self.pins.places, &of_pin)?);
        let (inputs, mut bundle) = (self.inputs(values)?, recipe.bundle.clone());
        cmake.extend(inputs.cmake);
        bundle.licenses.extend(inputs.licenses);
        let Variant { target, isas, sdk, .. } = variant;
        let sdk = sdk.as_ref();
        let glibc = self.glibc(sdk)?;
        let id = format!("{}-{os}-{target}{}", self.name, sdk.map_or("", |sdk| &sdk.id_suffix));
        let python = recipe.python.as_ref().zip(glibc).map(|(written, glibc)| {
            let values =
                sdk.iter().fold(values.clone(), |all, sdk| all.with_all(&sdk.python_values));
            self.python(written, &id, glibc, &values)
        });
        let mut smoke = self.smoke(values)?;
        smoke.root = smoke.root.or_else(|| sdk?.runtime.clone()).filter(|_| os == Os::Linux);
        // Shared files describe a package; only a recipe that names one makes it.
        let deb = recipe.deb.as_ref().filter(|_| os.has_packages());
        let deb = deb.and_then(|deb| Some((deb, deb.package.as_ref()?)));
        let job = Job {
            id: id.parse().map_err(Error::cannot_run)?,
            resources: self.resources(isas.len(), sdk)?,
            build: BuildPlan {
                tools: recipe.tools.clone(),
                toolchain: PlannedToolchain {
                    arch: recipe.toolchain.arch,
                    glibc: glibc.cloned(),
                    sysroot: recipe.toolchain.sysroot.clone().filter(|_| os == Os::Linux),
                    compiler: recipe.toolchain.compiler,
                    sdk: sdk.map(|sdk| sdk.planned.clone()),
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
            deb: deb.map(|(deb, name)| self.package(deb, name, values)).transpose()?,
            audit: self.audit(&target)?,
            smoke,
            target: Target {
                os,
                name: target,
                isas,
                boards: recipe.boards.iter().map(|board| self.board(board)).try_collect()?,
            },
        };
        self.require_a_gpu_for_its_tests(&job)?;
        Ok(job)
    }

    /// The board's name, as the table of GPUs spells it.
    fn board(&self, name: &str) -> Result<Name> {
        let known = self.policy.gpus.boards.keys();
        let found = known.clone().find(|board| board.eq_ignore_ascii_case(name)).cloned();
        found.ok_or_else(|| self.places.locate("boards", Error::unknown("board", name, known)))
    }

    fn glibc<'s>(&'s self, sdk: Option<&'s SdkChoice>) -> Result<Option<&'s Version>> {
        match (self.os, sdk.map(|sdk| &sdk.glibc).or(self.recipe.toolchain.glibc.as_ref())) {
            (Os::Windows, _) => Ok(None),
            (Os::Linux, None) => Err(self
                .places
                .error("toolchain", "it has no `glibc`")
                .help("state the oldest glibc that the result must run on")),
            (Os::Linux, stated) => Ok(stated),
        }
    }

    fn require_suits_system(&self, has_sdk: bool) -> Result<()> {
        let (recipe, is_windows) = (&self.recipe, self.os == Os::Windows);
        if !is_windows
            && !recipe.bundle.sysroot_libraries.is_empty()
            && recipe.toolchain.sysroot.is_none()
        {
            return Err(self
                .places
                .error("bundle.sysroot-libraries", "the recipe has no sysroot")
                .help("name their Debian packages in `toolchain.sysroot`"));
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
            .places
            .error(key, cause)
            .help("move it under the table of its system, [linux] or [windows]"))
    }

    pub fn archive(&self, values: &Values) -> Result<PlannedArchive> {
        let written = &self.recipe.archive;
        let name: Name = self.fill("archive.name", &written.name, values)?;
        Format::of(&name).map_err(|error| self.places.locate("archive.name", error))?;
        if let Some(size) = written.split {
            crate::formats::archive::parts::check(&name, size)
                .map_err(|error| self.places.locate("archive.split", error))?;
        }
        let top =
            written.top.as_ref().map(|top| self.fill("archive.top", top, values)).transpose()?;
        // With these endings, a pattern for the archive itself, such as `*.tar.gz`, matches neither.
        let companion = |is_wanted: bool, kind: &str| {
            let name = is_wanted.then(|| format!("{}-{kind}.tgz", Format::stem(&name)).parse());
            name.transpose().map_err(Error::cannot_run)
        };
        let symbols = companion(self.recipe.debug_symbols, "dbgsym")?;
        let tests = companion(self.recipe.smoke.operators.is_some(), "tests")?;
        Ok(PlannedArchive { name, top, split: written.split, symbols, tests })
    }

    fn audit(&self, target: &Name) -> Result<Audit> {
        let mut audit = self.recipe.audit.clone();
        if let Some(blanket) = audit.waivers.iter().find(|waiver| waiver.subjects.is_empty()) {
            return Err(self
                .places
                .error("audit.waivers", format!("the waiver for {} has no subject", blanket.path))
                .help("list the libraries, symbols or ISAs that it accepts"));
        }
        let apis = Vec::from_iter(vendor::STACKS.iter().filter_map(|stack| stack.api()));
        if let Some(api) = audit.apis.keys().find(|api| !apis.contains(&&***api)) {
            return Err(self.places.locate("audit.apis", Error::unknown("API", api, apis)));
        }
        let checks = audit::check_names();
        if let Some(waiver) = audit.waivers.iter().find(|each| !checks.contains(&&*each.check)) {
            let unknown = Error::unknown("check", &waiver.check, checks);
            return Err(self.places.locate("audit.waivers", unknown));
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
