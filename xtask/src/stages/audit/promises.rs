//! Derives claims from a package's own metadata, such as a wheel's tag or a Debian package's
//! Depends. Claims that the user gave take precedence.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::formats::archive::deb::{self, Dependency};
use crate::formats::artifact::{
    Claims, GccLimit, Packaging, PythonAbi, View, file_name, folder_of,
};
use crate::formats::recipe::Policy;
use crate::formats::types::{Arch, CpuLevel, Os, Version};

/// The C libraries of musl and Android. Their symbols have no versions, and the policy does not
/// list them.
const OTHER_C_LIBRARIES: [&str; 6] = [
    "libc.musl-x86_64.so.1",
    "libc.musl-aarch64.so.1",
    "libc.so",
    "libm.so",
    "libdl.so",
    "liblog.so",
];

/// The `given` claims, completed with those that the package's metadata implies.
pub fn complete(view: &View, given: &Claims, policy: &Policy) -> Claims {
    let mut claims = given.clone();
    claims.arch = claims.arch.or(claims.cpu.as_ref().map(|cpu| cpu.arch));
    match view.packaging {
        // Our own package has the claims of its recipe.
        Packaging::Deb if claims.is_own => {}
        Packaging::Deb => add_deb_claims(view, policy, &mut claims),
        Packaging::Wheel => add_wheel_claims(view, policy, &mut claims),
        Packaging::Npm => add_npm_claims(view, &mut claims),
        Packaging::Conda => add_conda_claims(view, &mut claims),
        Packaging::LoneBinary => claims.has_unknown_dependencies = true,
        Packaging::Bundle => {}
    }
    let arch = claims.arch_of(view);
    claims.arch = Some(arch);
    if claims.cpu.is_none() {
        let must_run_on_any_cpu =
            matches!(view.packaging, Packaging::Deb | Packaging::Conda) && !claims.is_own;
        claims.cpu = match arch {
            _ if must_run_on_any_cpu => Some(CpuLevel::base(arch)),
            Arch::Amd64 => "x86-64-v3".parse().ok(),
            Arch::Arm64 => None,
        };
    }
    claims
}

/// The system that a package says it is for.
pub fn os(view: &View) -> Option<Os> {
    match view.packaging {
        Packaging::Wheel => wheel_os(view),
        Packaging::Npm => npm_os(view),
        Packaging::Conda => conda_os(view),
        _ => None,
    }
}

/// The architecture that a platform's name ends with, as in `linux-aarch64` and `win_amd64`.
fn arch_in(platform: &str) -> Option<Arch> {
    let ends = |names: &[&str]| names.iter().any(|name| platform.ends_with(name));
    if ends(&["aarch64", "arm64"]) {
        Some(Arch::Arm64)
    } else if ends(&["x86_64", "amd64", "x64", "-64"]) {
        Some(Arch::Amd64)
    } else {
        None
    }
}

fn json_at(view: &View, name: &str) -> Value {
    let text = view.file_at(&format!("{}/{name}", view.root)).and_then(|file| file.text());
    text.and_then(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
        .unwrap_or_default()
}

/// The libraries that some file links, and that no file in the artifact is named after.
fn needed_from_outside(view: &View) -> BTreeSet<&str> {
    let own: BTreeSet<_> = view.entries.keys().map(|path| file_name(path)).collect();
    let sonames = view.binaries().flat_map(|(_, binary)| &binary.elf.dynamic.needed);
    let dlls =
        view.images().flat_map(|(_, image)| &image.pe.libraries).map(|library| &library.name);
    sonames.chain(dlls).map(String::as_str).filter(|name| !own.contains(name)).collect()
}

/// A library's or a package's name without `lib`, versions and punctuation: `libamdhip64.so.5`
/// gives `amdhip`.
fn stem(name: &str) -> String {
    let name = name.to_lowercase();
    let bare = name.strip_prefix("lib").unwrap_or(&name);
    let bare = bare.split(".so").next().unwrap_or_default().trim_end_matches(".dll");
    bare.replace(|c: char| !c.is_ascii_alphabetic() && c != '+', "")
}

/// The file in which a conda package names its platform and its dependencies.
const CONDA_INDEX: &str = "info/index.json";

fn conda_os(view: &View) -> Option<Os> {
    match json_at(view, CONDA_INDEX)["subdir"].as_str()?.split('-').next()? {
        "linux" => Some(Os::Linux),
        "win" => Some(Os::Windows),
        _ => None,
    }
}

fn add_conda_claims(view: &View, claims: &mut Claims) {
    let index = json_at(view, CONDA_INDEX);
    let platform = index["subdir"].as_str().unwrap_or_default();
    claims.has_no_binaries = platform == "noarch";
    claims.arch = claims.arch.or(arch_in(platform));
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
    let stems: Vec<_> = packages.map(stem).collect();
    claims.has_unknown_dependencies =
        stems.iter().any(|name| !["gcc", "gccng", "stdcxx", "stdcxxng"].contains(&name.as_str()));
    let is_named = |library: &&str| stems.contains(&stem(library));
    claims
        .host_libraries
        .extend(needed_from_outside(view).into_iter().filter(is_named).map(str::to_owned));
}

/// A Debian package's Depends gives its system libraries and their minimum versions.
fn add_deb_claims(view: &View, policy: &Policy, claims: &mut Claims) {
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

    let needed = needed_from_outside(view);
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
        claims.host_libraries.extend(given.into_iter().map(ToString::to_string));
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

/// The value of a list in an npm package's package.json, if the list has exactly one and it is not
/// negated.
fn npm_single_value(view: &View, field: &str) -> Option<String> {
    match json_at(view, "package.json")[field].as_array()?.as_slice() {
        [one] => Some(one.as_str()?.to_owned()).filter(|name| !name.starts_with('!')),
        _ => None,
    }
}

fn npm_os(view: &View) -> Option<Os> {
    match npm_single_value(view, "os")?.as_str() {
        "linux" => Some(Os::Linux),
        "win32" => Some(Os::Windows),
        _ => None,
    }
}

fn add_npm_claims(view: &View, claims: &mut Claims) {
    let package = json_at(view, "package.json");
    let lists = ["dependencies", "optionalDependencies", "peerDependencies"];
    claims.has_unknown_dependencies =
        lists.iter().any(|list| package[list].as_object().is_some_and(|names| !names.is_empty()));
    claims.arch = claims.arch.or_else(|| arch_in(&npm_single_value(view, "cpu")?));
    if npm_single_value(view, "libc").as_deref() != Some("glibc") {
        claims.host_libraries.extend(OTHER_C_LIBRARIES.map(str::to_owned));
    }
}

/// A wheel's tag, which gives its system, architecture, glibc and Python. Each part may list
/// several values, separated by dots.
struct Tag<'a> {
    python: &'a str,
    abi: &'a str,
    platform: &'a str,
}

/// pip uses the tag in the file name. The tag in the metadata is the fallback for a renamed file.
fn tag(view: &View) -> Option<Tag<'_>> {
    fn parse(text: &str) -> Option<Tag<'_>> {
        let mut parts = text.trim().rsplit('-');
        let platform = parts.next()?;
        let abi = parts.next()?;
        let python = parts.next()?;
        let implementations = ["cp", "py", "pp", "graalpy"];
        if !implementations.iter().any(|prefix| python.starts_with(prefix)) {
            return None;
        }
        Some(Tag { python, abi, platform })
    }
    let named =
        view.stored_as.first().and_then(|(name, _)| parse(name.get(..name.len().checked_sub(4)?)?));
    named.or_else(|| {
        metadata(view, "WHEEL").lines().find_map(|line| parse(line.strip_prefix("Tag:")?))
    })
}

fn metadata<'a>(view: &'a View, name: &str) -> &'a str {
    let end = format!(".dist-info/{name}");
    let mut own = view
        .files()
        .filter(|(path, _)| path.ends_with(&end) && folder_of(folder_of(path)) == view.root);
    own.find_map(|(_, file)| file.text()).unwrap_or_default()
}

fn wheel_os(view: &View) -> Option<Os> {
    let platform = tag(view)?.platform;
    if platform.contains("linux") {
        Some(Os::Linux)
    } else if platform.starts_with("win") {
        Some(Os::Windows)
    } else {
        None
    }
}

fn add_wheel_claims(view: &View, policy: &Policy, claims: &mut Claims) {
    let is_requirement = |line: &str| line.starts_with("Requires-Dist:");
    claims.has_unknown_dependencies = metadata(view, "METADATA").lines().any(is_requirement);
    let Some(tag) = tag(view) else { return };
    claims.has_no_binaries = tag.platform == "any";
    claims.arch = claims.arch.or(arch_in(tag.platform));
    let glibc = tag.platform.split('.').filter_map(glibc_of).min();
    if glibc.is_some() {
        claims.host_libraries.extend(policy.libraries.manylinux.iter().map(ToString::to_string));
    } else if tag.platform.starts_with("musllinux") {
        claims
            .host_libraries
            .extend(OTHER_C_LIBRARIES.into_iter().chain(["libz.so.1"]).map(str::to_owned));
    } else if !tag.platform.starts_with("win") {
        // Such a tag says nothing of the system's libraries.
        claims.has_unknown_dependencies = true;
    }
    // manylinux and musllinux wheels must run on every CPU of their architecture.
    if tag.platform.starts_with("m") && claims.cpu.is_none() {
        claims.cpu = claims.arch.map(CpuLevel::base);
    }
    claims.glibc = claims.glibc.take().or(glibc);
    claims.python = python_abi(&tag);
    let versions = match &claims.python {
        Some(PythonAbi::Versions(versions)) => &versions[..],
        _ => &[],
    };
    let dlls = versions.iter().map(|version| format!("python{version}.dll"));
    claims.host_libraries.extend(dlls.chain(["python3.dll".to_owned()]));
}

fn glibc_of(platform: &str) -> Option<Version> {
    let mut parts = platform.split('_');
    match parts.next()? {
        "manylinux1" => "2.5".parse().ok(),
        "manylinux2010" => "2.12".parse().ok(),
        "manylinux2014" => "2.17".parse().ok(),
        "manylinux" => format!("{}.{}", parts.next()?, parts.next()?).parse().ok(),
        _ => None,
    }
}

fn python_abi(tag: &Tag) -> Option<PythonAbi> {
    let versions = |text: &str| {
        text.split('.')
            .filter_map(|each| {
                Some(each.strip_prefix("cp")?.trim_end_matches(['m', 'u']).to_owned())
            })
            .collect::<Vec<_>>()
    };
    if tag.abi.starts_with("abi3") {
        let minors = versions(tag.python)
            .into_iter()
            .filter_map(|version| version.strip_prefix('3')?.parse().ok());
        return Some(PythonAbi::Stable(minors.min().unwrap_or(2)));
    }
    let named = [tag.abi, tag.python].into_iter().map(versions).find(|found| !found.is_empty());
    match named {
        Some(versions) => Some(PythonAbi::Versions(versions)),
        None if tag.python.starts_with("py") => Some(PythonAbi::Any),
        None => None,
    }
}
