//! What a Debian package's control file promises.

use super::{arch_in, needed_from_outside, stem};
use crate::formats::archive::deb::{self, Dependency};
use crate::formats::artifact::{Claims, GccLimit, View};
use crate::formats::recipe::Policy;
use crate::formats::types::{CpuLevel, Version};
use crate::sys::pattern;

// What follows a library's name in that of its package: the soversion, and a suffix such as `t64`.
pattern!(SOVERSION = r"^-?(?<number>[0-9]+(?:\.[0-9]+)*)(?:[a-z][a-z0-9]*)?$");

/// A Debian package's Depends gives its system libraries and their minimum versions.
pub fn add_claims(view: &View, policy: &Policy, claims: &mut Claims) {
    let arch = view.control_field("Architecture").unwrap_or_default();
    claims.has_no_binaries = arch == "all";
    claims.arch = claims.arch.or(arch_in(&arch));
    let fields = ["Depends", "Pre-Depends"].into_iter().filter_map(|name| view.control_field(name));
    let mut relations: Vec<_> = fields.flat_map(|field| deb::relations(&field)).collect();
    // The files of the runtime package are in the view, so it is not an unknown dependency.
    relations.retain(|alternatives| {
        alternatives.iter().all(|each| Some(&each.package) != view.runtime.as_ref())
    });
    // apt may pick any alternative, so only a relation without alternatives guarantees a version.
    let required = || relations.iter().filter(|alternatives| alternatives.len() == 1).flatten();
    let minimum = |package: &str| {
        required().filter(|each| each.package == package).filter_map(minimum_version).max()
    };
    let glibc = minimum("libc6");
    if claims.glibc.is_none() {
        // Only the major version counts, since Debian dates some symbols to an earlier point
        // release.
        let stated = minimum("libstdc++6")
            .and_then(|version| format!("{}.99", version.major()).parse().ok());
        let usual = glibc.as_ref().and_then(|glibc| policy.libraries.gcc_with(glibc)).cloned();
        claims.gcc = stated
            .and_then(|stated| usual.max(Some(stated)))
            .map_or(GccLimit::None, GccLimit::Version);
        claims.glibc = glibc;
    }
    claims.cpu =
        claims.cpu.take().or_else(|| required().find_map(|each| isa_support(&each.package)));

    let needed = needed_from_outside(view, policy);
    let provides = |package: &Dependency, soname: &str| match policy.libraries.find(soname) {
        Some(known) => known
            .packages
            .iter()
            .chain(&known.virtual_packages)
            .any(|name| name.as_str() == package.package),
        None => is_named_after(&package.package, soname),
    };
    for alternatives in &relations {
        let given: Vec<_> = needed
            .iter()
            .filter(|soname| alternatives.iter().any(|each| provides(each, soname)))
            .collect();
        let is_basic = |each: &Dependency| {
            policy
                .libraries
                .host
                .iter()
                .any(|known| known.packages.iter().any(|name| name.as_str() == each.package))
        };
        // A dependency that is not named after one of these libraries may contain any library.
        claims.has_unknown_dependencies |= !alternatives.iter().all(|each| {
            is_basic(each) || given.iter().any(|soname| debian_package_name(soname) == each.package)
        });
        claims.host_libraries.extend(given.into_iter().cloned());
    }
    for soname in needed.iter().filter(|soname| !claims.host_libraries.contains(*soname)) {
        if let Some(other) =
            relations.iter().flatten().find(|each| is_another_version(&each.package, soname))
        {
            claims.other_versions.insert(soname.clone(), other.package.clone());
        } else if relations.iter().flatten().any(|each| may_be_sibling(&each.package, soname)) {
            claims.has_unknown_dependencies = true;
        }
    }
}

fn minimum_version(dependency: &Dependency) -> Option<Version> {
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
fn debian_package_name(soname: &str) -> String {
    let (name, version) = soname.split_once(".so.").unwrap_or((soname.trim_end_matches(".so"), ""));
    let dash =
        if name.ends_with(|c: char| c.is_ascii_digit()) && !version.is_empty() { "-" } else { "" };
    format!("{name}{dash}{version}").to_lowercase().replace('_', "-")
}

/// Whether `package` is the package of this library. Its name may have a suffix, such as `t64`, or
/// be irregular, such as `zlib1g`. A different number means a different library.
fn is_named_after(package: &str, soname: &str) -> bool {
    let rest = package.strip_prefix(&debian_package_name(soname));
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
        || (soname, package) == ("libz.so.1", "zlib1g")
        || (!soname.contains(".so.") && stem(package) == stem(soname))
}

/// Whether `package` holds this library under another soname, as `libssl1.1` is to `libssl.so.3`.
fn is_another_version(package: &str, soname: &str) -> bool {
    let Some((name, version)) = soname.split_once(".so.") else { return false };
    let rest = package.strip_prefix(&name.to_lowercase().replace('_', "-"));
    // Without the dash, the digits would be part of a name that ends in one.
    let is_longer_name =
        |rest: &&str| name.ends_with(|c: char| c.is_ascii_digit()) && !rest.starts_with('-');
    let found = rest.filter(|rest| !is_longer_name(rest)).and_then(|rest| SOVERSION.captures(rest));
    found.is_some_and(|found| {
        found["number"].split('.').zip(version.split('.')).any(|(a, b)| a != b)
    })
}

/// A package may hold related libraries besides the one that it is named after, as `libopusfile0`
/// holds `libopusurl.so.0`.
fn may_be_sibling(package: &str, soname: &str) -> bool {
    let [package, library] = [package, soname].map(stem);
    package.get(..4).is_some_and(|start| library.starts_with(start))
}
