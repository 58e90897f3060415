//! Works out the set of packages that a suite is to have, and changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use url::Url;

use super::current::{Current, Stored};
use super::history::History;
use super::index::{self, Entry, Index};
use super::layout::Suite;
use super::{Outcome, Request, keyring};
use crate::formats::archive::Written;
use crate::formats::plan::Package;
use crate::sys::{Result, Scratch, ui};

const DEFAULT_ORIGIN: &str = "Crossdock";

pub struct Update {
    pub suite: Suite,
    pub current: Option<Current>,
    pub url: Url,
    pub origin: String,
    pub label: String,
    pub index: Index,
    pub history: History,
    /// Where the packages that were given are, by their place in the repository.
    pub given: BTreeMap<String, Utf8PathBuf>,
    /// What the index had before.
    before: Vec<Entry>,
    /// Holds the keyring package.
    scratch: Scratch,
}

impl Update {
    /// `withdrawn` has the file names of the packages of withdrawn releases.
    pub fn new(request: &Request, stored: &Stored, withdrawn: &BTreeSet<String>) -> Result<Self> {
        let (suite, current) = (stored.suite.clone(), stored.current()?);
        if let Some(current) = current.as_ref().filter(|_| !request.replace_keys) {
            current.require_signed_by(&request.keys)?;
        }
        let (index, history) = match &current {
            Some(current) => stored.packages(current)?,
            None => Default::default(),
        };
        let setting = |name: &str, given: Option<&str>| {
            let old = current.as_ref().and_then(|current| current.field(name));
            let given = given.map(str::trim);
            if old.is_some() && given.is_some_and(|new| old.as_deref() != Some(new)) {
                ui::warn(format!("the {name} changes, which apt will ask each user to accept"));
            }
            given.map(str::to_owned).or(old)
        };
        let origin = setting("Origin", request.origin.as_deref())
            .unwrap_or_else(|| DEFAULT_ORIGIN.to_owned());
        let label = setting("Label", request.label.as_deref()).unwrap_or_else(|| origin.clone());
        // The address that was given, else the one that users have, else the repository's own.
        let url = match request.url.clone().or(stored.url()?) {
            Some(url) => url,
            None => stored.store.folder_url(&suite.folder())?,
        };
        let mut update = Self {
            before: index.entries().cloned().collect(),
            given: BTreeMap::new(),
            scratch: Scratch::in_temp()?,
            suite,
            current,
            url,
            origin,
            label,
            index,
            history,
        };
        update.add(request)?;
        update.remove(request, withdrawn);
        Ok(update)
    }

    fn add(&mut self, request: &Request) -> Result<()> {
        let name = keyring::name(&self.origin);
        let old = self.index.entries().find(|entry| entry.package == name).cloned();
        let has_keyring = old.is_some() || request.with_keyring || request.keys.len() > 1;
        let mut entries = Vec::new();
        for (file, path) in request.packages_for(&self.suite.name) {
            let written = Written { sha256: file.sha256, size: file.size };
            // So the next upgrade of an engine brings the keyring to users who have never heard of it.
            let recommended = has_keyring.then_some(&*name);
            let place = self.suite.package_path(&file.name);
            entries.push((Entry::of(&path, written, &place, recommended)?, path));
        }
        entries.sort_by(|(one, _), (other, _)| one.compare_version(other));
        for (entry, path) in entries {
            let former = self.history.find(&entry);
            if former.and_then(|former| former.sha256).is_some_and(|old| old != entry.sha256) {
                return Err(index::reused_version(&entry));
            }
            if former.is_some_and(|former| former.is_barred) && !request.restore {
                ui::warn(format!(
                    "{entry} stays out, since it was removed; --restore adds it again"
                ));
                continue;
            }
            let place = entry.place.clone();
            if self.index.add_unless_repeated(entry)? {
                self.given.insert(place, path);
            }
        }
        if has_keyring { self.renew_keyring(request, &name, old.as_ref()) } else { Ok(()) }
    }

    fn renew_keyring(&mut self, request: &Request, name: &str, old: Option<&Entry>) -> Result<()> {
        let package =
            keyring::Package { name, keys: &request.keys, url: &self.url, origin: &self.origin };
        let formers = self.history.0.iter().filter(|former| former.package == name);
        let last = formers.filter_map(|former| former.version.parse().ok()).max().unwrap_or(0);
        if let Some(path) = package.write(old, last, &self.index, self.scratch.path())? {
            let place = self.suite.package_path(path.file_name().unwrap_or_default());
            self.take_out(false, |entry| entry.package == name);
            self.index.add(Entry::of(&path, Written::of_file(&path)?, &place, None)?)?;
            self.given.insert(place, path);
        }
        Ok(())
    }

    fn remove(&mut self, request: &Request, withdrawn: &BTreeSet<String>) {
        let is_named = |package: &str, version: &str| {
            request.remove.iter().any(|named| named.matches(package, version))
        };
        self.take_out(true, |entry| {
            let file = entry.place.rsplit('/').next().unwrap_or_default();
            let is_unwanted = is_named(&entry.package, &entry.version) || withdrawn.contains(file);
            entry.runtime().is_none() && is_unwanted
        });
        for former in &mut self.history.0 {
            former.is_barred |= is_named(&former.package, &former.version);
        }
        if let Some(keep) = request.keep {
            let old = self.places(|entry| self.index.count_later(entry) >= keep.get());
            self.take_out(false, |entry| entry.runtime().is_none() && old.contains(&entry.place));
        }
        // Symbols and a runtime stay for as long as their engine, and no longer.
        let runtimes = self.index.entries().filter_map(|engine| self.index.runtime_of(engine));
        let runtimes = BTreeSet::from_iter(runtimes.map(|runtime| &runtime.place));
        let orphans =
            self.places(|entry| match entry.package.strip_suffix(Package::SYMBOLS_SUFFIX) {
                Some(engine) => self
                    .index
                    .versions_of(engine, &entry.arch)
                    .all(|each| each.version != entry.version),
                None => entry.runtime().is_some() && !runtimes.contains(&entry.place),
            });
        self.take_out(false, |entry| orphans.contains(&entry.place));

        let listed = self.places(|_| true);
        self.given.retain(|place, _| listed.contains(place));
        self.history.0.retain(|former| !listed.contains(&former.place));
    }

    fn places(&self, is_wanted: impl Fn(&Entry) -> bool) -> BTreeSet<String> {
        let entries = self.index.entries().filter(|entry| is_wanted(entry));
        entries.map(|entry| entry.place.clone()).collect()
    }

    fn take_out(&mut self, is_barred: bool, is_unwanted: impl Fn(&Entry) -> bool) {
        for entry in self.index.remove(is_unwanted) {
            self.history.add(&entry, is_barred);
        }
    }

    /// What the index had, and is to have no more.
    pub fn removed(&self) -> impl Iterator<Item = &Entry> {
        self.before.iter().filter(|entry| !self.index.has(entry))
    }

    pub fn outcome(&self, sources: String) -> Outcome {
        let is_new = |entry: &&Entry| self.before.iter().all(|old| old.place != entry.place);
        Outcome {
            sources,
            suite: self.suite.name.clone(),
            added: self.index.entries().filter(is_new).map(Entry::to_string).collect(),
            removed: self.removed().map(Entry::to_string).collect(),
        }
    }
}
