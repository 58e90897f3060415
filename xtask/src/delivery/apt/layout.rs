//! The paths of a suite's files in each repository layout.

use itertools::Itertools;

use crate::delivery::store::Files;
use crate::formats::types::Name;

pub const PACKAGES: &str = "Packages";
pub const RELEASE: &str = "Release";
pub const DETACHED: &str = "Release.gpg";
pub const IN_RELEASE: &str = "InRelease";
/// Exists while a suite is written for the first time, so that an interrupted first run is not
/// mistaken for a damaged suite.
pub const UNFINISHED: &str = "crossdock-unfinished";

const STORE_PREFIX: &str = "apt-";
/// The file prefix of a repository whose origin has not been named.
pub const DEFAULT_PREFIX: &str = "crossdock";
const SOURCES_SUFFIX: &str = ".sources";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// `pool/`, and a folder in `dists/` for each suite.
    Pooled,
    /// One suite, in one folder with no subfolders.
    Flat,
    /// A flat suite in the folder `apt-<suite>` of a store.
    InStore,
}

/// One suite. Its paths are relative to its `folder`.
#[derive(Clone)]
pub struct Suite {
    pub name: Name,
    pub layout: Layout,
}

impl Suite {
    /// The name of the suite that a store keeps in this folder, if the folder is a suite's.
    pub fn name_for_folder(folder: &str) -> Option<Name> {
        folder.strip_prefix(STORE_PREFIX)?.parse().ok()
    }

    /// The name of the suite that owns a .sources file, or a file in `dists/`.
    pub fn name_for_file(path: &str) -> Option<Name> {
        let of_sources = path.strip_prefix(DEFAULT_PREFIX);
        let of_sources =
            of_sources.and_then(|rest| rest.strip_prefix('-')?.strip_suffix(SOURCES_SUFFIX));
        let of_index = path.strip_prefix("dists/").and_then(|rest| Some(rest.split_once('/')?.0));
        of_sources.or(of_index)?.parse().ok()
    }

    /// The suite's folder in the store, or an empty string if the whole store is the repository.
    pub fn folder(&self) -> String {
        if self.layout == Layout::InStore {
            format!("{STORE_PREFIX}{}", self.name)
        } else {
            String::new()
        }
    }

    pub fn index_path(&self, name: &str) -> String {
        match self.layout {
            Layout::Pooled => format!("dists/{}/{name}", self.name),
            _ => name.to_owned(),
        }
    }

    pub fn package_path(&self, name: &str) -> String {
        match self.layout {
            Layout::Pooled => format!("pool/{}/{name}", self.name),
            _ => name.to_owned(),
        }
    }

    pub fn sources_path(&self, prefix: &str) -> String {
        format!("{prefix}-{}{SOURCES_SUFFIX}", self.name)
    }

    /// Finds a file which shows that this suite has been written before.
    pub fn existing_file_in<'f>(&self, files: &'f Files) -> Option<&'f String> {
        let indexes = self.index_path("");
        let pool = self.package_path("");
        let is_in = |path: &str, folder: &str| {
            path.strip_prefix(folder).is_some_and(|name| !folder.is_empty() || !name.contains('/'))
        };
        files.keys().find(|path| {
            **path == self.sources_path(DEFAULT_PREFIX)
                || (is_in(path, &pool) && path.ends_with(".deb"))
                || (is_in(path, &indexes) && (path.contains(PACKAGES) || path.ends_with(DETACHED)))
        })
    }
}

/// The origin as it starts the names of the .sources file and the keyring. It is empty if the origin
/// has no ASCII letter or digit.
pub fn prefix_for(origin: &str) -> String {
    let mut words =
        origin.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.join("-").to_lowercase()
}

pub fn keyring_path(prefix: &str) -> String {
    format!("{prefix}-archive-keyring.gpg")
}

/// The by-hash path of an index, whose contents never change. Only pooled suites have one.
pub fn by_hash(index: &str, digest: impl std::fmt::Display) -> Option<String> {
    Some(format!("{}/by-hash/SHA256/{digest}", index.rsplit_once('/')?.0))
}
