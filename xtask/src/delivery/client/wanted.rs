//! What a machine requires of an asset, and the detection of this machine's GPU, CPU and glibc.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::manifest::Asset;
use crate::formats::recipe::{Gpu, Policy};
use crate::formats::types::{CpuFeature, CpuLevel, Name, Os, Version};
use crate::gpu::{self, rocm};
use crate::sys::{Command, Error, Result};

pub struct Wanted<'a> {
    pub policy: &'a Policy,
    /// `None` if no GPU was named or detected. Only a CPU build suits such a machine.
    pub gpu: Option<String>,
    pub os: Os,
    pub rocm: Option<Version>,
    pub rocm_path: Option<&'a Utf8Path>,
    pub tag: Option<Name>,
    /// Also consider prereleases.
    pub prerelease: bool,
    /// The asset does not have to run on this machine.
    pub is_for_other_machine: bool,
}

impl Wanted<'_> {
    pub fn is_served_by(&self, asset: &Asset) -> Result<bool> {
        Ok(asset.os == self.os && self.suits_gpu(asset)? && self.suits_rocm(asset)?)
    }

    /// A reason not to install the asset even though it suits the GPU. `cpu` is the asset's minimum
    /// CPU level.
    pub fn obstacle(&self, asset: &Asset, cpu: &CpuLevel) -> Option<String> {
        if self.is_for_other_machine { None } else { self.why_it_cannot_run(asset, cpu) }
    }

    /// Says what this machine's CPU or C library lacks, if anything.
    pub fn why_it_cannot_run(&self, asset: &Asset, cpu: &CpuLevel) -> Option<String> {
        if !asset.arch.is_host() {
            let needed = asset.arch.cpu();
            let own = std::env::consts::ARCH;
            return Some(format!("is for {needed} CPUs, and this machine has {own}"));
        }
        if let Some(feature) = cpu.features().find(|feature| !cpu_has(*feature)) {
            return Some(format!("is built for {cpu}, and this machine's CPU lacks {feature}"));
        }
        let needed = asset.glibc.as_ref()?;
        let own = detect_glibc()?;
        if *needed > own {
            return Some(format!("needs glibc {needed}, and this machine has {own}"));
        }
        None
    }

    /// Whether `tag` is the requested one. A requested tag with no target suffix matches the tag of
    /// every target.
    pub fn has_tag(&self, tag: &str, asset: &Asset) -> bool {
        self.tag.as_ref().is_none_or(|wanted| {
            wanted.as_str() == tag || format!("{wanted}-{}", asset.target) == tag
        })
    }

    pub fn suits_gpu(&self, asset: &Asset) -> Result<bool> {
        if asset.gpus().next().is_none() {
            return Ok(true);
        }
        Ok(match self.policy.gpus.find(self.gpu.as_ref().ok_or_else(no_gpu_found)?)? {
            Gpu::Board(name, _) => asset.boards.contains(name),
            amd => amd.isas().iter().all(|isa| asset.isas.contains(isa)),
        })
    }

    fn suits_rocm(&self, asset: &Asset) -> Result<bool> {
        let Some(built_with) = &asset.rocm else { return Ok(true) };
        if asset.needs_rocm {
            return Ok(built_with.major_minor() == self.system_rocm()?.major_minor());
        }
        Ok(self.rocm.as_ref().is_none_or(|wanted| built_with.starts_with(wanted)))
    }

    pub fn system_rocm(&self) -> Result<Version> {
        if let Some(version) = &self.rocm {
            return Ok(version.clone());
        }
        rocm::installed_version(self.rocm_path, &self.policy.rocm).map_err(|error| {
            error
                .within("this build does not include ROCm")
                .help("install ROCm, or name it with --rocm-path or --rocm")
        })
    }
}

/// The value of `--gpu` that asks for detection.
pub const AUTO: &str = "auto";

/// Returns `gpu` unchanged, or this machine's GPU if it is `auto`.
pub fn named_gpu(gpu: &str, rocm_path: Option<&Utf8Path>, policy: &Policy) -> Result<String> {
    if !gpu.eq_ignore_ascii_case(AUTO) {
        return Ok(gpu.to_owned());
    }
    detect_gpu(rocm_path, policy).ok_or_else(no_gpu_found)
}

pub fn no_gpu_found() -> Error {
    Error::cannot_run(
        "no GPU was found by the kernel's KFD topology, the device tree, amd-smi or rocminfo",
    )
    .help("name one with --gpu, such as gfx1201 or q6a")
}

pub fn sysfs() -> Utf8PathBuf {
    std::env::var("CROSSDOCK_SYSFS").unwrap_or_else(|_| "/sys".to_owned()).into()
}

pub fn detect_gpu(rocm_path: Option<&Utf8Path>, policy: &Policy) -> Option<String> {
    gpu::detect(&sysfs(), rocm_path, policy)
}

/// `None` on a system with another C library.
fn detect_glibc() -> Option<Version> {
    let output =
        Command::new("getconf").arg("GNU_LIBC_VERSION").run(Duration::from_secs(30)).ok()?;
    Version::at_start_of(output.strip_prefix("glibc")?)
}

/// The levels are those of the x86-64 psABI.
#[cfg(target_arch = "x86_64")]
fn cpu_has(feature: CpuFeature) -> bool {
    macro_rules! has {
        ($($name:tt),+) => { $(std::arch::is_x86_feature_detected!($name))&&+ };
    }
    match feature {
        CpuFeature::V2 => has!("cmpxchg16b", "popcnt", "sse3", "ssse3", "sse4.1", "sse4.2"),
        CpuFeature::V3 => has!("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe"),
        CpuFeature::V4 => has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
        _ => false,
    }
}

#[cfg(target_arch = "aarch64")]
fn cpu_has(feature: CpuFeature) -> bool {
    use std::arch::is_aarch64_feature_detected as has;
    match feature {
        CpuFeature::Crc => has!("crc"),
        CpuFeature::Crypto => has!("aes") && has!("sha2"),
        CpuFeature::Lse => has!("lse"),
        CpuFeature::Rdma => has!("rdm"),
        CpuFeature::Rcpc => has!("rcpc"),
        CpuFeature::Fp16 => has!("fp16"),
        CpuFeature::Dotprod => has!("dotprod"),
        CpuFeature::I8mm => has!("i8mm"),
        CpuFeature::Bf16 => has!("bf16"),
        CpuFeature::Sve => has!("sve"),
        CpuFeature::Sve2 => has!("sve2"),
        _ => false,
    }
}

/// There are no releases for other architectures.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn cpu_has(_: CpuFeature) -> bool {
    false
}
