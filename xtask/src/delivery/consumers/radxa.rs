//! What Radxa's apt repositories read from a release.

use std::collections::BTreeMap;

use serde_json::json;

use crate::formats::plan::Package;
use crate::stages::seal::Facts;
use crate::sys::json;

fn packages<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a Package> {
    facts.release.packages().filter(|package| !package.radxa_suites.is_empty())
}

pub fn suites(facts: &Facts) -> Option<String> {
    let suites: BTreeMap<_, _> = packages(facts)
        .map(|package| (&package.file, json!({ "Releases": package.radxa_suites })))
        .collect();
    (!suites.is_empty()).then(|| json::text(&suites))
}

pub fn version(facts: &Facts) -> Option<String> {
    packages(facts).next().map(|package| format!("{}\n", package.version))
}
