//! The operations that S3 and a folder both provide.

use std::io::Read;

use jiff::Timestamp;
use url::Url;

use crate::delivery::store::{Files, RemoteFile, RemoteFolder};
use crate::sys::Result;
use crate::sys::net::Transfer;

/// The deepest file of an apt repository is `dists/<suite>/main/<arch>/by-hash/SHA256/<digest>`.
const MAX_DEPTH: usize = 7;

/// Files under keys whose parts are separated by `/`. Each write is atomic.
pub trait Objects: Sync {
    /// Whether its files may be read through a server that cannot list them.
    fn needs_index(&self) -> bool {
        false
    }

    /// Lists the objects under `prefix`, which is empty or ends with a slash, sorted by name. A
    /// backend may leave out keys that have more than `depth` further parts.
    fn list(&self, prefix: &str, depth: usize) -> Result<Vec<Object>>;
    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer>;
    /// Writes an object. The key must be unused, unless `may_replace` is true.
    fn put(&self, key: &str, size: u64, content: &mut dyn Read, may_replace: bool) -> Result<()>;
    fn remove(&self, file: &RemoteFile) -> Result<()>;
    fn url(&self, key: &str) -> Result<Url>;
    fn hold_lock(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
    /// Checks that files can be written to this folder.
    fn check_access(&self, folder: &str) -> Result<()>;
}

pub struct Object {
    /// The key, without the prefix that was listed.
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
        let objects = self.objects.list(&self.prefix, MAX_DEPTH)?;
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
