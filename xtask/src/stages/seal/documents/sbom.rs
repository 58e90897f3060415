//! A CycloneDX 1.6 bill of materials: each asset, and what it contains.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Facts;
use crate::formats::manifest::Component;
use crate::sys::json;

pub fn write(Facts { manifest, .. }: &Facts) -> Option<String> {
    let unique: BTreeSet<&Component> = manifest.components.values().flatten().collect();
    let references: BTreeMap<&Component, String> = unique
        .into_iter()
        .zip(1..)
        .map(|(component, number)| (component, format!("component-{number}")))
        .collect();
    let mut components = Vec::from_iter(
        references.iter().map(|(component, reference)| library(component, reference)),
    );
    let names = Vec::from_iter(manifest.assets.iter().map(|asset| &asset.file.name));
    let mut dependencies = vec![json!({ "ref": "release", "dependsOn": names })];
    for asset in &manifest.assets {
        let name = &asset.file.name;
        let hashes = json!([{ "alg": "SHA-256", "content": asset.file.sha256 }]);
        components.push(json!({ "type": "file", "bom-ref": name, "name": name, "hashes": hashes }));
        let inside: BTreeSet<_> = manifest
            .components
            .get(&asset.job)
            .into_iter()
            .flatten()
            .map(|each| &references[each])
            .collect();
        dependencies.push(json!({ "ref": name, "dependsOn": inside }));
    }
    Some(json::text(&json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [{ "type": "application", "name": "crossdock", "version": env!("CARGO_PKG_VERSION") }] },
            "component": { "type": "application", "bom-ref": "release", "name": manifest.recipe, "version": manifest.tag },
        },
        "components": components,
        "dependencies": dependencies,
    })))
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
    library
}
