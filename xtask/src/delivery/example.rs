//! Small releases in a folder store, for the tests of the stores and the client.

use camino::Utf8Path;
use serde_json::json;

use super::store;
use super::store::{Standing, Store, Upload};
use crate::formats::archive::sums;
use crate::formats::manifest::{self, Manifest};
use crate::formats::types::{Destination, Os, Sha256, UpstreamTag};
use crate::sys::{Scratch, files, json};

pub const ARCHIVE: &str = "tiny.tar.gz";

pub fn open(folder: &Utf8Path) -> Box<dyn Store> {
    store::open(&Destination::Folder(folder.to_string())).unwrap()
}

/// A manifest with one archive, whose contents are the text of `tag`.
pub fn manifest(tag: &str, isa: &str) -> Manifest {
    let asset = json!({
        "name": ARCHIVE, "size": tag.len(), "sha256": Sha256::of(tag), "kind": "archive",
        "target": isa, "job": isa, "unpacked_size": 0, "os": Os::Linux, "arch": "amd64",
        "isas": [isa], "boards": [], "needs_rocm": false,
    });
    let upstream = if tag.parse::<UpstreamTag>().is_ok() { tag } else { "v1" };
    let source = json!({
        "project": "tiny", "tag": upstream, "commit": "0".repeat(40), "revision": 1, "origin": "a test",
        "patches": [], "known_defects": [],
    });
    let manifest = json!({
        "schema": 1, "recipe": "tiny", "tag": tag, "channel": "stable", "partial": false,
        "source": source, "assets": [asset], "reports": [], "tools": {}, "plan": null,
    });
    serde_json::from_value(manifest).unwrap()
}

pub fn publish(store: &dyn Store, tag: &str, isa: &str) {
    publish_manifest(store, &manifest(tag, isa));
}

pub fn publish_manifest(store: &dyn Store, manifest: &Manifest) {
    let tag = manifest.tag.as_str();
    let text = json::text(manifest);
    let scratch = Scratch::in_temp().unwrap();
    files::write(&scratch.path().join(manifest::FILE), &text).unwrap();
    let listing =
        format!("{}  {}\n{}  {ARCHIVE}\n", Sha256::of(&text), manifest::FILE, Sha256::of(tag));
    let upload =
        Upload { manifest, folder: scratch.path(), files: &[], standing: Standing::Latest };
    let draft = store.draft(&upload).unwrap();
    for (name, text) in [(ARCHIVE, tag), (sums::FILE, &listing)] {
        draft.folder().put(name, text.len() as u64, &mut text.as_bytes()).unwrap();
    }
    draft.publish().unwrap();
}
