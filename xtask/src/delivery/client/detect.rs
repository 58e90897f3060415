//! Which GPU and C library this machine has.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::recipe::Policy;
use crate::formats::types::Version;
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
