//! An npm package may name its system and CPU in package.json.

use super::{OTHER_C_LIBRARIES, arch_in, json_at};
use crate::formats::artifact::{Claims, View};
use crate::formats::types::Os;

/// The value of a list that has exactly one.
fn only(view: &View, field: &str) -> Option<String> {
    match json_at(view, "package.json")[field].as_array()?.as_slice() {
        [one] => Some(one.as_str()?.to_owned()).filter(|name| !name.starts_with('!')),
        _ => None,
    }
}

pub fn os(view: &View) -> Option<Os> {
    match &*only(view, "os")? {
        "linux" => Some(Os::Linux),
        "win32" => Some(Os::Windows),
        _ => None,
    }
}

pub fn add(view: &View, claims: &mut Claims) {
    let package = json_at(view, "package.json");
    let lists = ["dependencies", "optionalDependencies", "peerDependencies"];
    claims.has_unknown_dependencies =
        lists.iter().any(|list| package[list].as_object().is_some_and(|names| !names.is_empty()));
    claims.arch = claims.arch.or_else(|| arch_in(&only(view, "cpu")?));
    if only(view, "libc").as_deref() != Some("glibc") {
        claims.host_libraries.extend(OTHER_C_LIBRARIES.map(str::to_owned));
    }
}
