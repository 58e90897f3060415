//! A release that is being uploaded or deleted. Its marker file is written first and removed last,
//! and lists the files that a later run may delete.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::backend::Prefix;
use crate::delivery::store::{Draft, Files, RemoteFolder, Store};
use crate::formats::manifest;
use crate::sys::{Result, json};

/// This name sorts before the manifest's, so a paginated listing always shows one of the two.
pub const MARKER: &str = "crossdock-draft.json";

#[derive(Serialize, Deserialize)]
pub struct Marker {
    schema: u64,
    pub files: BTreeSet<String>,
}

pub struct ObjectDraft<'a> {
    pub folder: Prefix<'a>,
    pub manifest_name: &'static str,
    pub manifest: Vec<u8>,
}

impl Marker {
    /// A marker that is missing or invalid lists no files.
    pub fn read(store: &dyn Store, files: &Files) -> Result<Self> {
        let bytes = store.document(files, MARKER)?.unwrap_or_default();
        let found = serde_json::from_slice(&bytes).ok();
        let found = found.filter(|found: &Self| found.schema == manifest::SCHEMA);
        Ok(found.unwrap_or(Self { schema: manifest::SCHEMA, files: BTreeSet::new() }))
    }

    pub fn write(&self, folder: &Prefix) -> Result<()> {
        folder.replace(MARKER, None, json::text(self).as_bytes())
    }

    pub fn remove(folder: &Prefix) -> Result<()> {
        folder.files()?.get(MARKER).map_or(Ok(()), |marker| folder.remove(marker))
    }
}

impl Draft for ObjectDraft<'_> {
    fn folder(&self) -> &dyn RemoteFolder {
        &self.folder
    }

    fn files(&self) -> Result<Files> {
        let mut files = self.folder.files()?;
        files.remove(MARKER);
        Ok(files)
    }

    fn publishing_file(&self) -> Option<&str> {
        Some(manifest::FILE)
    }

    fn publish(&self) -> Result<()> {
        self.folder.put(self.manifest_name, self.manifest.len() as u64, &mut &self.manifest[..])?;
        Marker::remove(&self.folder)
    }
}
