//! A Debian package's Depends gives its outside libraries, and their least versions.

use super::{arch_in, needed_from_outside, stem};
use crate::formats::archive::deb::{self, Dependency};
use crate::formats::artifact::{Claims, GccLimit, View};
use crate::formats::recipe::Policy;
use crate::formats::types::{CpuLevel, Version};

pub fn add(view: &View, policy: &Policy, claims: &mut Claims) {
    let arch = view.control_field("Architecture").unwrap_or_default();
    claims.has_no_binaries = arch == "all";
    claims.arch = claims.arch.or(arch_in(&arch));
    let fields = ["Depends", "Pre-Depends"].into_iter().filter_map(|name| view.control_field(name));
    let mut relations = Vec::from_iter(fields.flat_map(|field| deb::relations(&field)));
    // Its files are in the view, so nothing is unknown about it.
    relations.retain(|alternatives| {
        alternatives.iter().all(|each| Some(&each.package) != view.runtime.as_ref())
    });
    // Of alternatives, apt may pick any, so only a lone package promises its version.
    let sure = || relations.iter().filter(|alternatives| alternatives.len() == 1).flatten();
    let least = |package: &str| {
        sure().filter(|each| each.package == package).filter_map(least_version).max()
    };
    let glibc = least("libc6");
    if claims.glibc.is_none() {
        // Only the major version counts, since Debian dates some symbols to an earlier point release.
        let stated =
            least("libstdc++6").and_then(|version| format!("{}.99", version.major()).parse().ok());
        let usual = glibc.as_ref().and_then(|glibc| policy.libraries.gcc_with(glibc)).cloned();
        claims.gcc = stated
            .and_then(|stated| usual.max(Some(stated)))
            .map_or(GccLimit::None, GccLimit::Version);
        claims.glibc = glibc;
    }
    claims.cpu = claims.cpu.take().or_else(|| sure().find_map(|each| isa_support(&each.package)));

    let needed = needed_from_outside(view);
    let provides = |package: &Dependency, soname: &str| match policy.libraries.find(soname) {
        Some(known) => known
            .packages
            .iter()
            .chain(&known.virtual_packages)
            .any(|name| **name == *package.package),
        None => is_named_after(&package.package, soname),
    };
    for alternatives in &relations {
        let given = Vec::from_iter(
            needed.iter().filter(|soname| alternatives.iter().any(|each| provides(each, soname))),
        );
        let is_basic = |each: &Dependency| {
            policy
                .libraries
                .host
                .iter()
                .any(|known| known.packages.iter().any(|name| **name == *each.package))
        };
        // A package that is not named after one of these libraries may hold any.
        claims.has_unknown_dependencies |= !alternatives.iter().all(|each| {
            is_basic(each) || given.iter().any(|soname| policy_name(soname) == each.package)
        });
        claims.host_libraries.extend(given.into_iter().map(ToString::to_string));
    }
}

fn least_version(dependency: &Dependency) -> Option<Version> {
    let version = dependency.least.as_deref()?;
    Version::at_start_of(version.split_once(':').map_or(version, |(_, rest)| rest))
}

/// The packages of isa-support refuse to install on a CPU that lacks what they name.
fn isa_support(package: &str) -> Option<CpuLevel> {
    match package.strip_suffix("-support")? {
        "sse3" | "sse4.1" | "sse4.2" => "x86-64-v2".parse().ok(),
        level => level.parse().or(format!("{level}-a").parse()).ok(),
    }
}

/// The name that Debian Policy 8.1 gives a library's package: `libnuma1`, `libamdhip64-5`.
fn policy_name(soname: &str) -> String {
    let (name, version) = soname.split_once(".so.").unwrap_or((soname.trim_end_matches(".so"), ""));
    let dash =
        if name.ends_with(|c: char| c.is_ascii_digit()) && !version.is_empty() { "-" } else { "" };
    format!("{name}{dash}{version}").to_lowercase().replace('_', "-")
}

/// Many packages have a suffix, such as `t64`, or an older name, such as `zlib1g`. Another number is another library.
fn is_named_after(package: &str, soname: &str) -> bool {
    let rest = package.strip_prefix(&policy_name(soname));
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
        || (soname, package) == ("libz.so.1", "zlib1g")
        || (!soname.contains(".so.") && stem(package) == stem(soname))
}
