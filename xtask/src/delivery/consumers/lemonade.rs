//! What to merge into Lemonade's backend_versions.json. It reads checksums from nowhere else.

use std::collections::BTreeMap;

use serde_json::json;

use crate::stages::seal::Facts;
use crate::sys::json;

pub fn write(Facts { release, manifest, .. }: &Facts) -> Option<String> {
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
