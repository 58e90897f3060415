//! The rules of the source's layout, which ARCHITECTURE.md states.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::support::PACKAGE;

/// The text of each Rust file, less its unit tests, by its module's path.
fn modules() -> BTreeMap<Vec<String>, String> {
    let (top, mut modules) = (format!("{PACKAGE}/src/"), BTreeMap::new());
    for entry in walkdir::WalkDir::new(&top).into_iter().map(Result::unwrap) {
        let name = entry.path().to_str().unwrap().strip_prefix(&top).unwrap();
        if let Some(name) = name.strip_suffix(".rs").filter(|name| !name.ends_with("/tests")) {
            let path = name.trim_end_matches("/mod").split('/').map(str::to_owned).collect();
            let text = std::fs::read_to_string(entry.path()).unwrap();
            modules.insert(path, text.split("mod tests {").next().unwrap().to_owned());
        }
    }
    assert!(modules.len() > 100);
    modules
}

/// Each pair of modules with one parent, of which the first, or a file in it, names the second.
fn imports() -> BTreeSet<(Vec<String>, Vec<String>)> {
    let import = Regex::new(r"\b(crate|super)((?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    let (modules, mut pairs) = (modules(), BTreeSet::new());
    for (own, text) in &modules {
        for found in import.captures_iter(text) {
            let start = if &found[1] == "super" { &own[..own.len() - 1] } else { &[] };
            for last in found.get(3).map_or("", |list| list.as_str()).split(',') {
                let rest = found[2].split("::").skip(1).chain([last.trim()]).map(str::to_owned);
                let named = Vec::from_iter(start.iter().cloned().chain(rest));
                let depth = 1 + own.iter().zip(&named).take_while(|(a, b)| a == b).count();
                if let (Some(from), Some(to)) = (own.get(..depth), named.get(..depth))
                    && modules.contains_key(to)
                {
                    pairs.insert((from.to_vec(), to.to_vec()));
                }
            }
        }
    }
    assert!(pairs.len() > 100);
    pairs
}

#[test]
fn a_group_imports_only_those_that_lib_rs_lists_before_it() {
    let lib = include_str!("../../src/lib.rs");
    let place = |group: &str| lib.find(&format!("mod {group};"));
    for (from, to) in imports().iter().filter(|(from, _)| from.len() == 1) {
        assert!(place(&to[0]) < place(&from[0]), "{from:?} imports {to:?}");
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut pairs = imports();
    // A pair can be part of a circle only while others lead into it and out of it.
    loop {
        let before = pairs.clone();
        pairs.retain(|(from, to)| {
            before.iter().any(|other| other.1 == *from) && before.iter().any(|other| other.0 == *to)
        });
        if pairs.len() == before.len() {
            break;
        }
    }
    assert!(pairs.is_empty(), "{pairs:?}");
}
