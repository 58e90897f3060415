//! Starts a folder of recipes, and notices when a copy has fallen behind the built-in files.

use std::collections::BTreeMap;

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::Folder;
use super::folder::{BUILT_IN, built_in};
use crate::formats::manifest;
use crate::formats::types::Sha256;
use crate::sys::{Result, cannot_run, files, json, ui};

const RECORD: &str = "copied.json";
/// Only `init` writes this folder, so it marks a copy that has no record.
const SCHEMAS: &str = "schemas";
/// The most files that the warning names.
const MAX_NAMED: usize = 5;

const OVERLAY: [(&str, &[u8]); 2] = [
    (
        "shared/defaults.toml",
        br#"# Your settings for every recipe, laid over the built-in file of this name.
schema = 1
uses = ["defaults"]

[deb]
# maintainer = "Your Name <you@example.org>"
"#,
    ),
    (
        "pins/default.toml",
        br#"# The pin set that is used when there is no --pins. Extend `mirror` to download only from
# package registries.
schema = 1
extends = "release"

# [sources.whisper]
# extra-patches = ["my-fix.patch"]
"#,
    ),
];

/// The digest that each built-in file had when it was copied.
#[derive(Serialize, Deserialize)]
struct Record {
    schema: u64,
    files: BTreeMap<String, Sha256>,
}

impl Folder {
    /// Copies every built-in file to `folder`.
    pub fn write_copy(folder: &Utf8Path) -> Result<()> {
        write_unless_changed(folder, BUILT_IN)?;
        let digests = BUILT_IN.iter().map(|(name, bytes)| (name.to_string(), Sha256::of(bytes)));
        let record = Record { schema: manifest::SCHEMA, files: digests.collect() };
        files::write(&folder.join(RECORD), json::text(&record))
    }

    /// Writes only the files in which a packager's own settings go.
    pub fn write_overlay(folder: &Utf8Path) -> Result<()> {
        write_unless_changed(folder, &OVERLAY)
    }

    /// Warns of copied files that hide newer built-in ones.
    pub fn warn_if_behind(&self) -> Result<()> {
        let differs =
            |name: &str| self.owns(name) && self.read(name).ok().as_deref() != built_in(name);
        let (record, marker) = if self.owns(RECORD) {
            let record: Record = manifest::read_versioned(&self.path(RECORD))
                .map_err(|error| error.into_cannot_run().help("delete it"))?;
            (record.files, RECORD)
        } else if differs(&format!("{SCHEMAS}/recipe.json")) {
            (BTreeMap::new(), SCHEMAS)
        } else {
            return Ok(());
        };
        let mut behind = Vec::new();
        for (name, bytes) in BUILT_IN.iter().filter(|(name, _)| !name.starts_with(SCHEMAS)) {
            if record.get(*name) != Some(&Sha256::of(bytes)) && differs(name) {
                behind.push(*name);
            }
        }
        if behind.is_empty() {
            return Ok(());
        }
        let more = behind.len().saturating_sub(MAX_NAMED);
        behind.truncate(MAX_NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        ui::warn_once(format!(
            "the built-in recipes have changed since `init` copied them, and your copies hide the \
             newer {}{more}. Delete each copy that you have not edited, and then {}",
            behind.join(", "),
            self.path(marker)
        ));
        Ok(())
    }
}

/// Fails, before writing anything, if a file exists with different contents.
fn write_unless_changed(folder: &Utf8Path, new: &[(&str, &[u8])]) -> Result<()> {
    for (name, bytes) in new {
        let path = folder.join(name);
        if path.exists() && fs_err::read(&path).ok().as_deref() != Some(*bytes) {
            return Err(cannot_run!("{path} already exists, and differs from the built-in file")
                .help("name another folder, and compare the two"));
        }
    }
    new.iter().try_for_each(|(name, bytes)| files::write(&folder.join(name), bytes))
}
