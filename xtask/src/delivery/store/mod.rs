//! Where releases are published: GitHub Releases, S3 or a folder.

mod folder;
mod github;
mod http;
mod s3;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Read;

use camino::Utf8Path;
use jiff::Timestamp;

use crate::formats::manifest::{self, Manifest};
use crate::formats::types::{Destination, Precedence, Sha256};
use crate::sys::error::{Error, Result, Retry};
use crate::sys::net::Transfer;

pub trait Store: Sync {
    /// The releases that consumers can see, in any order.
    fn list(&self) -> Result<Vec<Published>>;
    /// Reads a file from the byte `from` on. A server that cannot resume starts earlier.
    fn open(&self, file: &RemoteFile, from: u64) -> Result<Transfer>;
    /// Finds the draft that an earlier run left for this release, or starts one.
    fn draft(&self, manifest: &Manifest, folder: &Utf8Path) -> Result<Box<dyn Draft + '_>>;
}

/// A release that no consumer sees yet.
pub trait Draft: Sync {
    fn files(&self) -> Result<Files>;
    fn put(&self, name: &str, size: u64, content: &mut dyn Read) -> Result<()>;
    fn remove(&self, file: &RemoteFile) -> Result<()>;
    /// A file whose arrival is what makes the release visible, and which `publish` sends.
    fn publishing_file(&self) -> Option<&str> {
        None
    }
    /// Makes the release visible, in one atomic step.
    fn publish(&self) -> Result<()>;
}

pub type Files = BTreeMap<String, RemoteFile>;

#[derive(Debug, Clone)]
pub struct Published {
    /// GitHub keeps recipes apart by tag alone.
    pub recipe: Option<String>,
    pub tag: String,
    pub time: Timestamp,
    pub files: Files,
}

#[derive(Debug, Clone)]
pub struct RemoteFile {
    /// `None` if its upload never finished.
    pub size: Option<u64>,
    /// `None` if the store states no digest.
    pub sha256: Option<Sha256>,
    /// A path, key or address, which only its store understands.
    place: String,
}

/// Far above the manifest of a release with every family.
const LARGEST_DOCUMENT: u64 = 64 << 20;

pub fn open(destination: &Destination) -> Result<Box<dyn Store>> {
    Ok(match destination.with_known_owner().as_ref().unwrap_or(destination) {
        Destination::GitHub { owner, repository } => {
            Box::new(github::GitHub::new(owner.as_deref(), repository)?)
        }
        Destination::S3(location) => Box::new(s3::S3::new(location)?),
        Destination::Folder(path) => Box::new(folder::Folder(path.into())),
    })
}

impl dyn Store + '_ {
    /// The latest version first. The time of publishing only settles a tie.
    pub fn releases(&self) -> Result<Vec<Published>> {
        let mut releases = self.list()?;
        releases
            .sort_by_cached_key(|release| Reverse((Precedence::of(&release.tag), release.time)));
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

    /// A small file of a release, if it has one of that name.
    pub fn document(&self, release: &Published, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(stored) = release.files.get(name).filter(|stored| stored.size.is_some()) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        let read = self.open(stored, 0)?.body.take(LARGEST_DOCUMENT).read_to_end(&mut bytes);
        read.map_err(|error| Error::from(error).within(name).with_retry(Retry::ForMinutes))?;
        Ok(Some(bytes))
    }
}

impl Published {
    pub fn may_be_of(&self, recipe: &str) -> bool {
        self.recipe.as_ref().is_none_or(|own| own == recipe)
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
        let draft = || store.draft(&manifest, "unused".into()).unwrap();
        let holds = |text: &str| {
            draft().put(ARCHIVE, 2, &mut text.as_bytes()).unwrap();
            store.holds(&draft().files().unwrap()[ARCHIVE], &manifest.assets[0].file).unwrap()
        };
        assert!(holds("v1") && !holds("v2"));
        assert!(store.releases().unwrap().is_empty());
    }

    #[test]
    fn releases_are_listed_by_version_and_a_published_tag_gets_no_draft() {
        let scratch = Scratch::in_temp().unwrap();
        let store = example::open(scratch.path());
        for tag in ["v1.9", "v1.10", "v1.2"] {
            example::publish(&*store, tag, "gfx1151");
        }
        let tags = Vec::from_iter(store.releases().unwrap().into_iter().map(|release| release.tag));
        assert_eq!(tags, ["v1.10", "v1.9", "v1.2"]);
        assert!(store.draft(&example::manifest("v1.9", "gfx1151"), "unused".into()).is_err());
    }
}
