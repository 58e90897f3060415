//! Downloads a release's files from its store, and counts the downloaded bytes.

use std::cell::Cell;
use std::rc::Rc;

use camino::{Utf8Path, Utf8PathBuf};

use super::choose::Choice;
use crate::delivery::store::{CountingReader, Store};
use crate::formats::archive;
use crate::formats::manifest::File;
use crate::formats::types::Size;
use crate::sys::cache::Entry;
use crate::sys::net::{self, Transfer};
use crate::sys::{Cache, Result, Scratch, cannot_run, download, fault, files, platform, ui};

pub struct Fetcher<'a> {
    store: &'a dyn Store,
    pub choice: &'a Choice,
    pub cache: &'a Cache,
    downloaded: Rc<Cell<u64>>,
}

impl<'a> Fetcher<'a> {
    pub fn new(store: &'a dyn Store, choice: &'a Choice, cache: &'a Cache) -> Self {
        Self { store, choice, cache, downloaded: Rc::default() }
    }

    pub fn downloaded(&self) -> u64 {
        self.downloaded.get()
    }

    /// Downloads the archive, verifies it, and unpacks it.
    pub fn whole(&self, into: &Utf8Path) -> Result<()> {
        let asset = &self.choice.asset;
        let parts = Scratch::new_in(self.cache.root())?;
        require_room(into, asset.unpacked_size)?;
        for file in asset.files() {
            let (cached, _lock) = self.file(file)?;
            files::link_or_copy(&cached, &parts.path().join(file.name.as_str()))?;
        }
        ui::step("Unpacking", &asset.file.name);
        let archive = parts.path().join(asset.entry_point().as_str());
        archive::unpack(&archive, into, |member| self.installed_path(member)).map(drop)
    }

    /// The path of an archive member inside the install.
    pub fn installed_path<'m>(&self, member: &'m str) -> Option<&'m str> {
        match &self.choice.asset.top {
            Some(top) => member.strip_prefix(top.as_str())?.strip_prefix('/'),
            None => Some(member),
        }
    }

    /// Downloads and verifies a file of the release. It stays in the cache while the returned entry
    /// is held.
    pub fn file(&self, file: &File) -> Result<(Utf8PathBuf, Entry)> {
        download::checked(self.cache, file.sha256, "the manifest", |partial| {
            ui::step("Fetching", &file.name);
            net::resume(partial, |from| {
                let transfer = match self.read(file, from, None) {
                    // Some servers reject a range request, so start again from the beginning.
                    Err(error) if from > 0 && error.retry().is_none() => self.read(file, 0, None),
                    transfer => transfer,
                };
                Ok(transfer?.up_to(file.size))
            })?;
            Ok(file.name.to_string())
        })
    }

    pub fn read(&self, file: &File, from: u64, end: Option<u64>) -> Result<Transfer> {
        let stored = self.choice.sealed.release.files.get(file.name.as_str());
        let stored = stored.ok_or_else(|| fault!("{} is missing from the store", file.name))?;
        let transfer = self.store.read(stored, from, end)?;
        let downloaded = self.downloaded.clone();
        let on_read = move |count: u64| downloaded.set(downloaded.get() + count);
        Ok(Transfer {
            body: Box::new(CountingReader { inner: transfer.body, on_read }),
            ..transfer
        })
    }
}

pub fn require_room(folder: &Utf8Path, bytes: u64) -> Result<()> {
    let (needed, free) = (Size(bytes), Size(platform::free_space(folder)?));
    if free >= needed {
        return Ok(());
    }
    Err(cannot_run!("the new files need {needed}, and the disk of --into has {free} free")
        .help("free some disk space"))
}
