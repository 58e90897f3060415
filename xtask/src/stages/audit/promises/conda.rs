//! What a conda package's index promises.

use super::{json_at, needed_from_outside, platform, stem};
use crate::formats::artifact::{Claims, GccLimit, Libc, Platform, View};
use crate::formats::recipe::Policy;
use crate::formats::types::{Glob, Os, Version};

/// The file in which a conda package names its platform and its dependencies.
const CONDA_INDEX: &str = "info/index.json";

/// The packages that hold the Visual C++ runtime.
const VISUAL_CXX: [&str; 2] = ["vc14_runtime", "vs2015_runtime"];

pub fn platforms(view: &View) -> Vec<Platform> {
    match json_at(view, CONDA_INDEX)["subdir"].as_str() {
        None | Some("noarch") => Vec::new(),
        Some(subdir) => {
            let platform = platform(subdir);
            let libc = (platform.os == Some(Os::Linux)).then_some(Libc::Glibc);
            vec![Platform { libc, ..platform }]
        }
    }
}

pub fn add_claims(view: &View, policy: &Policy, claims: &mut Claims) {
    let index = json_at(view, CONDA_INDEX);
    claims.is_for_any_platform = index["subdir"] == "noarch";
    claims.has_no_binaries = claims.is_for_any_platform;
    let depends: Vec<_> = index["depends"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|each| each.as_str())
        .collect();
    let minimum = |name: &str| {
        depends.iter().find_map(|each| {
            Version::at_start_of(each.strip_prefix(name)?.trim_start().strip_prefix(">=")?)
        })
    };
    claims.glibc = claims.glibc.take().or(minimum("__glibc"));
    // A conda environment has its own libstdc++, from the latest GCC.
    claims.gcc = GccLimit::None;
    let level = minimum("_x86_64-microarch-level")
        .and_then(|level| format!("v{}", level.major()).parse().ok());
    claims.cpu = claims.cpu.take().or(level);

    let packages = depends
        .iter()
        .filter_map(|each| each.split(' ').next())
        .filter(|name| !name.starts_with('_'));
    let has_visual_cxx = packages.clone().any(|name| VISUAL_CXX.contains(&name));
    let stems: Vec<_> = packages.map(stem).collect();
    claims.has_unknown_dependencies =
        stems.iter().any(|name| !["gcc", "gccng", "stdcxx", "stdcxxng"].contains(&name.as_str()));
    let is_supplied = |library: &String| {
        stems.contains(&stem(library))
            || (library == "libz.so.1" && stems.iter().any(|name| name == "zlib"))
            || (has_visual_cxx && Glob::any(&policy.windows.redistributable, library))
    };
    claims.host_libraries.extend(needed_from_outside(view, policy).into_iter().filter(is_supplied));
}
