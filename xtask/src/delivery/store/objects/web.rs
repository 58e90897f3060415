//! The backend that reads a folder store through a static web server.
//!
//! Such a server may list no folders, so every change to a folder store rewrites an index of its
//! releases. The index replaces only the listing: digests and signatures are checked as in any store.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ureq::http::Method;
use url::Url;

use super::backend::{Object, Objects};
use super::{ObjectStore, VERSIONS};
use crate::delivery::store::{RemoteFile, State};
use crate::formats::manifest;
use crate::sys::http::{self, Call};
use crate::sys::net::{self, Transfer};
use crate::sys::{Error, Result, cannot_run, json};

const INDEX: &str = "crossdock-store.json";

#[derive(Serialize, Deserialize)]
struct Index {
    schema: u64,
    /// By their paths in the store.
    files: BTreeMap<String, Listed>,
}

#[derive(Serialize, Deserialize)]
struct Listed {
    size: Option<u64>,
    /// In seconds since 1970.
    time: i64,
}

/// Brings the index up to date. It names only the files of releases, because the folder may hold
/// others that are not meant to be found. A folder that has never had a release gets no index.
pub fn write_index<O: Objects>(store: &ObjectStore<O>) -> Result<()> {
    let releases = store.as_store().releases(None, &[])?;
    let folders: BTreeSet<String> = releases
        .iter()
        .filter(|release| release.state != State::Draft)
        .map(|release| format!("{}/{}", release.recipe.as_deref().unwrap_or_default(), release.tag))
        .collect();
    let mut index = Index { schema: manifest::SCHEMA, files: BTreeMap::new() };
    for Object { name, file, time } in store.0.list("", 3)? {
        let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
        if folders.contains(folder) || folder.starts_with(VERSIONS) {
            index.files.insert(name, Listed { size: file.size, time: time.as_second() });
        }
    }
    let top = store.0.list("", 1)?.into_iter().map(|object| (object.name, object.file)).collect();
    let old = store.as_store().document(&top, INDEX)?;
    let new = json::text(&index);
    if old.map_or(folders.is_empty(), |old| old == new.as_bytes()) {
        return Ok(());
    }
    store.0.put(INDEX, new.len() as u64, &mut new.as_bytes(), true)
}

pub struct Web(pub Url);

impl Web {
    fn read_only(&self) -> Error {
        cannot_run!("{} can only be read", self.0)
            .help("name the folder that it serves, as dir:PATH")
    }

    fn index(&self) -> Result<Index> {
        let call = Call::store(Method::GET, self.url(INDEX)?).header("Cache-Control", "no-cache");
        let response = call.expecting(&[401, 403, 404]).send(b"")?;
        let remedy = "check the address; the publisher can write that file with `store index`";
        let status = response.status();
        if !status.is_success() {
            return Err(cannot_run!("{} has no {INDEX} ({status})", self.0).help(remedy));
        }
        manifest::parse_versioned(&http::text(response)?).map_err(|error| {
            error.into_cannot_run().within(format!("{}{INDEX}", self.0)).or_help(remedy)
        })
    }
}

impl Objects for Web {
    fn list(&self, prefix: &str, _: usize) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        for (key, Listed { size, time }) in self.index()?.files {
            let Some(name) = key.strip_prefix(prefix) else { continue };
            objects.push(Object {
                name: name.to_owned(),
                file: RemoteFile { size, sha256: None, location: self.url(&key)?.into() },
                time: Timestamp::from_second(time).unwrap_or_default(),
            });
        }
        Ok(objects)
    }

    fn read(&self, file: &RemoteFile, from: u64, end: Option<u64>) -> Result<Transfer> {
        let call = Call::store(Method::GET, net::parse_url(&file.location)?);
        Ok(Transfer::of(call.range(from, end).send(b"")?, from))
    }

    /// Each part is escaped, and `..` is dropped, so a key cannot lead out of the store.
    fn url(&self, key: &str) -> Result<Url> {
        let mut url = self.0.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(key.split('/'));
        Ok(url)
    }

    fn put(&self, _: &str, _: u64, _: &mut dyn Read, _: bool) -> Result<()> {
        Err(self.read_only())
    }

    fn remove(&self, _: &RemoteFile) -> Result<()> {
        Err(self.read_only())
    }

    fn hold_lock(&self, _: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        Err(self.read_only())
    }

    fn check_access(&self, _: &str) -> Result<()> {
        Err(self.read_only())
    }
}
