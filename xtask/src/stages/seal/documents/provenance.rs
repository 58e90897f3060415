//! SLSA provenance, version 1, as an in-toto statement.

use std::env;

use itertools::Itertools;
use serde_json::{Value, json};

use super::Facts;
use crate::formats::recipe::{InputOrigin, Interpreter, Origin};
use crate::sys::json;

pub fn write(Facts { release, manifest, .. }: &Facts) -> Option<String> {
    let named = |name: &str, sha256| json!({ "name": name, "digest": { "sha256": sha256 } });
    let source = &release.source;
    let mut digest = json!({ "gitCommit": source.commit });
    if let Origin::Archive { sha256, .. } | Origin::Pypi { sha256, .. } = &source.from {
        digest["sha256"] = json!(sha256);
    }
    let mut inputs: Vec<Value> = Vec::new();
    if release.jobs.iter().any(|job| job.builds_source()) {
        inputs.push(json!({ "name": manifest.source.origin, "digest": digest }));
    }
    inputs.extend(source.patches.iter().map(|patch| named(&patch.name, patch.sha256)));
    for input in release.jobs.iter().flat_map(|job| &job.build.inputs) {
        match &input.from {
            InputOrigin::Archive { url, sha256, .. } => {
                inputs.extend(sha256.map(|digest| named(&url.to_string(), digest)))
            }
            InputOrigin::Conda(packages) => {
                inputs.extend(packages.iter().map(|(name, digest)| named(name, *digest)))
            }
            // Its lock file is part of the source.
            InputOrigin::Npm { .. } => {}
        }
    }
    for job in &release.jobs {
        if let Some((url, Some(sha256))) = job.sdk().and_then(|sdk| sdk.tarball()) {
            inputs.push(named(url, sha256));
        }
        let Some(python) = &job.build.python else { continue };
        inputs.extend(python.lock_sha256.map(|digest| named(&python.lock, digest)));
        inputs.push(named(&format!("uv {}", python.pin.uv.version), python.pin.uv.sha256));
        match &python.pin.from {
            Interpreter::Archive { url, sha256 } => {
                inputs.extend(sha256.map(|digest| named(url, digest)))
            }
            Interpreter::Conda(packages) => {
                inputs.extend(packages.iter().map(|(name, digest)| named(name, *digest)))
            }
        }
    }
    let inputs: Vec<_> = inputs.iter().unique_by(|input| input.to_string()).collect();
    let files = manifest.assets.iter().flat_map(|asset| asset.files().chain(asset.companions()));
    let subjects = files.map(|file| named(&file.name, file.sha256));
    Some(json::text(&json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects.collect::<Vec<_>>(),
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:crossdock:release:v1",
                "externalParameters": {
                    "recipe": release.recipe,
                    "pins": release.pins,
                    "jobs": release.jobs.iter().map(|job| &job.id).collect::<Vec<_>>(),
                },
                "internalParameters": { "tools": manifest.tools },
                "resolvedDependencies": inputs,
            },
            "runDetails": { "builder": { "id": builder(), "version": { "crossdock": env!("CARGO_PKG_VERSION") } } },
        },
    })))
}

fn builder() -> String {
    match (env::var("GITHUB_SERVER_URL"), env::var("GITHUB_WORKFLOW_REF")) {
        (Ok(server), Ok(workflow)) => format!("{server}/{workflow}"),
        _ => "urn:crossdock:local".to_owned(),
    }
}
