//! Derives claims from a package's own metadata, such as a wheel's tag or a Debian package's
//! Depends. Claims that the user gave take precedence.

mod conda;
mod deb;
mod markers;
mod npm;
mod wheel;

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;

use crate::formats::artifact::{Claims, Packaging, Platform, View, file_name};
use crate::formats::recipe::Policy;
use crate::formats::types::{Arch, CpuLevel, Os};
use crate::stages::opens::Wanted;
use crate::sys::pattern;

// What a package for developers or debuggers holds in place of programs.
pattern!(FOR_DEVELOPERS = r"\.(a|lib|h|hh|hpp|debug)$");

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
    let stated = only(claims.platforms.iter().map(|platform| platform.arch));
    claims.arch = claims.arch.or(claims.cpu.as_ref().map(|cpu| cpu.arch)).or(stated);
    match view.packaging {
        // Our own package has the claims of its recipe.
        Packaging::Deb if claims.is_own => {}
        Packaging::Deb => deb::add_claims(view, policy, &mut claims),
        Packaging::Wheel => wheel::add_claims(view, policy, &mut claims),
        Packaging::Npm => npm::add_claims(view, &mut claims),
        Packaging::Conda => conda::add_claims(view, policy, &mut claims),
        Packaging::LoneBinary => claims.has_unknown_dependencies = true,
        Packaging::Bundle => {}
    }
    if matches!(view.packaging, Packaging::Deb | Packaging::Conda)
        && !claims.is_own
        && !view.has_compiled_files()
    {
        claims.has_no_binaries |= view.files().any(|(path, _)| FOR_DEVELOPERS.is_match(path));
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

/// The platforms that a package says it is for. Debian's `Architecture` has a check of its own.
pub fn platforms(view: &View) -> Vec<Platform> {
    match view.packaging {
        Packaging::Wheel => wheel::platforms(view),
        Packaging::Npm => npm::platforms(view),
        Packaging::Conda => conda::platforms(view),
        _ => Vec::new(),
    }
}

/// The value that all the stated ones have.
pub fn only<T: PartialEq>(values: impl Iterator<Item = Option<T>>) -> Option<T> {
    values.flatten().all_equal_value().ok()
}

/// A platform whose name starts with its system and ends with its CPU.
fn platform(name: &str) -> Platform {
    let os = os_in(name);
    let arch = arch_in(name);
    let is_unsupported = os.is_none() || arch.is_none();
    if is_unsupported {
        return Platform { name: name.to_owned(), is_unsupported, ..Platform::default() };
    }
    Platform { name: name.to_owned(), os, arch, ..Platform::default() }
}

fn os_in(platform: &str) -> Option<Os> {
    if ["linux", "manylinux", "musllinux"].iter().any(|name| platform.starts_with(name)) {
        Some(Os::Linux)
    } else if platform.starts_with("win") {
        Some(Os::Windows)
    } else {
        None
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

/// The libraries that some file links or is known to open, and that no file in the artifact is named
/// after. A library that is opened in any version has a name without one.
fn needed_from_outside(view: &View, policy: &Policy) -> BTreeSet<String> {
    let mut needed = BTreeSet::new();
    for (path, file) in view.compiled() {
        needed.extend(file.needed().into_iter().map(str::to_owned));
        for rule in policy.runtime.opens.iter().filter(|rule| rule.caller.matches(file_name(path)))
        {
            match Wanted::of(rule, file.strings()) {
                Some(Wanted::Named(names)) => needed.extend(names.into_iter().cloned()),
                Some(Wanted::AnyVersion) => needed.extend([rule.library.as_str().replace('*', "")]),
                None => {}
            }
        }
    }
    for path in view.entries.keys() {
        needed.remove(file_name(path));
    }
    needed
}

/// A library's or a package's name without `lib`, versions and punctuation: `libamdhip64.so.5`
/// gives `amdhip`.
fn stem(name: &str) -> String {
    let name = name.to_lowercase();
    let bare = name.strip_prefix("lib").unwrap_or(&name);
    let bare = bare.split(".so").next().unwrap_or_default().trim_end_matches(".dll");
    bare.replace(|c: char| !c.is_ascii_alphabetic() && c != '+', "")
}
