//! What a machine needs of an asset.

use camino::Utf8Path;

use super::detect;
use crate::formats::manifest::Asset;
use crate::formats::recipe::{Gpu, Policy};
use crate::formats::types::{CpuLevel, Name, Os, Version};
use crate::gpu::rocm;
use crate::sys::{Error, Result};

pub struct Wanted<'a> {
    pub policy: &'a Policy,
    /// `None` if none was named or found, which only a build for the CPU can serve.
    pub gpu: Option<String>,
    pub os: Os,
    pub rocm: Option<Version>,
    pub rocm_path: Option<&'a Utf8Path>,
    pub tag: Option<Name>,
    /// Prereleases count too.
    pub prerelease: bool,
    /// It need not run on this one.
    pub is_for_other_machine: bool,
}

impl Wanted<'_> {
    pub fn is_served_by(&self, asset: &Asset) -> Result<bool> {
        Ok(asset.os == self.os && self.suits_gpu(asset)? && self.suits_rocm(asset)?)
    }

    /// Why it must not be installed, though it may serve the GPU. `cpu` is the least that it needs.
    pub fn obstacle(&self, asset: &Asset, cpu: &CpuLevel) -> Option<String> {
        if self.is_for_other_machine { None } else { self.why_it_cannot_run(asset, cpu) }
    }

    /// What this machine's CPU or C library lacks.
    pub fn why_it_cannot_run(&self, asset: &Asset, cpu: &CpuLevel) -> Option<String> {
        if !asset.arch.is_host() {
            let (needed, own) = (asset.arch.cpu(), std::env::consts::ARCH);
            return Some(format!("is for {needed} CPUs, and this machine has {own}"));
        }
        if let Some(feature) = cpu.features().find(|feature| !detect::cpu_has(*feature)) {
            return Some(format!("is built for {cpu}, and this machine's CPU lacks {feature}"));
        }
        let (needed, own) = (asset.glibc.as_ref()?, detect::glibc()?);
        (*needed > own).then(|| format!("needs glibc {needed}, and this machine has {own}"))
    }

    /// A tag without a target stands for each target's.
    pub fn has_tag(&self, tag: &str, asset: &Asset) -> bool {
        self.tag
            .as_ref()
            .is_none_or(|wanted| **wanted == *tag || format!("{wanted}-{}", asset.target) == tag)
    }

    pub fn suits_gpu(&self, asset: &Asset) -> Result<bool> {
        if asset.gpus().next().is_none() {
            return Ok(true);
        }
        Ok(match self.policy.gpus.find(self.gpu.as_ref().ok_or_else(detect::none_found)?)? {
            Gpu::Board(name, _) => asset.boards.contains(name),
            amd => amd.isas().iter().all(|isa| asset.isas.contains(isa)),
        })
    }

    fn suits_rocm(&self, asset: &Asset) -> Result<bool> {
        let Some(built_with) = &asset.rocm else { return Ok(true) };
        Ok(match (&self.rocm, asset.needs_rocm) {
            (Some(wanted), false) => built_with.starts_with(wanted),
            (None, false) => true,
            (_, true) => built_with.major_minor() == self.system_rocm()?.major_minor(),
        })
    }

    pub fn system_rocm(&self) -> Result<Version> {
        let installed = || rocm::installed_version(self.rocm_path, &self.policy.rocm);
        self.rocm.clone().map_or_else(installed, Ok).map_err(|error: Error| {
            error
                .within("this build has no ROCm inside")
                .help("install ROCm, or name it with --rocm-path or --rocm")
        })
    }
}
