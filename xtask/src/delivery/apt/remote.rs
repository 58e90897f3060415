//! A flat repository in a store, whose files can be replaced only one at a time.
//!
//! apt reads `InRelease`, or without it `Release` and `Release.gpg`, and then the compressed index
//! that those list. Updates take turns between `Packages.gz` and `Packages.xz`, and never change
//! the files that readers are using. So apt finds a whole repository after every request.

use std::io::Read;

use super::index::{Entry, Index};
use super::signed::{self, DETACHED, File, IN_RELEASE, Layout, PACKAGES, RELEASE};
use super::update::{self, Current, Update};
use super::{Outcome, Request};
use crate::delivery::store::{Files, RemoteFolder, Store};
use crate::formats::manifest;
use crate::formats::types::{Name, Sha256};
use crate::sys::error::Retry;
use crate::sys::openpgp::{self, Keys};
use crate::sys::retry::retrying;
use crate::sys::{Error, Result, cannot_run, fault, files, ui};

/// The suite of one channel.
pub struct Remote<'a> {
    pub store: &'a dyn Store,
    pub suite: &'a Name,
}

impl Remote<'_> {
    /// Whether these keys could update it. If it does not exist yet, any could.
    pub fn check(&self, recipe: &str, keys: &Keys) -> Result<()> {
        keys.iter().try_for_each(|key| key.require_strong())?;
        retrying(|| self.store.check_access(recipe))?;
        let current = retrying(|| self.current(&self.files()?))?;
        current.map_or(Ok(()), |current| current.require_signed_by(keys))
    }

    pub fn update(&self, request: &Request) -> Result<Outcome> {
        let mut first = None;
        retrying(|| {
            let stored = self.files()?;
            let (update, layout) = self.plan(request, &stored)?;
            let base = update.url.as_str().trim_end_matches('/');
            first.get_or_insert(
                update.outcome(format!("{base}/{}", signed::sources_name(self.suite))),
            );
            if request.dry_run {
                Ok(())
            } else {
                self.write(&update, layout, &request.keys, &stored)
            }
        })?;
        Ok(first.expect("an attempt has succeeded"))
    }

    fn name(&self) -> String {
        format!("apt-{}", self.suite)
    }

    fn files(&self) -> Result<Files> {
        self.store
            .folder(&self.name(), false)?
            .map_or_else(|| Ok(Files::new()), |folder| folder.files())
    }

    /// What apt would read now.
    fn current(&self, stored: &Files) -> Result<Option<Current>> {
        let text = |name| {
            Ok::<_, Error>(
                self.store
                    .document(stored, name)?
                    .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
            )
        };
        let current = match text(IN_RELEASE)? {
            Some(message) => {
                let (text, signatures) = openpgp::split_clear_signed(&message).unwrap_or_default();
                Current { text: text.to_owned(), signatures: Some(signatures.into()) }
            }
            None => {
                let Some(text) = text(RELEASE)? else { return Ok(None) };
                Current {
                    text,
                    signatures: Some(self.store.document(stored, DETACHED)?.unwrap_or_default()),
                }
            }
        };
        current.require_ours().map_err(|error| error.within(self.name()))?;
        Ok(Some(current))
    }

    fn index(&self, current: &Current, stored: &Files) -> Result<Index> {
        for (digest, name) in current.indexes() {
            let bytes = self.store.document(stored, name)?;
            let Some(bytes) = bytes.filter(|bytes| digest.parse() == Ok(Sha256::of(bytes))) else {
                continue;
            };
            let mut text = String::new();
            match name.rsplit_once('.') {
                Some((_, "gz")) => {
                    flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut text)
                }
                Some(_) => xz2::read::XzDecoder::new(&bytes[..]).read_to_string(&mut text),
                None => (&bytes[..]).read_to_string(&mut text),
            }?;
            return Index::parse(&text);
        }
        // Going on without an index would drop every older package.
        Err(fault!("{} has no index that its signed Release file lists", self.name())
            .help("restore the repository's indexes"))
    }

    fn plan(&self, request: &Request, stored: &Files) -> Result<(Update, Layout)> {
        let current = self.current(stored)?;
        if current.is_none() && request.suites.get(self.suite).is_none_or(Vec::is_empty) {
            return Err(cannot_run!(
                "the store has no apt repository of the channel `{}`",
                self.suite
            )
            .help("check --out and --channel, or name release folders to start one"));
        }
        let index = current.as_ref().map(|current| self.index(current, stored)).transpose()?;
        let sources =
            self.store.document(stored, &signed::sources_name(self.suite))?.unwrap_or_default();
        let old_url = signed::url_in(&files::text(&sources).unwrap_or_default());
        let url = request
            .url
            .clone()
            .or(old_url)
            .map_or_else(|| self.store.folder_url(&self.name()), Ok)?;
        let mut update =
            Update::new(request, self.suite, current.as_ref(), index.unwrap_or_default(), "", url)?;
        update.forget_deleted(request, |place| stored.contains_key(place));
        update::require_named_packages(request, &[&update])?;
        for entry in update.index.entries().filter(|entry| !update.given.contains_key(&entry.place))
        {
            let is_there = stored.get(&entry.place).is_some_and(|file| {
                file.size == Some(entry.size)
                    && file.sha256.is_none_or(|digest| digest == entry.sha256)
            });
            if !is_there {
                return Err(entry.fault("is missing, or has other bytes"));
            }
        }
        let gzip =
            current.is_none_or(|current| current.indexes().all(|(_, name)| !name.ends_with(".gz")));
        Ok((update, Layout::Flat { gzip }))
    }

    fn write(&self, update: &Update, layout: Layout, keys: &Keys, stored: &Files) -> Result<()> {
        let mut indexes = signed::files(update, layout, keys)?;
        // Without InRelease, readers are using the other two, so then it must come first.
        let is_in_use = stored.get(IN_RELEASE).is_some_and(|file| file.size.is_some());
        indexes.sort_by_key(|(name, _)| match &**name {
            IN_RELEASE => {
                if is_in_use {
                    3
                } else {
                    1
                }
            }
            RELEASE | DETACHED => 2,
            PACKAGES => 4,
            _ => 0,
        });
        indexes.extend(signed::files_for_users(update, layout, keys)?);
        let folder = self.store.folder(&self.name(), true)?.expect("it was created");
        require_room(&*folder, update, &indexes, stored)?;
        for entry in update.index.entries().filter(|entry| update.given.contains_key(&entry.place))
        {
            self.upload(&*folder, update, entry, stored)?;
        }
        for (name, bytes) in &indexes {
            folder.replace(name, stored.get(name), bytes)?;
        }
        update
            .removed
            .keys()
            .filter_map(|place| stored.get(place))
            .try_for_each(|file| folder.remove(file))
    }

    fn upload(
        &self,
        folder: &dyn RemoteFolder,
        update: &Update,
        entry: &Entry,
        stored: &Files,
    ) -> Result<()> {
        let Entry { place, size, sha256, .. } = entry;
        let file = manifest::File {
            name: place.parse().map_err(Error::fault)?,
            size: *size,
            sha256: *sha256,
        };
        let is_in = |files: &Files| {
            files.get(place).map_or(Ok(false), |found| self.store.holds(found, &file))
        };
        if is_in(stored)? {
            return Ok(());
        }
        ui::step("Adding", place);
        stored.get(place).map(|other| folder.remove(other)).transpose()?;
        folder.put(place, *size, &mut fs_err::File::open(&update.given[place])?)?;
        if is_in(&folder.files()?)? {
            return Ok(());
        }
        Err(fault!("{place} did not arrive as it was sent").with_retry(Retry::ForSeconds))
    }
}

/// Old packages go only after the new ones have come. Two places stay free, for the other index
/// and a keyring package, so that a run which only removes always fits.
fn require_room(
    folder: &dyn RemoteFolder,
    update: &Update,
    indexes: &[File],
    stored: &Files,
) -> Result<()> {
    let is_new = |name: &&String| !stored.contains_key(*name);
    let packages = update.given.keys().filter(is_new).count();
    let count =
        stored.len() + packages + indexes.iter().map(|(name, _)| name).filter(is_new).count();
    if packages == 0 || count + 2 <= folder.capacity() {
        return Ok(());
    }
    Err(cannot_run!(
        "the repository would have {count} files, and the store takes {} at most",
        folder.capacity()
    )
    .help("first run `apt --keep N` with no release folder, which deletes old packages"))
}
