//! The receipt, which records what is installed in a folder.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::update::{self, OwnedPaths};
use crate::formats::archive::{Members, Node, Walk};
use crate::formats::manifest::signatures::Trust;
use crate::formats::manifest::{self, Asset};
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
    /// The public key that must have signed every later release, in ASCII armour.
    #[serde(default)]
    pub key: Option<String>,
    /// Keys that may sign in its place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_keys: Vec<String>,
    /// The fingerprints of the keys that have signed an installed release. Such a key is dropped
    /// when it stops signing. `None` means all of the keys.
    #[serde(default)]
    pub signers: Option<Vec<String>>,
    pub asset: Asset,
    /// Each path from the archive, with its size if it is a file. All other paths are the user's.
    pub files: BTreeMap<Utf8PathBuf, Option<u64>>,
    /// The checksum of each file and the target of each symlink. Older receipts lack this.
    #[serde(default)]
    pub contents: BTreeMap<Utf8PathBuf, Content>,
    /// The previous release's paths. It is set only while files are being replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<OwnedPaths>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Content {
    File { crc32: u32, executable: bool },
    Symlink { target: String },
}

impl Receipt {
    pub const FILE: &str = "crossdock-install.json";

    pub fn read(folder: &Utf8Path) -> Result<Option<Self>> {
        let path = folder.join(Self::FILE);
        if !path.exists() {
            return Ok(None);
        }
        let receipt = manifest::read_versioned(&path)
            .map_err(|error| error.or_help("move the folder aside, and install again"))?;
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
        let text: String = self.key.iter().chain(&self.other_keys).map(String::as_str).collect();
        let keys =
            Keys::from_armors(&text).map_err(|error| error.within("the key of this install"))?;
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
                    .map(|crc32| Content::File { crc32, executable }),
                Node::Symlink { target } => Ok(Content::Symlink { target }),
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
            paths.retain(|path| *path != "" && files::inside(path).as_ref() == Some(path));
        }
        owned
    }

    /// Finds a file that is missing or has changed. This reads every file.
    pub fn damage(&self, folder: &Utf8Path) -> Option<&Utf8Path> {
        let is_intact = |name: &Utf8Path, size: Option<u64>| {
            let path = folder.join(name);
            let Ok(found) = path.symlink_metadata() else { return false };
            size.is_none_or(|size| found.is_file() && found.len() == size)
                && match self.contents.get(name) {
                    Some(Content::File { crc32, executable }) => {
                        (!executable || platform::mode(&found) & 0o100 != 0)
                            && files::crc32(path.as_std_path()).is_ok_and(|found| found == *crc32)
                    }
                    Some(Content::Symlink { target }) => {
                        path.read_link_utf8().is_ok_and(|found| found == *target)
                    }
                    None => true,
                }
        };
        let damaged = self.files.par_iter().find_first(|(path, size)| !is_intact(path, **size));
        damaged.map(|(path, _)| path.as_path())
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
