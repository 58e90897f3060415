//! Where releases are published: GitHub Releases, or the objects of S3 or a folder.

mod catalog;
mod github;
mod http;
mod lease;
mod objects;
mod release;
mod sealed;

use std::io::Read;

use camino::Utf8Path;
use url::Url;

pub use self::catalog::latest_full_release;
use self::objects::{Disk, ObjectStore, S3};
pub use self::release::{Files, RemoteFile, RemoteRelease, State, Withdrawal};
pub use self::sealed::Sealed;
use crate::formats::manifest::{self, Manifest};
use crate::formats::types::{Destination, Sha256};
use crate::sys::error::Retry;
use crate::sys::net::Transfer;
use crate::sys::{Error, Result, files};

/// A change may be killed at any request, and the same call then finishes it.
pub trait Store: Sync {
    /// All that may be a release or a draft, in any order. A store that lists only so many looks
    /// `tags` up too.
    fn list(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>>;
    /// Reads a file from the byte `from` on, and needs none from `end` on. A server that serves no
    /// ranges starts earlier, and any may give more.
    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer>;
    /// Does `work` once, while no other run holds the store's lock.
    fn hold_lock(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
    /// How many files a release or a folder can hold.
    fn capacity(&self) -> usize {
        usize::MAX
    }
    /// Refuses what `draft` or the uploads would, and changes nothing.
    fn check_upload(&self, upload: &Upload) -> Result<()>;
    /// Finds the draft that an earlier run left for this release, or starts one.
    fn draft(&self, upload: &Upload) -> Result<Box<dyn Draft + '_>>;
    /// Does what is left to do for a release that `is_untidy`.
    fn tidy(&self, _: &RemoteRelease) -> Result<()> {
        Ok(())
    }
    /// The files of a release, to change them.
    fn edit(&self, release: &RemoteRelease) -> Result<Box<dyn RemoteFolder + '_>>;
    /// A folder beside the releases, for files that change. `None` if it is absent and not created.
    fn folder(&self, name: &str, create: bool) -> Result<Option<Box<dyn RemoteFolder + '_>>>;
    /// The names for which `folder` may find one.
    fn folder_names(&self) -> Result<Vec<String>>;
    /// Where anyone may download the files of that folder.
    fn folder_url(&self, name: &str) -> Result<Url>;
    /// Proves that a release of this recipe could be published, and leaves nothing behind.
    fn check_access(&self, recipe: &str) -> Result<()>;
    /// Makes a prerelease a release.
    fn promote(&self, release: &RemoteRelease, standing: Standing) -> Result<()>;
    /// Records the withdrawal, and then hides the release from clients that know of none. `next` is
    /// the recipe's latest release without it.
    fn withdraw(
        &self,
        release: &RemoteRelease,
        withdrawal: &Withdrawal,
        next: Option<&RemoteRelease>,
    ) -> Result<()>;
    /// Deletes a release with its `files`, or a draft, but not the record of a withdrawal.
    fn delete(&self, release: &RemoteRelease) -> Result<()>;
}

/// A release folder that is to be published.
pub struct Upload<'a> {
    pub manifest: &'a Manifest,
    pub folder: &'a Utf8Path,
    /// Every file of the folder, with SHA256SUMS and its signatures.
    pub files: &'a [manifest::File],
    pub standing: Standing,
}

/// How a release is offered, where a store has a "latest" link of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Prerelease,
    Partial,
    /// The store has a later release, as when this is a fix for an older tag.
    Superseded,
    Latest,
}

/// Files of a store that can be changed.
pub trait RemoteFolder: Sync {
    fn files(&self) -> Result<Files>;
    /// Adds a file under a name that is free.
    fn put(&self, name: &str, size: u64, content: &mut dyn Read) -> Result<()>;
    fn remove(&self, file: &RemoteFile) -> Result<()>;
    /// Writes a small file, in place of `old`. On GitHub, neither is there for a moment.
    fn replace(&self, name: &str, old: Option<&RemoteFile>, content: &[u8]) -> Result<()>;
}

/// A release that no consumer sees yet.
pub trait Draft: Sync {
    fn folder(&self) -> &dyn RemoteFolder;
    /// Its files, all of which a run of ours has put there.
    fn files(&self) -> Result<Files> {
        self.folder().files()
    }
    /// A file whose arrival is what makes the release visible, and which `publish` sends.
    fn publishing_file(&self) -> Option<&str> {
        None
    }
    /// Makes the release visible, in one atomic step.
    fn publish(&self) -> Result<()>;
}

/// Far above the manifest of a release with every family.
const LARGEST_DOCUMENT: u64 = 64 << 20;

pub fn open(destination: &Destination) -> Result<Box<dyn Store>> {
    open_with(destination, &["GITHUB_TOKEN", "GH_TOKEN"])
}

/// An apt repository may be in another GitHub repository than the releases, with a token of its own.
pub fn open_for_apt(destination: &Destination) -> Result<Box<dyn Store>> {
    open_with(destination, &["CROSSDOCK_APT_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"])
}

fn open_with(destination: &Destination, token_variables: &[&str]) -> Result<Box<dyn Store>> {
    Ok(match destination.with_known_owner().as_ref().unwrap_or(destination) {
        Destination::GitHub { owner, repository } => {
            Box::new(github::GitHub::new(owner.as_deref(), repository, token_variables)?)
        }
        Destination::S3(location) => Box::new(ObjectStore(S3::new(location)?)),
        Destination::Folder(path) => Box::new(ObjectStore(Disk(path.into()))),
    })
}

impl Standing {
    /// That of a full or partial release, among the others of its recipe.
    pub fn of(manifest: &Manifest, others: &[RemoteRelease]) -> Self {
        let latest = latest_full_release(others).and_then(|latest| latest.version.as_ref());
        if manifest.partial {
            Self::Partial
        } else if latest.is_some_and(|latest| *latest > manifest.version()) {
            Self::Superseded
        } else {
            Self::Latest
        }
    }
}

impl dyn Store + '_ {
    /// Decides and acts under the store's lock. A dry run takes none, so any reader can make one.
    pub fn locked<T>(&self, dry_run: bool, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        if dry_run {
            return work();
        }
        let mut result = None;
        self.hold_lock(&mut || {
            result = Some(work()?);
            Ok(())
        })?;
        Ok(result.expect("the work was done"))
    }

    /// Reads a file from the byte `from` to its end.
    pub fn open(&self, file: &RemoteFile, from: u64) -> Result<Transfer> {
        self.read(file, from, None)
    }

    /// Whether it holds exactly these bytes. It is read if the store states no digest.
    pub fn holds(&self, stored: &RemoteFile, file: &manifest::File) -> Result<bool> {
        Ok(stored.size == Some(file.size) && self.digest(stored)? == file.sha256)
    }

    pub fn digest(&self, stored: &RemoteFile) -> Result<Sha256> {
        match stored.sha256 {
            Some(stated) => Ok(stated),
            None => Sha256::of_reader(self.open(stored, 0)?.body).map_err(|error| {
                Error::from(error).within(&stored.place).with_retry(Retry::ForMinutes)
            }),
        }
    }

    /// The small file of that name, if there is one.
    pub fn document(&self, files: &Files, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(stored) = files.get(name).filter(|stored| stored.size.is_some()) else {
            return Ok(None);
        };
        let read = files::read_up_to(self.open(stored, 0)?.body, LARGEST_DOCUMENT).map(Some);
        read.map_err(|error| Error::from(error).within(name).with_retry(Retry::ForMinutes))
    }
}
