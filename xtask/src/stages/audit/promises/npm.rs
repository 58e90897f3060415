//! What an npm package's package.json promises.

use itertools::{Itertools, iproduct};
use serde_json::Value;

use super::{OTHER_C_LIBRARIES, arch_in, json_at, os_in};
use crate::formats::artifact::{Claims, Libc, Platform, View};
use crate::formats::types::Os;

/// The words by which a package's name says which system it is for.
const SYSTEMS: [&str; 8] =
    ["linux", "win32", "windows", "darwin", "macos", "android", "freebsd", "fsevents"];

/// The values that a field such as `os` allows. It has one text or a list, in which `!` excludes a
/// value. The result is `[None]` if that leaves the choice open among the two `known` values.
fn allowed<'a>(field: &'a Value, known: [&'a str; 2]) -> Vec<Option<&'a str>> {
    let list = field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
    let (excluded, named): (Vec<_>, Vec<_>) =
        list.iter().filter_map(Value::as_str).partition(|value| value.starts_with('!'));
    if !named.is_empty() && !named.contains(&"any") {
        return named.into_iter().map(Some).collect();
    }
    let left = known.into_iter().filter(|value| excluded.iter().all(|other| other[1..] != **value));
    vec![left.exactly_one().ok()]
}

pub fn platforms(view: &View) -> Vec<Platform> {
    let package = json_at(view, "package.json");
    let libc = match allowed(&package["libc"], ["glibc", "musl"])[..] {
        [Some("glibc")] => Some(Libc::Glibc),
        [Some("musl")] => Some(Libc::Musl),
        _ => None,
    };
    let systems = allowed(&package["os"], ["linux", "win32"]);
    let cpus = allowed(&package["cpu"], ["x64", "arm64"]);
    let name = package["name"].as_str().unwrap_or_default();
    let in_name = cpus.iter().flatten().find(|cpu| name.split(['-', '/']).contains(*cpu)).copied();
    let platform = |(system, cpu): (Option<&str>, Option<&str>)| {
        let is_nominal = in_name.is_some() && in_name != cpu;
        let os = system.and_then(os_in);
        let arch = cpu.and_then(arch_in);
        let libc = libc.filter(|_| os != Some(Os::Windows));
        let name =
            [system, cpu, libc.map(|libc| libc.to_string()).as_deref()].iter().flatten().join("-");
        if os.is_some() == system.is_some() && arch.is_some() == cpu.is_some() {
            Platform { name, os, arch, libc, is_unsupported: false, is_nominal }
        } else {
            Platform { name, is_unsupported: true, is_nominal, ..Platform::default() }
        }
    };
    // No real package lists more, and a hostile one could list millions of pairs.
    let all = iproduct!(systems, cpus).take(256).map(platform);
    all.filter(|platform| !platform.name.is_empty()).collect()
}

pub fn add_claims(view: &View, claims: &mut Claims) {
    let package = json_at(view, "package.json");
    let names = |list: &str| package[list].as_object().into_iter().flat_map(|names| names.keys());
    // npm installs no optional peer, and no optional dependency that is for another system.
    let is_installed = |name: &&String| package["peerDependenciesMeta"][name]["optional"] != true;
    let is_for_this_system = |name: &&String| {
        let mut systems = name.split(['-', '/', '_']).filter(|word| SYSTEMS.contains(word));
        systems.all(|system| os_in(system) == Some(view.os))
    };
    claims.has_unknown_dependencies = names("dependencies").next().is_some()
        || names("peerDependencies").any(|name| is_installed(&name))
        || names("optionalDependencies").any(|name| is_for_this_system(&name));

    // Only a package for one system and one CPU promises a binary, unless it gets that later.
    let is_specific =
        matches!(&claims.platforms[..], [one] if one.os.is_some() && one.arch.is_some());
    let scripts = ["preinstall", "install", "postinstall"];
    let gets_it_later = scripts.iter().any(|name| package["scripts"][name].is_string())
        || names("optionalDependencies").next().is_some()
        || view.file_at(&format!("{}/binding.gyp", view.root)).is_some();
    claims.has_no_binaries = !is_specific || gets_it_later;

    let is_for_glibc = claims.platforms.iter().any(|platform| platform.libc == Some(Libc::Glibc));
    if !is_for_glibc {
        claims.host_libraries.extend(OTHER_C_LIBRARIES.map(str::to_owned));
    }
}
