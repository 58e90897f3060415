//! Writes the files that other projects, namely Lemonade and Radxa's apt repositories, read from a
//! release.

use std::collections::BTreeMap;

use serde_json::json;

use crate::formats::plan::Package;
use crate::stages::seal::{Document, Facts, Sealer};
use crate::sys::json;
use crate::sys::openpgp::Keys;

const DOCUMENTS: &[Document] = &[
    Document { name: "backend_versions.json", write: lemonade_versions },
    Document { name: "pkg.conf", write: radxa_suites },
    Document { name: "VERSION", write: radxa_version },
];

/// Returns a sealer that also writes these files.
pub fn sealer(keys: &Keys) -> Sealer<'_> {
    Sealer { keys, extra_documents: DOCUMENTS }
}

/// The entries to merge into Lemonade's backend_versions.json, which is its only source of
/// checksums.
fn lemonade_versions(Facts { release, manifest, .. }: &Facts) -> Option<String> {
    let lemonade = release.lemonade.as_ref()?;
    // Lemonade checks each part of a split archive, and ignores a checksum of the whole.
    let downloads = manifest.archives().flat_map(|asset| asset.pieces());
    let checksums: BTreeMap<_, _> =
        downloads.map(|file| (&file.name, format!("sha256:{}", file.sha256))).collect();
    // Lemonade appends the target to the pinned version itself.
    let suffix = format!("-{}", manifest.archives().next()?.target);
    let pin = manifest.tag.strip_suffix(&suffix).unwrap_or(&manifest.tag);
    Some(json::text(&json!({
        lemonade.recipe.as_str(): { lemonade.backend.as_str(): pin },
        "checksums": { "github": { lemonade.repository.as_str(): { manifest.tag.as_str(): checksums } } },
    })))
}

/// The packages that are meant for Radxa's apt repositories.
fn packages<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a Package> {
    facts.release.packages().filter(|package| !package.radxa_suites.is_empty())
}

pub fn radxa_suites(facts: &Facts) -> Option<String> {
    let suites: BTreeMap<_, _> = packages(facts)
        .map(|package| (&package.file, json!({ "Releases": package.radxa_suites })))
        .collect();
    if suites.is_empty() { None } else { Some(json::text(&suites)) }
}

fn radxa_version(facts: &Facts) -> Option<String> {
    packages(facts).next().map(|package| format!("{}\n", package.version))
}
