//! Where a suite's files are.

use crate::delivery::store::Files;
use crate::formats::types::Name;

pub const KEYRING: &str = "crossdock-archive-keyring.gpg";
pub const PACKAGES: &str = "Packages";
pub const RELEASE: &str = "Release";
pub const DETACHED: &str = "Release.gpg";
pub const IN_RELEASE: &str = "InRelease";
/// Is there while a suite is written for the first time, which tells that from damage.
pub const UNFINISHED: &str = "crossdock-unfinished";

const STORE_PREFIX: &str = "apt-";
const SOURCES: [&str; 2] = ["crossdock-", ".sources"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// `pool/`, and a folder in `dists/` for each suite.
    Pooled,
    /// One suite, in one folder with no subfolders.
    Flat,
    /// The same, in the folder `apt-<suite>` of a store.
    InStore,
}

/// One suite. Its paths are from the top of its `folder`.
#[derive(Clone)]
pub struct Suite {
    pub name: Name,
    pub layout: Layout,
}

impl Suite {
    /// The suite that a store would keep in this folder.
    pub fn name_for_folder(folder: &str) -> Option<Name> {
        folder.strip_prefix(STORE_PREFIX)?.parse().ok()
    }

    /// The suite that a file at the top of a repository, or in `dists/`, belongs to.
    pub fn name_for_file(path: &str) -> Option<Name> {
        let of_sources =
            path.strip_prefix(SOURCES[0]).and_then(|rest| rest.strip_suffix(SOURCES[1]));
        let of_index = path.strip_prefix("dists/").and_then(|rest| Some(rest.split_once('/')?.0));
        of_sources.or(of_index)?.parse().ok()
    }

    /// Its folder in the store. It is empty if the store is the repository.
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

    pub fn sources_path(&self) -> String {
        format!("{}{}{}", SOURCES[0], self.name, SOURCES[1])
    }

    /// A file that shows that this suite has been written before.
    pub fn trace_in<'f>(&self, files: &'f Files) -> Option<&'f String> {
        let (indexes, pool) = (self.index_path(""), self.package_path(""));
        let is_in = |path: &str, folder: &str| {
            path.strip_prefix(folder).is_some_and(|name| !folder.is_empty() || !name.contains('/'))
        };
        files.keys().find(|path| {
            **path == self.sources_path()
                || (is_in(path, &pool) && path.ends_with(".deb"))
                || (is_in(path, &indexes) && (path.contains(PACKAGES) || path.ends_with(DETACHED)))
        })
    }
}

/// Where an index of a pooled suite also is, under a name that never changes.
pub fn by_hash(index: &str, digest: impl std::fmt::Display) -> Option<String> {
    Some(format!("{}/by-hash/SHA256/{digest}", index.rsplit_once('/')?.0))
}
