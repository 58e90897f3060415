//! What each kind of package promises by itself. What the user has said comes first.

mod conda;
mod deb;
mod npm;
mod wheel;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::formats::artifact::{Claims, Packaging, View, file_name};
use crate::formats::recipe::Policy;
use crate::formats::types::{Arch, CpuLevel, Os};

/// The C libraries of musl and Android. Their symbols have no versions, and are not known.
const OTHER_C_LIBRARIES: [&str; 6] = [
    "libc.musl-x86_64.so.1",
    "libc.musl-aarch64.so.1",
    "libc.so",
    "libm.so",
    "libdl.so",
    "liblog.so",
];

pub fn complete(view: &View, given: &Claims, policy: &Policy) -> Claims {
    let mut claims = given.clone();
    claims.arch = claims.arch.or(claims.cpu.as_ref().map(|cpu| cpu.arch));
    match view.packaging {
        // Our own package has the claims of its recipe.
        Packaging::Deb if claims.is_own => {}
        Packaging::Deb => deb::add(view, policy, &mut claims),
        Packaging::Wheel => wheel::add(view, policy, &mut claims),
        Packaging::Npm => npm::add(view, &mut claims),
        Packaging::Conda => conda::add(view, &mut claims),
        Packaging::LoneBinary => claims.has_unknown_dependencies = true,
        Packaging::Bundle => {}
    }
    let arch = claims.arch_of(view);
    claims.arch = Some(arch);
    if claims.cpu.is_none() {
        let promises_base =
            matches!(view.packaging, Packaging::Deb | Packaging::Conda) && !claims.is_own;
        claims.cpu = match arch {
            _ if promises_base => Some(CpuLevel::base(arch)),
            Arch::Amd64 => "x86-64-v3".parse().ok(),
            Arch::Arm64 => None,
        };
    }
    claims
}

/// The system that a package says it is for.
pub fn os(view: &View) -> Option<Os> {
    match view.packaging {
        Packaging::Wheel => wheel::os(view),
        Packaging::Npm => npm::os(view),
        Packaging::Conda => conda::os(view),
        _ => None,
    }
}

/// The architecture that a platform's name ends with, as in `linux-aarch64` and `win_amd64`.
fn arch_in(platform: &str) -> Option<Arch> {
    let ends = |names: &[&str]| names.iter().any(|name| platform.ends_with(name));
    (ends(&["aarch64", "arm64"]).then_some(Arch::Arm64))
        .or(ends(&["x86_64", "amd64", "x64", "-64"]).then_some(Arch::Amd64))
}

fn json_at(view: &View, name: &str) -> Value {
    let text = view.file_at(&format!("{}/{name}", view.root)).and_then(|file| file.text());
    text.and_then(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
        .unwrap_or_default()
}

/// Every library that a file links, and that the artifact has no file of that name for.
fn needed_from_outside(view: &View) -> BTreeSet<&str> {
    let own = BTreeSet::from_iter(view.entries.keys().map(|path| file_name(path)));
    let sonames = view.binaries().flat_map(|(_, binary)| &binary.elf.dynamic.needed);
    let dlls =
        view.images().flat_map(|(_, image)| &image.pe.libraries).map(|library| &library.name);
    sonames.chain(dlls).map(String::as_str).filter(|name| !own.contains(name)).collect()
}

/// A library's or a package's name without `lib`, versions and punctuation: `libamdhip64.so.5` gives `amdhip`.
fn stem(name: &str) -> String {
    let name = name.to_lowercase();
    let bare = name.strip_prefix("lib").unwrap_or(&name);
    let bare = bare.split(".so").next().unwrap_or_default().trim_end_matches(".dll");
    bare.replace(|c: char| !c.is_ascii_alphabetic() && c != '+', "")
}
