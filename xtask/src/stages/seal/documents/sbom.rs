//! A CycloneDX 1.6 bill of materials: each asset, and what it contains.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Facts;
use crate::formats::manifest::Component;
use crate::formats::types::Sha256;
use crate::sys::json;

pub fn write(Facts { manifest, .. }: &Facts) -> Option<String> {
    let unique: BTreeSet<&Component> = manifest.components.values().flatten().collect();
    let references = (1..).map(|number| format!("component-{number}"));
    let references: BTreeMap<_, _> = unique.into_iter().zip(references).collect();
    let mut components: Vec<_> =
        references.iter().map(|(component, reference)| library(component, reference)).collect();
    let names: Vec<_> = manifest.assets.iter().map(|asset| &asset.file.name).collect();
    let mut dependencies = vec![json!({ "ref": "release", "dependsOn": names })];
    for asset in &manifest.assets {
        let name = &asset.file.name;
        let hashes = hashes(&asset.file.sha256);
        components.push(json!({ "type": "file", "bom-ref": name, "name": name, "hashes": hashes }));
        let inside = manifest.components.get(&asset.job).into_iter().flatten();
        let inside: BTreeSet<_> = inside.map(|component| &references[component]).collect();
        dependencies.push(json!({ "ref": name, "dependsOn": inside }));
    }
    Some(json::text(&json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial_number(&Sha256::of(json::text(&(&manifest.tag, &components)))),
        "version": 1,
        "metadata": {
            "tools": { "components": [{ "type": "application", "name": "crossdock", "version": env!("CARGO_PKG_VERSION") }] },
            "component": { "type": "application", "bom-ref": "release", "name": manifest.recipe, "version": manifest.tag },
        },
        "components": components,
        "dependencies": dependencies,
    })))
}

/// GitHub attests an SBOM only if it has a serial number. This UUID is derived from the contents,
/// so the same release always gets the same bytes.
fn serial_number(digest: &Sha256) -> String {
    let hex = digest.to_string();
    let [a, b, c, d, e] = [0..8, 8..12, 13..16, 17..20, 20..32].map(|digits| &hex[digits]);
    format!("urn:uuid:{a}-{b}-8{c}-8{d}-{e}")
}

fn library(component: &Component, reference: &str) -> Value {
    let mut library = json!({ "type": "library", "bom-ref": reference, "name": component.name });
    for (key, value) in [("version", &component.version), ("purl", &component.purl)] {
        if let Some(value) = value {
            library[key] = json!(value);
        }
    }
    if let Some(expression) = &component.license {
        library["licenses"] = json!([{ "expression": expression }]);
    }
    if let (Some(original), Some(shipped)) = (&component.original_sha256, &component.sha256) {
        let mut ancestor =
            json!({ "type": "library", "name": component.name, "hashes": hashes(original) });
        if let Some(version) = &component.version {
            ancestor["version"] = json!(version);
        }
        library["hashes"] = hashes(shipped);
        library["pedigree"] =
            json!({ "ancestors": [ancestor], "notes": component.notes.join(" ") });
    }
    library
}

fn hashes(digest: &Sha256) -> Value {
    json!([{ "alg": "SHA-256", "content": digest }])
}
