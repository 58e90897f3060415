//! Plans one job.

use std::collections::BTreeMap;

use super::planner::Planner;
use super::sdk::PinnedSdk;
use super::targets::Target;
use super::{Archive, Job, Rocm, Toolchain};
use crate::archive::Format;
use crate::error::{Error, Result};
use crate::manifest::CHECKS;
use crate::recipe::{Audit, Compiler, OptionValue, Options, Places};
use crate::types::{Name, Os, Size, Values, Version};

impl Planner<'_> {
    pub fn job(&self, target: &Target, sdk: Option<PinnedSdk>, values: &Values) -> Result<Job> {
        let (recipe, os) = (&self.recipe, self.os);
        self.require_suits_system()?;
        // Wheels carry their own.
        if recipe.bundle.licenses.is_empty() && recipe.python.is_none() {
            return Err(self
                .places
                .error("bundle.licenses", "it is empty")
                .help("name the file of the source that holds its licence"));
        }
        let mut cmake = options(&recipe.cmake, values, &self.places, "cmake")?;
        cmake.extend(options(
            &self.pin.cmake,
            values,
            &self.pins.places,
            &format!("sources.{}.cmake", recipe.pin),
        )?);
        let glibc = self.glibc(sdk)?;
        let rocm = sdk.map(|sdk| self.rocm(sdk, target)).transpose()?;

        let mut id = format!("{}-{os}-{}", self.name, target.name);
        if let Some(rocm) = rocm.as_ref().filter(|rocm| !rocm.bundled) {
            id += &format!("-rocm{}", rocm.version.major_minor());
        }
        let python = recipe.python.as_ref().zip(glibc).map(|(written, glibc)| {
            self.python(written, &id, glibc, &self.wheel_values(rocm.as_ref(), target, values)?)
        });
        let mut smoke = self.smoke(values)?;
        smoke.root = smoke.root.or_else(|| sdk?.1.runtime.clone()).filter(|_| os == Os::Linux);
        // Shared files describe a package; only a recipe that names one makes it.
        let deb = recipe
            .deb
            .as_ref()
            .and_then(|deb| Some((deb, deb.package.as_ref()?)))
            .filter(|_| os.has_packages());
        let disk_for = |isas: usize| {
            Size(recipe.disk.0.saturating_add(
                recipe.disk_per_isa.map_or(0, |each| each.0.saturating_mul(isas as u64)),
            ))
        };
        let disk = disk_for(target.isas.len());
        let with_sdk = |disk: Size, rocm: Option<&Rocm>| {
            rocm.and_then(|rocm| rocm.disk).into_iter().chain([disk]).sum()
        };
        // One ISA takes only its family's SDK.
        let family = target.isas.first().and_then(|isa| self.policy.gpus.family_of(isa));
        let one_isa =
            Target { sdk_family: family.map(|family| family.sdk.clone()), ..target.clone() };
        let device_sdk = sdk.map(|sdk| self.rocm(sdk, &one_isa)).transpose()?;
        Ok(Job {
            id: id.parse().map_err(Error::cannot_run)?,
            os,
            target: target.name.clone(),
            isas: target.isas.clone(),
            boards: recipe.boards.iter().map(|board| self.board(board)).collect::<Result<_>>()?,
            disk,
            runner: Some(self.runner(with_sdk(disk, rocm.as_ref()), target.isas.len())?),
            device_runner: device_sdk
                .map(|rocm| self.runner(with_sdk(disk_for(1), Some(&rocm)), 1))
                .transpose()?,
            tools: recipe.tools.clone(),
            toolchain: Toolchain {
                arch: recipe.toolchain.arch,
                glibc: glibc.cloned(),
                sysroot: recipe.toolchain.sysroot.clone().filter(|_| os == Os::Linux),
                compiler: recipe.toolchain.compiler,
                rocm,
            },
            cmake,
            device_targets: recipe
                .rocm
                .iter()
                .flat_map(|rocm| rocm.device_targets.clone())
                .collect(),
            python: python.transpose()?,
            bundle: recipe.bundle.clone(),
            archive: self.archive(values)?,
            deb: deb.map(|(deb, name)| self.package(deb, name, values)).transpose()?,
            audit: self.audit(&target.name)?,
            smoke,
        })
    }

    /// As the table of GPUs spells it.
    fn board(&self, name: &str) -> Result<Name> {
        let known = self.policy.gpus.boards.keys();
        let found = known.clone().find(|board| board.eq_ignore_ascii_case(name)).cloned();
        found.ok_or_else(|| self.places.locate("boards", Error::unknown("board", name, known)))
    }

    fn glibc<'s>(&'s self, sdk: Option<PinnedSdk<'s>>) -> Result<Option<&'s Version>> {
        match (self.os, sdk.map(|(_, pin)| &pin.glibc).or(self.recipe.toolchain.glibc.as_ref())) {
            (Os::Windows, _) => Ok(None),
            (Os::Linux, None) => Err(self
                .places
                .error("toolchain", "it has no `glibc`")
                .help("state the oldest glibc that the result must run on")),
            (Os::Linux, stated) => Ok(stated),
        }
    }

    fn require_suits_system(&self) -> Result<()> {
        let (recipe, is_windows) = (&self.recipe, self.os == Os::Windows);
        let (key, cause) = if recipe.toolchain.compiler == Compiler::Sdk
            && !(is_windows && recipe.rocm.is_some())
        {
            ("toolchain.compiler", "`sdk` is for ROCm builds for Windows")
        } else if is_windows && recipe.python.is_some() {
            ("python", "a Python bundle is for Linux only")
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

    pub fn archive(&self, values: &Values) -> Result<Archive> {
        let written = &self.recipe.archive;
        let name: Name = self.fill("archive.name", &written.name, values)?;
        Format::of(&name).map_err(|error| self.places.locate("archive.name", error))?;
        if let Some(size) = written.split {
            crate::archive::parts::check(&name, size)
                .map_err(|error| self.places.locate("archive.split", error))?;
        }
        let top =
            written.top.as_ref().map(|top| self.fill("archive.top", top, values)).transpose()?;
        Ok(Archive { name, top, split: written.split })
    }

    fn audit(&self, target: &Name) -> Result<Audit> {
        let mut audit = self.recipe.audit.clone();
        if let Some(blanket) = audit.waivers.iter().find(|waiver| waiver.subjects.is_empty()) {
            return Err(self
                .places
                .error("audit.waivers", format!("the waiver for {} has no subject", blanket.path))
                .help("list the libraries, symbols or ISAs that it accepts"));
        }
        if let Some(waiver) = audit.waivers.iter().find(|each| !CHECKS.contains(&&*each.check)) {
            let unknown = Error::unknown("check", &waiver.check, CHECKS);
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
