//! Works out what a suite becomes, and changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use itertools::Itertools;
use url::Url;

use super::index::{Entry, Index};
use super::{Outcome, Request, keyring};
use crate::formats::archive::{Written, deb};
use crate::formats::types::Name;
use crate::sys::openpgp::Keys;
use crate::sys::{Error, Result, Scratch, cannot_run, ui};

pub const SCHEMA_FIELD: &str = "X-Crossdock-Schema";
pub const SCHEMA: &str = "1";
/// Lists what the last update took out, so that a rerun can delete the files of a killed one.
pub const REMOVED_FIELD: &str = "X-Crossdock-Removed";
const DEFAULT_ORIGIN: &str = "Crossdock";

/// A suite's Release file as it is now.
pub struct Current {
    pub text: String,
    /// `None` if only its indexes were fetched from a server.
    pub signatures: Option<Vec<u8>>,
}

pub struct Update {
    pub suite: Name,
    pub url: Url,
    pub origin: String,
    pub label: String,
    pub index: Index,
    /// Where the packages that were given are, by their place in the repository.
    pub given: BTreeMap<String, Utf8PathBuf>,
    /// `PACKAGE=VERSION` of each file to delete, by its place.
    pub removed: BTreeMap<String, String>,
    /// The places that the index had before.
    listed_before: BTreeSet<String>,
    /// Holds the keyring package.
    scratch: Scratch,
}

impl Current {
    pub fn field(&self, name: &str) -> Option<String> {
        deb::field(&self.text, name)
    }

    /// The digest and the name of each index.
    pub fn indexes(&self) -> impl Iterator<Item = (&str, &str)> {
        let rows = self.text.lines().skip_while(|line| *line != "SHA256:").skip(1);
        rows.filter_map(|row| {
            Some((row.strip_prefix(' ')?.split(' ').next()?, row.rsplit(' ').next()?))
        })
    }

    pub fn require_ours(&self) -> Result<()> {
        if self.field(SCHEMA_FIELD).as_deref() == Some(SCHEMA) {
            return Ok(());
        }
        Err(Error::cannot_run("it was written by another tool, or a later crossdock")
            .help("choose another --out, or upgrade crossdock"))
    }

    /// With only other keys, every user's `apt update` would fail.
    pub fn require_signed_by(&self, keys: &Keys) -> Result<()> {
        let is_signed = |signatures: &Vec<u8>| keys.have_signed(self.text.as_bytes(), signatures);
        if self.signatures.as_ref().map_or(Ok(true), is_signed)? {
            return Ok(());
        }
        let keys = keys.fingerprints().join(" or ");
        Err(cannot_run!("the repository is not signed by {keys}, so its users would not accept that key")
            .help("give its present key too, with another --key; if that key is lost, give --replace-keys"))
    }
}

impl Update {
    /// `folder` is where new packages go: empty, or a path that ends with a slash.
    pub fn new(
        request: &Request,
        suite: &Name,
        current: Option<&Current>,
        index: Index,
        folder: &str,
        url: Url,
    ) -> Result<Self> {
        request.keys.iter().try_for_each(|key| key.require_strong())?;
        if let Some(current) = current.filter(|_| !request.replace_keys) {
            current.require_signed_by(&request.keys)?;
        }
        let setting = |name: &str, given: Option<&str>| {
            let (old, given) =
                (current.and_then(|current| current.field(name)), given.map(str::trim));
            if old.is_some() && given.is_some_and(|new| old.as_deref() != Some(new)) {
                ui::warn(format!("the {name} changes, which apt will ask each user to accept"));
            }
            given.map(str::to_owned).or(old)
        };
        let origin = setting("Origin", request.origin.as_deref())
            .unwrap_or_else(|| DEFAULT_ORIGIN.to_owned());
        let unfinished =
            current.and_then(|current| current.field(REMOVED_FIELD)).unwrap_or_default();
        let unfinished = unfinished.split_whitespace().map(str::to_owned).tuples();
        let mut update = Self {
            suite: suite.clone(),
            url,
            label: setting("Label", request.label.as_deref()).unwrap_or_else(|| origin.clone()),
            origin,
            listed_before: index.entries().map(|entry| entry.place.clone()).collect(),
            index,
            given: BTreeMap::new(),
            removed: unfinished.collect(),
            scratch: Scratch::in_temp()?,
        };
        update.add(request, folder)?;
        update.remove(request);
        Ok(update)
    }

    fn add(&mut self, request: &Request, folder: &str) -> Result<()> {
        let name = keyring::name(&self.origin);
        let old = self.index.entries().find(|entry| entry.package == name).cloned();
        let has_keyring = old.is_some() || request.with_keyring || request.keys.len() > 1;
        let mut entries = Vec::new();
        for deb in request.suites.get(&self.suite).into_iter().flatten() {
            let file = &deb.file;
            let written = Written { sha256: file.sha256, size: file.size };
            // So the next upgrade of an engine brings the keyring to users who have never heard of it.
            let recommended = has_keyring.then_some(&*name);
            let place = format!("{folder}{}", file.name);
            entries.push((Entry::of(&deb.path, written, &place, recommended)?, &deb.path));
        }
        entries.sort_by(|(one, _), (other, _)| {
            deb_version::compare_versions(&one.version, &other.version)
        });
        for (entry, path) in entries {
            let place = entry.place.clone();
            if self.index.add_unless_repeated(entry)? {
                self.given.insert(place, path.clone());
            }
        }
        let package = keyring::Package {
            name: &name,
            keys: &request.keys,
            url: &self.url,
            origin: &self.origin,
        };
        if has_keyring
            && let Some(path) = package.write(old.as_ref(), &self.index, self.scratch.path())?
        {
            let place = format!("{folder}{}", path.file_name().unwrap_or_default());
            self.take_out(|entry| entry.package == name);
            self.index.add(Entry::of(&path, Written::of_file(&path)?, &place, None)?)?;
            self.given.insert(place, path);
        }
        Ok(())
    }

    fn remove(&mut self, request: &Request) {
        // A runtime stays for as long as any engine needs it, and no longer.
        let is_named =
            |entry: &Entry| request.remove.iter().any(|named| named.matches(&entry.to_string()));
        self.take_out(|entry| entry.runtime().is_none() && is_named(entry));
        if let Some(keep) = request.keep {
            let old =
                self.index.entries().filter(|entry| self.index.count_later(entry) >= keep.get());
            let old = BTreeSet::from_iter(old.map(|entry| entry.place.clone()));
            self.take_out(|entry| entry.runtime().is_none() && old.contains(&entry.place));
        }
        let needed = BTreeSet::from_iter(self.index.entries().filter_map(Entry::runtime_needed));
        self.take_out(|entry| entry.runtime().is_some_and(|runtime| !needed.contains(&runtime)));
        let listed = BTreeSet::from_iter(self.index.entries().map(|entry| &entry.place));
        self.given.retain(|place, _| listed.contains(place));
        self.removed.retain(|place, _| !listed.contains(place));
    }

    fn take_out(&mut self, is_unwanted: impl Fn(&Entry) -> bool) {
        let entries = self.index.remove(is_unwanted);
        self.removed.extend(entries.iter().map(|entry| (entry.place.clone(), entry.to_string())));
    }

    /// Drops the record of files that an earlier run has deleted, unless they are named again.
    pub fn forget_deleted(&mut self, request: &Request, exists: impl Fn(&str) -> bool) {
        self.removed.retain(|place, entry| {
            self.listed_before.contains(place)
                || exists(place)
                || request.remove.iter().any(|named| named.matches(entry))
        });
    }

    pub fn outcome(&self, sources: impl ToString) -> Outcome {
        let added = self.index.entries().filter(|entry| !self.listed_before.contains(&entry.place));
        let removed = self.removed.iter().filter(|(place, _)| self.listed_before.contains(*place));
        Outcome {
            sources: sources.to_string(),
            suite: self.suite.clone(),
            added: added.map(Entry::to_string).collect(),
            removed: removed.map(|(_, entry)| entry.clone()).collect(),
        }
    }
}

/// A misspelt `--remove` must not look like success.
pub fn require_named_packages(request: &Request, updates: &[&Update]) -> Result<()> {
    let removed = || updates.iter().flat_map(|update| update.removed.values());
    let Some(unknown) =
        request.remove.iter().find(|named| !removed().any(|entry| named.matches(entry)))
    else {
        return Ok(());
    };
    let known = updates.iter().flat_map(|update| update.index.entries().map(Entry::to_string));
    Err(Error::unknown("package of this repository", &unknown.to_string(), known))
}
