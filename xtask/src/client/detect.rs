//! Which GPU and C library this machine has.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::exec::Command;
use crate::files;
use crate::recipe::Policy;
use crate::toolchain::rocm;
use crate::types::{Isa, Version};

pub const AUTO: &str = "auto";

/// Each is run by its path under the ROCm root, since PATH may lead to another ROCm's.
const TOOLS: [(&str, &[&str]); 2] = [("bin/amd-smi", &["static", "--asic"]), ("bin/rocminfo", &[])];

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

pub fn this_machine(rocm_path: Option<&Utf8Path>, policy: &Policy) -> Option<String> {
    let sysfs =
        Utf8PathBuf::from(std::env::var("CROSSDOCK_SYSFS").unwrap_or_else(|_| "/sys".to_owned()));
    let best = |isas: Vec<Isa>| {
        // One that the table lacks is likely new, and discrete; it then gets the error that says so.
        let is_integrated = |isa: &Isa| {
            policy.gpus.processors().any(|(known, each)| known == isa && each.integrated)
        };
        isas.into_iter().min_by_key(is_integrated).map(|isa| isa.to_string())
    };
    best(from_kernel(&sysfs))
        .or_else(|| board(&sysfs, policy))
        .or_else(|| best(from_tools(rocm_path, policy)?))
}

/// `None` on a system with another C library.
pub fn glibc() -> Option<Version> {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").run(Duration::from_secs(30)).ok()?;
    Version::at_start_of(said.strip_prefix("glibc")?)
}

fn from_kernel(sysfs: &Utf8Path) -> Vec<Isa> {
    let nodes = sysfs.join("class/kfd/kfd/topology/nodes");
    let mut numbers: Vec<u32> = files::list(&nodes)
        .unwrap_or_default()
        .iter()
        .filter_map(|name| name.parse().ok())
        .collect();
    numbers.sort();
    let isa = |node: u32| {
        let properties = files::read_text(&nodes.join(format!("{node}/properties"))).ok()?;
        let version: u32 = properties
            .lines()
            .find_map(|line| line.strip_prefix("gfx_target_version "))?
            .trim()
            .parse()
            .ok()?;
        Isa::from_kfd_version(version)
    };
    numbers.into_iter().filter_map(isa).collect()
}

fn board(sysfs: &Utf8Path, policy: &Policy) -> Option<String> {
    let compatible = files::read_text(&sysfs.join("firmware/devicetree/base/compatible")).ok()?;
    let known = |entry: &str| {
        policy
            .gpus
            .boards
            .iter()
            .find(|(_, board)| board.device_tree.iter().any(|each| each == entry))
    };
    compatible.split('\0').find_map(known).map(|(name, _)| name.to_string())
}

fn from_tools(rocm_path: Option<&Utf8Path>, policy: &Policy) -> Option<Vec<Isa>> {
    let root = rocm::locate(rocm_path, &policy.rocm).ok()?;
    TOOLS.iter().find_map(|(tool, arguments)| {
        let said =
            Command::new(root.join(tool)).args(*arguments).run(Duration::from_secs(30)).ok()?;
        Some(Vec::from_iter(Isa::all_in(&said))).filter(|isas| !isas.is_empty())
    })
}
