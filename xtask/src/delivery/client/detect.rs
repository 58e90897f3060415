//! Which GPU, CPU and C library this machine has.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::recipe::Policy;
use crate::formats::types::{CpuFeature, Version};
use crate::gpu;
use crate::sys::{Command, Error, Result};

pub const AUTO: &str = "auto";

/// The name as it was given, or for `auto` this machine's GPU.
pub fn named(gpu: &str, rocm_path: Option<&Utf8Path>, policy: &Policy) -> Result<String> {
    if !gpu.eq_ignore_ascii_case(AUTO) {
        return Ok(gpu.to_owned());
    }
    this_machine(rocm_path, policy).ok_or_else(none_found)
}

pub fn none_found() -> Error {
    Error::cannot_run(
        "no GPU was found by the kernel's KFD topology, the device tree, amd-smi or rocminfo",
    )
    .help("name one with --gpu, such as gfx1201 or q6a")
}

pub fn sysfs() -> Utf8PathBuf {
    std::env::var("CROSSDOCK_SYSFS").unwrap_or_else(|_| "/sys".to_owned()).into()
}

pub fn this_machine(rocm_path: Option<&Utf8Path>, policy: &Policy) -> Option<String> {
    gpu::detect(&sysfs(), rocm_path, policy)
}

/// `None` on a system with another C library.
pub fn glibc() -> Option<Version> {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").run(Duration::from_secs(30)).ok()?;
    Version::at_start_of(said.strip_prefix("glibc")?)
}

/// The levels are those of the x86-64 psABI.
#[cfg(target_arch = "x86_64")]
pub fn cpu_has(feature: CpuFeature) -> bool {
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
pub fn cpu_has(feature: CpuFeature) -> bool {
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

/// No release is for such a CPU.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn cpu_has(_: CpuFeature) -> bool {
    false
}
