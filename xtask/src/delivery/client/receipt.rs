//! The receipt, which records what is installed in a folder.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::update::{self, OwnedPaths};
use crate::formats::archive::{Members, Node, Walk};
use crate::formats::manifest::signatures::Trust;
use crate::formats::manifest::{self, Asset, InstalledContent};
use crate::formats::types::{CpuLevel, Destination, Name, ReleaseVersion};
use crate::sys::openpgp::Keys;
use crate::sys::{Result, cannot_run, files, json, platform};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub schema: u64,
    pub recipe: Name,
    pub tag: Name,
    #[serde(default)]
    pub version: Option<ReleaseVersion>,
    pub channel: Name,
    pub from: Destination,
    /// The GPU that the release was installed for.
    pub gpu: Option<String>,
    /// The install is meant for a different machine from the one that ran `install`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub other_machine: bool,
    /// The minimum CPU level.
    #[serde(default)]
    pub cpu: Option<CpuLevel>,
    /// The ASCII-armored public keys, one of which must have signed every later release.
    #[serde(default, alias = "other_keys")]
    pub keys: Vec<String>,
    /// Older receipts store their first key separately. `read` moves it into `keys`.
    #[serde(default, rename = "key", skip_serializing)]
    pub(super) first_key: Option<String>,
    /// The fingerprints of the keys that have signed an installed release. Such a key is dropped
    /// when it stops signing. `None` means all of the keys.
    #[serde(default)]
    pub signers: Option<Vec<String>>,
    pub asset: Asset,
    /// The `Job` that `diagnose --run` tests. It stays JSON until then, so that a key from a later
    /// version cannot make the receipt unreadable. Older receipts lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<serde_json::Value>,
    /// Each path from the archive, with its size if it is a file. All other paths are the user's.
    pub files: BTreeMap<Utf8PathBuf, Option<u64>>,
    /// The checksum of each file and the target of each symlink. Older receipts lack this.
    #[serde(default)]
    pub contents: BTreeMap<Utf8PathBuf, InstalledContent>,
    /// The previous release's paths. It is set only while files are being replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<OwnedPaths>,
}

impl Receipt {
    pub const FILE: &str = "crossdock-install.json";

    pub fn read(folder: &Utf8Path) -> Result<Option<Self>> {
        let path = folder.join(Self::FILE);
        if !path.exists() {
            return Ok(None);
        }
        let mut receipt: Self = manifest::read_versioned(&path)
            .map_err(|error| error.or_help("move the folder aside, and install again"))?;
        if let Some(key) = receipt.first_key.take() {
            receipt.keys.insert(0, key);
        }
        Ok(Some(receipt))
    }

    /// Like `read`, but fails if the folder is not an install.
    pub fn require(folder: &Utf8Path) -> Result<Self> {
        Self::read(folder)?.ok_or_else(|| {
            cannot_run!("{folder} has no {}, so it is not an install", Self::FILE)
                .help("name the folder that you passed to `install --into`")
        })
    }

    pub fn write(&self, folder: &Utf8Path) -> Result<()> {
        files::replace(&folder.join(Self::FILE), |new| {
            fs_err::write(new, json::text(self))?;
            fs_err::OpenOptions::new().write(true).open(new)?.sync_all()?;
            update::inherit(&folder.join(Self::FILE), new)
        })
    }

    pub fn cpu_level(&self) -> CpuLevel {
        self.cpu.clone().unwrap_or(CpuLevel::base(self.asset.arch))
    }

    /// Returns `None` if the receipt remembers no key.
    pub fn trust(&self) -> Result<Option<Trust>> {
        let keys = Keys::from_armors(&self.keys.concat())
            .map_err(|error| error.within("the key of this install"))?;
        Ok(if keys.is_empty() { None } else { Some(Trust::of(keys)) })
    }

    /// Fills in `files` and `contents` from the unpacked archive.
    pub fn record_files(&mut self, folder: &Utf8Path) -> Result<()> {
        let members = Walk { folder, top: "" }.each().collect::<Result<Vec<_>>>()?;
        let size = |node: &Node| node.content().map(|content| content.size());
        self.files = members.iter().map(|(path, node)| (path.clone(), size(node))).collect();
        let describe = |(path, node): (Utf8PathBuf, Node)| {
            let content = match node {
                Node::File { executable, .. } => files::crc32(folder.join(&path).as_std_path())
                    .map(|crc32| InstalledContent::File { crc32, executable }),
                Node::Symlink { target } => Ok(InstalledContent::Symlink { target }),
                _ => return None,
            };
            Some(content.map(|content| (path, content)))
        };
        self.contents = members.into_par_iter().filter_map(describe).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// The paths that this install owns. For an unfinished install, they include those of the
    /// previous release.
    pub fn owned_paths(&self) -> OwnedPaths {
        let mut owned = self.unfinished.clone().unwrap_or_default();
        let parents: BTreeSet<_> = self.files.keys().filter_map(|path| path.parent()).collect();
        for (path, size) in &self.files {
            // Older receipts do not distinguish a symlink from an empty folder.
            let is_unknown =
                self.contents.is_empty() && size.is_none() && !parents.contains(path.as_path());
            let is_file = size.is_some() || self.contents.contains_key(path);
            if is_file || is_unknown {
                owned.files.insert(path.clone());
            }
            if !is_file {
                owned.folders.insert(path.clone());
            }
        }
        // An edited receipt must not be able to name paths outside the folder.
        for paths in [&mut owned.files, &mut owned.folders] {
            paths.retain(|path| {
                *path != "" && files::normalise_relative(path).as_ref() == Some(path)
            });
        }
        owned
    }

    pub fn damage(&self, folder: &Utf8Path) -> Option<&Utf8Path> {
        damage(folder, &self.files, &self.contents)
    }

    /// Whether nothing needs repair. If the receipt has no checksums, any file that is newer than
    /// the receipt counts as changed.
    pub fn is_intact(&self, folder: &Utf8Path) -> bool {
        let time = |name: &Utf8Path| folder.join(name).symlink_metadata().ok()?.modified().ok();
        let written = time(Self::FILE.into());
        let is_in_doubt = self.contents.is_empty()
            && self.files.iter().any(|(path, size)| size.is_some() && time(path) > written);
        self.unfinished.is_none() && !is_in_doubt && self.damage(folder).is_none()
    }
}

/// Finds a file that is missing or has changed. This reads every file.
pub fn damage<'a>(
    folder: &Utf8Path,
    sizes: &'a BTreeMap<Utf8PathBuf, Option<u64>>,
    contents: &BTreeMap<Utf8PathBuf, InstalledContent>,
) -> Option<&'a Utf8Path> {
    let is_intact = |name: &Utf8Path, size: Option<u64>| {
        let path = folder.join(name);
        let Ok(found) = path.symlink_metadata() else { return false };
        size.is_none_or(|size| found.is_file() && found.len() == size)
            && match contents.get(name) {
                Some(InstalledContent::File { crc32, executable }) => {
                    (!executable || platform::mode(&found) & 0o100 != 0)
                        && files::crc32(path.as_std_path()).is_ok_and(|found| found == *crc32)
                }
                Some(InstalledContent::Symlink { target }) => {
                    path.read_link_utf8().is_ok_and(|found| found == *target)
                }
                None => true,
            }
    };
    let damaged = sizes.par_iter().find_first(|(path, size)| !is_intact(path, **size));
    damaged.map(|(path, _)| path.as_path())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::example;
    use crate::sys::Scratch;

    #[test]
    fn the_keys_of_an_older_receipt_survive_reading_and_writing() {
        let scratch = Scratch::in_temp().unwrap();
        let folder = scratch.path();
        let stored = json!({
            "schema": 1, "recipe": "tiny", "tag": "v1", "channel": "stable", "from": "dir:store",
            "gpu": null, "asset": example::manifest("v1", "gfx1151").assets[0], "files": {},
            "key": "first", "other_keys": ["second"],
        });
        files::write(&folder.join(Receipt::FILE), stored.to_string()).unwrap();
        let receipt = Receipt::require(folder).unwrap();
        assert_eq!(receipt.keys, ["first", "second"]);
        receipt.write(folder).unwrap();
        assert_eq!(Receipt::require(folder).unwrap().keys, ["first", "second"]);
    }
}
