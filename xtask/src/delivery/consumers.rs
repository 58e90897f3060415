//! The files that other projects' installers read from a release.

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

/// Seals releases with the files of every consumer.
pub fn sealer(keys: &Keys) -> Sealer<'_> {
    Sealer { keys, extra_documents: DOCUMENTS }
}

// What to merge into Lemonade's backend_versions.json. It reads checksums from nowhere else.

fn lemonade_versions(Facts { release, manifest, .. }: &Facts) -> Option<String> {
    let lemonade = release.lemonade.as_ref()?;
    // It checks each part, and ignores a checksum of the whole.
    let downloads = manifest.archives().flat_map(|asset| asset.pieces());
    let checksums: BTreeMap<_, _> =
        downloads.map(|file| (&file.name, format!("sha256:{}", file.sha256))).collect();
    // It adds the target to a pin itself.
    let suffix = format!("-{}", manifest.archives().next()?.target);
    let pin = manifest.tag.strip_suffix(&suffix).unwrap_or(&manifest.tag);
    Some(json::text(&json!({
        &*lemonade.recipe: { &*lemonade.backend: pin },
        "checksums": { "github": { &*lemonade.repository: { &*manifest.tag: checksums } } },
    })))
}

// What Radxa's apt repositories read from a release.

fn packages<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a Package> {
    facts.release.packages().filter(|package| !package.radxa_suites.is_empty())
}

pub fn radxa_suites(facts: &Facts) -> Option<String> {
    let suites: BTreeMap<_, _> = packages(facts)
        .map(|package| (&package.file, json!({ "Releases": package.radxa_suites })))
        .collect();
    (!suites.is_empty()).then(|| json::text(&suites))
}

fn radxa_version(facts: &Facts) -> Option<String> {
    packages(facts).next().map(|package| format!("{}\n", package.version))
}
