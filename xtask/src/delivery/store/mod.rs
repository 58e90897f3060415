//! Where releases are published: GitHub Releases, S3 or a folder.

mod folder;
mod github;
mod http;
mod layout;
mod release;
mod s3;
mod sealed;

use std::cmp::Reverse;
use std::io::Read;

use camino::Utf8Path;
use url::Url;

pub use self::release::{Files, RemoteFile, RemoteRelease, State, Withdrawal};
pub use self::sealed::Sealed;
use crate::formats::manifest::{self, Manifest};
use crate::formats::types::{Destination, Precedence, Sha256};
use crate::sys::error::Retry;
use crate::sys::net::Transfer;
use crate::sys::{Error, Result, files};

/// A change may be killed at any request, and the same call then finishes it.
pub trait Store: Sync {
    /// Its releases and drafts, in any order. A store that lists only so many looks `tags` up too.
    fn list(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>>;
    /// Reads a file from the byte `from` on, and needs none from `end` on. A server that serves no
    /// ranges starts earlier, and any may give more.
    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer>;
    /// Finds the draft that an earlier run left for this release, or starts one.
    fn draft(
        &self,
        manifest: &Manifest,
        folder: &Utf8Path,
        is_prerelease: bool,
    ) -> Result<Box<dyn Draft + '_>>;
    /// The files of a release, to change them.
    fn edit(&self, release: &RemoteRelease) -> Result<Box<dyn RemoteFolder + '_>>;
    /// A folder beside the releases, for files that change. `None` if it is absent and not created.
    fn folder(&self, name: &str, create: bool) -> Result<Option<Box<dyn RemoteFolder + '_>>>;
    /// Where anyone may download the files of that folder.
    fn folder_url(&self, name: &str) -> Result<Url>;
    /// Proves that a release of this recipe could be published, and leaves nothing behind.
    fn check_access(&self, recipe: &str) -> Result<()>;
    /// Makes a prerelease a release.
    fn promote(&self, release: &RemoteRelease, manifest: &Manifest) -> Result<()>;
    /// Records the withdrawal, and then hides the release from clients that know of none.
    fn withdraw(&self, release: &RemoteRelease, withdrawal: &Withdrawal) -> Result<()>;
    /// Deletes a release or a draft, but not the record of a withdrawal.
    fn delete(&self, release: &RemoteRelease) -> Result<()>;
}

/// Files of a store that can be changed.
pub trait RemoteFolder: Sync {
    fn files(&self) -> Result<Files>;
    /// Adds a file under a name that is free.
    fn put(&self, name: &str, size: u64, content: &mut dyn Read) -> Result<()>;
    fn remove(&self, file: &RemoteFile) -> Result<()>;
    /// Writes a small file, in place of `old`. On GitHub, neither is there for a moment.
    fn replace(&self, name: &str, old: Option<&RemoteFile>, content: &[u8]) -> Result<()>;
    /// How many files it can hold.
    fn capacity(&self) -> usize {
        usize::MAX
    }
}

/// A release that no consumer sees yet.
pub trait Draft: Sync {
    fn folder(&self) -> &dyn RemoteFolder;
    /// Its files. It fails if they have become a release meanwhile.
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
        Destination::S3(location) => Box::new(s3::S3::new(location)?),
        Destination::Folder(path) => Box::new(folder::Folder(path.into())),
    })
}

impl dyn Store + '_ {
    /// Reads a file from the byte `from` to its end.
    pub fn open(&self, file: &RemoteFile, from: u64) -> Result<Transfer> {
        self.read(file, from, None)
    }

    /// The latest version first. The time of publishing only settles a tie.
    pub fn releases_and_drafts(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>> {
        let mut releases = self.list(tags)?;
        releases
            .sort_by_cached_key(|release| Reverse((Precedence::of(&release.tag), release.time)));
        Ok(releases)
    }

    pub fn releases(&self, tags: &[&str]) -> Result<Vec<RemoteRelease>> {
        let mut releases = self.releases_and_drafts(tags)?;
        releases.retain(|release| release.state != State::Draft);
        Ok(releases)
    }

    /// Whether it holds exactly these bytes. It is read if the store states no digest.
    pub fn holds(&self, stored: &RemoteFile, file: &manifest::File) -> Result<bool> {
        if stored.size != Some(file.size) {
            return Ok(false);
        }
        let read = || {
            Sha256::of_reader(self.open(stored, 0)?.body).map_err(|error| {
                Error::from(error).within(&file.name).with_retry(Retry::ForMinutes)
            })
        };
        Ok(stored.sha256.map_or_else(read, Ok)? == file.sha256)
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

#[cfg(test)]
mod tests {
    use crate::delivery::example::{self, ARCHIVE};
    use crate::sys::files::Scratch;

    #[test]
    fn a_draft_is_not_listed_and_a_later_run_finds_its_files() {
        let scratch = Scratch::in_temp().unwrap();
        let (store, manifest) = (example::open(scratch.path()), example::manifest("v1", "gfx1151"));
        let draft = || store.draft(&manifest, "unused".into(), false).unwrap();
        let holds = |text: &str| {
            draft().folder().put(ARCHIVE, 2, &mut text.as_bytes()).unwrap();
            store.holds(&draft().files().unwrap()[ARCHIVE], &manifest.assets[0].file).unwrap()
        };
        assert!(holds("v1") && !holds("v2"));
        assert!(store.releases(&[]).unwrap().is_empty());
    }

    #[test]
    fn releases_are_listed_by_version_and_a_published_tag_gets_no_draft() {
        let scratch = Scratch::in_temp().unwrap();
        let store = example::open(scratch.path());
        for tag in ["v1.9", "v1.10", "v1.2"] {
            example::publish(&*store, tag, "gfx1151");
        }
        let tags =
            Vec::from_iter(store.releases(&[]).unwrap().into_iter().map(|release| release.tag));
        assert_eq!(tags, ["v1.10", "v1.9", "v1.2"]);
        assert!(
            store.draft(&example::manifest("v1.9", "gfx1151"), "unused".into(), false).is_err()
        );
    }
}
