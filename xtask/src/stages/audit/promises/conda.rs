//! A conda package names its platform and its dependencies in info/index.json.

use super::{arch_in, json_at, needed_from_outside, stem};
use crate::formats::artifact::{Claims, GccLimit, View};
use crate::formats::types::{Os, Version};

const INDEX: &str = "info/index.json";

pub fn os(view: &View) -> Option<Os> {
    match json_at(view, INDEX)["subdir"].as_str()?.split('-').next()? {
        "linux" => Some(Os::Linux),
        "win" => Some(Os::Windows),
        _ => None,
    }
}

pub fn add(view: &View, claims: &mut Claims) {
    let index = json_at(view, INDEX);
    let platform = index["subdir"].as_str().unwrap_or_default();
    claims.has_no_binaries = platform == "noarch";
    claims.arch = claims.arch.or(arch_in(platform));
    let depends = Vec::from_iter(
        index["depends"].as_array().into_iter().flatten().filter_map(|each| each.as_str()),
    );
    let least = |name: &str| {
        depends.iter().find_map(|each| {
            Version::at_start_of(each.strip_prefix(name)?.trim_start().strip_prefix(">=")?)
        })
    };
    claims.glibc = claims.glibc.take().or(least("__glibc"));
    // The environment has a libstdc++ of its own, of the latest GCC.
    claims.gcc = GccLimit::None;
    let level = least("_x86_64-microarch-level")
        .and_then(|level| format!("v{}", level.major()).parse().ok());
    claims.cpu = claims.cpu.take().or(level);

    let packages = depends
        .iter()
        .filter_map(|each| each.split(' ').next())
        .filter(|name| !name.starts_with('_'));
    let stems = Vec::from_iter(packages.map(stem));
    claims.has_unknown_dependencies =
        stems.iter().any(|name| !["gcc", "gccng", "stdcxx", "stdcxxng"].contains(&&**name));
    let is_named = |library: &&str| stems.contains(&stem(library));
    claims
        .host_libraries
        .extend(needed_from_outside(view).into_iter().filter(is_named).map(str::to_owned));
}
