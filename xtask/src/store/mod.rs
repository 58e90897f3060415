//! Where releases are published: GitHub Releases, S3 or a folder.

mod folder;
mod github;
mod http;
mod s3;

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use camino::Utf8Path;
use jiff::Timestamp;

use crate::error::{Error, Result};
use crate::manifest::{self, Manifest};
use crate::net::Transfer;
use crate::types::{Destination, Sha256};
use crate::ui;

pub trait Store: Sync {
    /// Those that consumers can see, in any order.
    fn list(&self) -> Result<Vec<Published>>;
    /// It may start earlier than `from`.
    fn open(&self, file: &Stored, from: u64) -> Result<Transfer>;
    /// Finds the draft that an earlier run left for this release, or starts one.
    fn draft(&self, manifest: &Manifest, folder: &Utf8Path) -> Result<Box<dyn Draft + '_>>;
}

/// A release that no consumer sees yet.
pub trait Draft: Sync {
    fn files(&self) -> Result<Files>;
    fn put(&self, name: &str, size: u64, content: &mut dyn Read) -> Result<()>;
    fn remove(&self, file: &Stored) -> Result<()>;
    /// A file whose arrival is what makes the release visible, and which `reveal` sends.
    fn withheld(&self) -> Option<&str> {
        None
    }
    /// One step, which happens or does not.
    fn reveal(&self) -> Result<()>;
}

pub type Files = BTreeMap<String, Stored>;

#[derive(Debug, Clone)]
pub struct Published {
    /// GitHub keeps recipes apart by tag alone.
    pub recipe: Option<String>,
    pub tag: String,
    pub time: Timestamp,
    pub files: Files,
}

#[derive(Debug, Clone)]
pub struct Stored {
    /// `None` if its upload never finished.
    pub size: Option<u64>,
    /// If the store states it.
    pub sha256: Option<Sha256>,
    /// A path, key or address, which only its store understands.
    place: String,
}

const PAUSES: [Duration; 4] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
];
/// Far above the manifest of a release with every family.
const LARGEST_DOCUMENT: u64 = 64 << 20;

pub fn open(destination: &Destination) -> Result<Box<dyn Store>> {
    Ok(match destination {
        Destination::GitHub { owner, repository } => {
            Box::new(github::GitHub::new(owner.as_deref(), repository)?)
        }
        Destination::S3(location) => Box::new(s3::S3::new(location)?),
        Destination::Folder(path) => Box::new(folder::Folder(path.into())),
    })
}

/// Runs `attempt` again while it fails in a way that may pass.
pub fn retrying<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for pause in PAUSES {
        match attempt() {
            Err(error) if error.is_transient() => {
                ui::warn(format!("{}; trying again", error.cause()))
            }
            other => return other,
        }
        std::thread::sleep(pause);
    }
    attempt()
}

impl dyn Store + '_ {
    /// The most recently published first.
    pub fn releases(&self) -> Result<Vec<Published>> {
        let mut releases = self.list()?;
        releases.sort_by_key(|release| std::cmp::Reverse(release.time));
        Ok(releases)
    }

    /// Whether it holds exactly these bytes. It is read if the store states no digest.
    pub fn holds(&self, stored: &Stored, file: &manifest::File) -> Result<bool> {
        if stored.size != Some(file.size) {
            return Ok(false);
        }
        let read = || {
            Sha256::of_reader(self.open(stored, 0)?.body)
                .map_err(|error| Error::from(error).within(&file.name).transient())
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
        read.map_err(|error| Error::from(error).within(name).transient())?;
        Ok(Some(bytes))
    }
}

impl Published {
    pub fn may_be_of(&self, recipe: &str) -> bool {
        self.recipe.as_ref().is_none_or(|own| own == recipe)
    }
}
