//! Which AMD GPU this machine has.

use std::time::Duration;

use camino::Utf8Path;
use itertools::Itertools;

use super::sdk;
use crate::formats::recipe::Policy;
use crate::formats::types::Isa;
use crate::sys::{Command, files};

/// Each is run by its path under the ROCm root, since PATH may lead to another ROCm's.
const TOOLS: [(&str, &[&str]); 2] = [("bin/amd-smi", &["static", "--asic"]), ("bin/rocminfo", &[])];

/// A discrete GPU wins over an integrated one.
pub fn best(isas: Vec<Isa>, policy: &Policy) -> Option<String> {
    // An ISA that the table lacks is likely new and discrete. It then gets the error that says so.
    let is_integrated =
        |isa: &Isa| policy.gpus.processors().any(|(known, each)| known == isa && each.integrated);
    isas.into_iter().min_by_key(is_integrated).map(|isa| isa.to_string())
}

pub fn from_kernel(sysfs: &Utf8Path) -> Vec<Isa> {
    let nodes = sysfs.join("class/kfd/kfd/topology/nodes");
    let names = files::list(&nodes).unwrap_or_default();
    let numbers = names.iter().filter_map(|name| name.parse().ok()).sorted();

    let isa = |node: u32| {
        let properties = files::read_text(&nodes.join(format!("{node}/properties"))).ok()?;
        let version = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "));
        Isa::from_kfd_version(version?.trim().parse().ok()?)
    };
    numbers.filter_map(isa).collect()
}

pub fn from_tools(rocm_path: Option<&Utf8Path>, policy: &Policy) -> Option<Vec<Isa>> {
    let root = sdk::locate(rocm_path, &policy.rocm).ok()?;
    TOOLS.iter().find_map(|(tool, arguments)| {
        let said =
            Command::new(root.join(tool)).args(*arguments).run(Duration::from_secs(30)).ok()?;
        Some(Vec::from_iter(Isa::all_in(&said))).filter(|isas| !isas.is_empty())
    })
}
