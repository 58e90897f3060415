//! What S3 and a folder each provide.

use std::io::Read;

use jiff::Timestamp;
use url::Url;

use crate::delivery::store::{Files, RemoteFile, RemoteFolder};
use crate::sys::Result;
use crate::sys::net::Transfer;

/// The deepest file of an apt repository is `dists/<suite>/main/<arch>/by-hash/SHA256/<digest>`.
const DEEPEST: usize = 7;

/// Files under keys with `/` between their parts. Each appears whole or not at all.
pub trait Objects: Sync {
    /// What is under `prefix`, which is empty or ends with a slash, in the order of the names. It
    /// need not look more than `depth` parts down.
    fn list(&self, prefix: &str, depth: usize) -> Result<Vec<Object>>;
    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer>;
    /// Unless it `may_replace` a file, the key must be free.
    fn put(&self, key: &str, size: u64, content: &mut dyn Read, may_replace: bool) -> Result<()>;
    fn remove(&self, file: &RemoteFile) -> Result<()>;
    fn url(&self, key: &str) -> Result<Url>;
    fn hold_lock(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
    /// Proves that files could be put into this folder.
    fn check_access(&self, folder: &str) -> Result<()>;
}

pub struct Object {
    /// Its key, less the prefix that was listed.
    pub name: String,
    pub file: RemoteFile,
    pub time: Timestamp,
}

/// The objects of one folder.
pub struct Prefix<'a> {
    objects: &'a dyn Objects,
    prefix: String,
}

impl<'a> Prefix<'a> {
    pub fn new(objects: &'a dyn Objects, folder: &str) -> Self {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        Self { objects, prefix }
    }
}

impl RemoteFolder for Prefix<'_> {
    fn files(&self) -> Result<Files> {
        let objects = self.objects.list(&self.prefix, DEEPEST)?;
        Ok(objects.into_iter().map(|object| (object.name, object.file)).collect())
    }

    fn put(&self, name: &str, size: u64, content: &mut dyn Read) -> Result<()> {
        self.objects.put(&format!("{}{name}", self.prefix), size, content, false)
    }

    fn remove(&self, file: &RemoteFile) -> Result<()> {
        self.objects.remove(file)
    }

    fn replace(&self, name: &str, _: Option<&RemoteFile>, mut content: &[u8]) -> Result<()> {
        let key = format!("{}{name}", self.prefix);
        self.objects.put(&key, content.len() as u64, &mut content, true)
    }
}
