//! Makes the copy of each SDK library that a bundle ships, and records how it differs.
//!
//! The same SDK and ISAs always give the same bytes, so an upgrade sees an unchanged runtime.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::search_path::relocated;
use super::stub;
use super::unreached::Verdict;
use crate::context::Context;
use crate::formats::archive::Node;
use crate::formats::binary::gpu::{self, Trimmed};
use crate::formats::manifest::Component;
use crate::formats::plan::Target;
use crate::formats::types::Sha256;
use crate::stages::toolchain::Toolchain;
use crate::sys::cache::{CacheDir, Entry};
use crate::sys::{Result, exec, files, json, platform, ui};

pub struct Vendor<'a> {
    pub context: &'a Context,
    pub toolchain: &'a Toolchain,
    pub target: &'a Target,
    pub verdicts: BTreeMap<String, Verdict>,
    /// Where stubs are written.
    pub staging: &'a Utf8Path,
}

impl Vendor<'_> {
    pub fn is_stub(&self, name: &str) -> bool {
        matches!(self.verdicts.get(name), Some(Verdict::Unreached(_)))
    }

    /// The file to ship for the SDK's library at `original`, and its entry for the manifest.
    pub fn prepare(&self, name: &str, original: &Utf8Path) -> Result<(Node, Component)> {
        let sdk = self.toolchain.sdk_info().expect("the library is from an SDK");
        let mut notes = Vec::new();
        let mut path = original.to_owned();
        match self.verdicts.get(name) {
            Some(Verdict::Unreached(imports)) => {
                let sdk = format!("{} {}", sdk.name, sdk.version);
                path = stub::compile(original, imports, &sdk, self.toolchain, self.staging)?;
                notes.push(
                    "Replaced by a stub, because no shipped program can reach it.".to_owned(),
                );
            }
            Some(Verdict::Needed(reason)) => {
                notes.push(format!("Not replaced by a stub, because {reason}."));
            }
            None => {}
        }
        if !self.is_stub(name) && gpu::has_fat_binaries(original)? {
            match self.trimmed(name, original)? {
                (Trimmed::Without(removed), copy) => {
                    path = copy;
                    notes.push(format!("The code for {} was removed.", removed.iter().join(", ")));
                }
                (Trimmed::Unsupported(cause), _) => {
                    notes.push(format!("Its GPU code is shipped unchanged, because {cause}."));
                }
                (Trimmed::NothingToRemove, _) => {}
            }
        }
        let node = relocated(&path, "$ORIGIN", self.target.os)?.executable(false);
        let content = node.content().expect("a library is a file");
        let mut component = Component {
            name: name.to_owned(),
            version: Some(sdk.version.to_string()),
            ..Component::default()
        };
        if path != original || content.is_edited() {
            let (old, new) = (self.digest(name, original)?, content.sha256()?);
            // A library may have had the right search path already.
            if old != new {
                component.original_sha256 = Some(old);
                component.sha256 = Some(new);
                if content.is_edited() {
                    notes.push("Its library search path was set to $ORIGIN.".to_owned());
                }
            }
        }
        Ok((node, Component { notes, ..component }))
    }

    /// The result of trimming a library, and where the copy is if there is one.
    fn trimmed(&self, name: &str, original: &Utf8Path) -> Result<(Trimmed, Utf8PathBuf)> {
        let isas = self.target.isas.iter();
        let devices: Vec<_> = isas.flat_map(|isa| self.context.policy.gpus.devices(isa)).collect();
        let served: Vec<_> = devices.iter().map(|device| (device.isa, device.generic)).collect();
        let key = Sha256::key(&(served, Sha256::of_file(&exec::own_executable()?)?));
        let folder = self.entry(name, original)?.once(&key, |folder| {
            ui::step("Trimming", name);
            fs_err::create_dir(folder)?;
            let result = gpu::trim(original, &devices, &folder.join(name))?;
            files::write(&folder.join(RESULT), json::text(&result))
        })?;
        Ok((files::read_json(&folder.join(RESULT))?, folder.join(name)))
    }

    fn digest(&self, name: &str, original: &Utf8Path) -> Result<Sha256> {
        let record = self.entry(name, original)?.once("sha256.json", |record| {
            files::write(record, json::text(&Sha256::of_file(original)?))
        })?;
        files::read_json(&record)
    }

    /// The cache entry for what is derived from a file. It is found by the file's metadata, so
    /// that a library of 700 MB is not read again for every release.
    fn entry(&self, name: &str, original: &Utf8Path) -> Result<Entry> {
        let metadata = fs_err::metadata(original)?;
        let key = Sha256::key(&(original, metadata.len(), platform::last_change(&metadata)));
        self.context.cache.lock(CacheDir::Vendor, &format!("{name}-{key}"))
    }
}

const RESULT: &str = "result.json";
