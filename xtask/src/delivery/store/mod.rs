//! The stores that releases are published to: GitHub Releases, S3, and folders, which a web
//! server may serve.

mod catalog;
mod github;
mod lease;
mod objects;
mod release;
mod sealed;

use std::io::{self, Read};

use camino::Utf8Path;
use url::Url;

pub use self::catalog::latest_full_release;
use self::objects::{Disk, ObjectStore, S3, Web};
pub use self::release::{Files, RemoteFile, RemoteRelease, State, Withdrawal};
pub use self::sealed::Sealed;
use crate::formats::manifest::{self, Manifest};
use crate::formats::types::{Destination, Sha256};
use crate::sys::error::Retry;
use crate::sys::net::Transfer;
use crate::sys::{Error, Result, files};

/// Every change is resumable: if a run is killed at any request, repeating the call finishes it.
pub trait Store: Sync {
    /// Lists everything that may be a release or a draft, in any order. A store that truncates its
    /// listing also looks up `tags` directly.
    fn list(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>>;
    /// Reads a file from offset `from` up to `end`. The transfer starts earlier if the server does
    /// not support ranges, and may continue past `end`.
    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer>;
    /// Runs `work` once, while holding the store's lock.
    fn hold_lock(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
    /// How many files a release or a folder can hold.
    fn capacity(&self) -> usize {
        usize::MAX
    }
    /// Fails if `draft` or the uploads would fail. It changes nothing.
    fn check_upload(&self, upload: &Upload) -> Result<()>;
    /// Finds the draft that an earlier run left for this release, or starts one.
    fn draft(&self, upload: &Upload) -> Result<Box<dyn Draft + '_>>;
    /// Removes the draft marker that a killed run has left in a finished release.
    fn remove_stale_marker(&self, _: &RemoteRelease) -> Result<()> {
        Ok(())
    }
    /// Opens a release's files for changes.
    fn edit(&self, release: &RemoteRelease) -> Result<Box<dyn RemoteFolder + '_>>;
    /// Opens a folder next to the releases, for files that change. Returns `None` if it does not
    /// exist and `create` is false.
    fn folder(&self, name: &str, create: bool) -> Result<Option<Box<dyn RemoteFolder + '_>>>;
    /// Fails if a new folder's files could not be changed later.
    fn check_new_folder(&self) -> Result<()> {
        Ok(())
    }
    /// The names that `folder` may be able to open.
    fn folder_names(&self) -> Result<Vec<String>>;
    /// The public URL of such a folder.
    fn folder_url(&self, name: &str) -> Result<Url>;
    /// Checks that a release of this recipe could be published, and leaves nothing behind.
    fn check_access(&self, recipe: &str) -> Result<()>;
    /// Turns a prerelease into a release.
    fn promote(&self, release: &RemoteRelease, standing: Standing) -> Result<()>;
    /// Records the withdrawal. GitHub then also hides the release from other installers, and points
    /// its "latest" link to `next`, the latest of the recipe's remaining releases.
    fn withdraw(
        &self,
        release: &RemoteRelease,
        withdrawal: &Withdrawal,
        next: Option<&RemoteRelease>,
    ) -> Result<()>;
    /// Deletes a release or a draft with its files. A withdrawal record is kept.
    fn delete(&self, release: &RemoteRelease) -> Result<()>;
}

/// A release folder that is to be published.
pub struct Upload<'a> {
    pub manifest: &'a Manifest,
    pub folder: &'a Utf8Path,
    /// Every file of the folder, including SHA256SUMS and its signatures.
    pub files: &'a [manifest::File],
    pub standing: Standing,
}

/// How a release ranks among the others. It decides whether GitHub marks the release as the latest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Prerelease,
    Partial,
    /// The store has a later release, as when this is a fix for an older tag.
    Superseded,
    Latest,
}

/// A writable set of files in a store.
pub trait RemoteFolder: Sync {
    fn files(&self) -> Result<Files>;
    /// Adds a file under an unused name.
    fn put(&self, name: &str, size: u64, content: &mut dyn Read) -> Result<()>;
    fn remove(&self, file: &RemoteFile) -> Result<()>;
    /// Replaces `old` with a small file. On GitHub, the file is briefly missing.
    fn replace(&self, name: &str, old: Option<&RemoteFile>, content: &[u8]) -> Result<()>;
}

/// A release that is not visible to users yet.
pub trait Draft: Sync {
    fn folder(&self) -> &dyn RemoteFolder;
    /// The draft's files, all of which Crossdock has uploaded.
    fn files(&self) -> Result<Files> {
        self.folder().files()
    }
    /// The file that makes the release visible, if the store has one. Only `publish` uploads it.
    fn publishing_file(&self) -> Option<&str> {
        None
    }
    /// Makes the release visible, in one atomic step.
    fn publish(&self) -> Result<()>;
}

/// Counts the bytes of an upload or a download.
pub struct CountingReader<R, F> {
    pub inner: R,
    /// Called with the number of bytes that each read returned.
    pub on_read: F,
}

impl<R: Read, F: FnMut(u64)> Read for CountingReader<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        (self.on_read)(count as u64);
        Ok(count)
    }
}

/// The size limit for files that are read into memory. It is far above the size of a manifest for
/// every GPU family.
const LARGEST_DOCUMENT: u64 = 64 << 20;

pub fn open(destination: &Destination) -> Result<Box<dyn Store>> {
    open_with(destination, &["GITHUB_TOKEN", "GH_TOKEN"])
}

/// An apt repository may be in a different GitHub repository from the releases, with its own token.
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
        Destination::Web(url) => Box::new(ObjectStore(Web(url.clone()))),
    })
}

impl Standing {
    /// The standing of a release that is not a prerelease, among the other releases of its recipe.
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
    /// Runs `work` under the store's lock. A dry run takes no lock, so it needs only read access.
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

    /// Reads a file from offset `from` to its end.
    pub fn open(&self, file: &RemoteFile, from: u64) -> Result<Transfer> {
        self.read(file, from, None)
    }

    /// Whether `stored` has the size and digest of `file`. It is downloaded if the store reports no
    /// digest.
    pub fn holds(&self, stored: &RemoteFile, file: &manifest::File) -> Result<bool> {
        Ok(stored.size == Some(file.size) && self.digest(stored)? == file.sha256)
    }

    pub fn digest(&self, stored: &RemoteFile) -> Result<Sha256> {
        match stored.sha256 {
            Some(stated) => Ok(stated),
            None => Sha256::of_reader(self.open(stored, 0)?.body).map_err(|error| {
                Error::from(error).within(&stored.location).with_retry(Retry::ForMinutes)
            }),
        }
    }

    /// Reads a small file into memory, if it exists.
    pub fn document(&self, files: &Files, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(stored) = files.get(name).filter(|stored| stored.size.is_some()) else {
            return Ok(None);
        };
        let read = files::read_up_to(self.open(stored, 0)?.body, LARGEST_DOCUMENT).map(Some);
        read.map_err(|error| Error::from(error).within(name).with_retry(Retry::ForMinutes))
    }
}
