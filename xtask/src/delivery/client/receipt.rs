//! What an install says of itself.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::update;
use super::update::OwnedPaths;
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
    /// What it was installed for.
    pub gpu: Option<String>,
    /// It was installed for another machine than the one that ran `install`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub other_machine: bool,
    /// The least CPU that it runs on.
    #[serde(default)]
    pub cpu: Option<CpuLevel>,
    /// The public key that must have signed every later release, in ASCII armour.
    #[serde(default)]
    pub key: Option<String>,
    /// Keys that may sign in its place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_keys: Vec<String>,
    /// The fingerprints of those keys that have signed a release which was installed. One of them
    /// that stops signing is dropped. `None` stands for all.
    #[serde(default)]
    pub signers: Option<Vec<String>>,
    pub asset: Asset,
    /// Each path that the archive brought, with the size of a file. Any other is the user's.
    pub files: BTreeMap<Utf8PathBuf, Option<u64>>,
    /// More about the files and symlinks among them. The first receipts lack this.
    #[serde(default)]
    pub contents: BTreeMap<Utf8PathBuf, Content>,
    /// While files are being replaced: the paths of the release before it.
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
        let read = || {
            manifest::read_versioned(&path)
                .map_err(|error| error.or_help("move the folder aside, and install again"))
        };
        path.exists().then(read).transpose()
    }

    /// For a folder that must be an install.
    pub fn require(folder: &Utf8Path) -> Result<Self> {
        Self::read(folder)?.ok_or_else(|| {
            cannot_run!("{folder} has no {}, so it is not an install", Self::FILE)
                .help("name the folder that `install` was given with --into")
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

    /// `None` if it remembers no key.
    pub fn trust(&self) -> Result<Option<Trust>> {
        let text = String::from_iter(self.key.iter().chain(&self.other_keys).map(String::as_str));
        let keys =
            Keys::from_armors(&text).map_err(|error| error.within("the key of this install"))?;
        Ok((!keys.is_empty()).then(|| Trust::of(keys)))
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

    /// The paths that this install owns. If it is unfinished, those of the release before it too.
    pub fn owned_paths(&self) -> OwnedPaths {
        let mut owned = self.unfinished.clone().unwrap_or_default();
        let parents = BTreeSet::from_iter(self.files.keys().filter_map(|path| path.parent()));
        for (path, size) in &self.files {
            // The first receipts do not tell a symlink from an empty folder.
            let is_unknown =
                self.contents.is_empty() && size.is_none() && !parents.contains(path.as_path());
            let is_file = size.is_some() || self.contents.contains_key(path);
            owned.files.extend((is_file || is_unknown).then(|| path.clone()));
            owned.folders.extend((!is_file).then(|| path.clone()));
        }
        // A receipt that was edited must not lead out of the folder.
        for paths in [&mut owned.files, &mut owned.folders] {
            paths.retain(|path| *path != "" && files::inside(path).as_ref() == Some(path));
        }
        owned
    }

    /// A file that is gone, or is not what was installed. This reads every file.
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

    /// Whether nothing needs repair. With no checksums, a file newer than the receipt may need it.
    pub fn is_whole(&self, folder: &Utf8Path) -> bool {
        let time = |name: &Utf8Path| folder.join(name).symlink_metadata().ok()?.modified().ok();
        let written = time(Self::FILE.into());
        let is_in_doubt = self.contents.is_empty()
            && self.files.iter().any(|(path, size)| size.is_some() && time(path) > written);
        self.unfinished.is_none() && !is_in_doubt && self.damage(folder).is_none()
    }
}
