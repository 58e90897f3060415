//! Works out which packages a suite should have. It does not change the repository.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use itertools::Itertools;
use url::Url;

use super::current::{Current, Stored};
use super::history::History;
use super::index::{self, Entry, Index};
use super::layout::{self, Suite};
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
    /// What the names of the .sources files and the keyrings start with. The first is the origin's.
    pub prefixes: Vec<String>,
    pub index: Index,
    pub history: History,
    /// The local path of each package to upload, keyed by its path in the repository.
    pub local_files: BTreeMap<String, Utf8PathBuf>,
    /// The index's entries before this update.
    before: Vec<Entry>,
    /// Holds the keyring package.
    scratch: Scratch,
}

impl Update {
    /// `withdrawn` has the file names of the packages of withdrawn releases.
    pub fn new(request: &Request, stored: &Stored, withdrawn: &BTreeSet<String>) -> Result<Self> {
        let suite = stored.suite.clone();
        let current = stored.current()?;
        if let Some(current) = &current
            && !request.replace_keys
        {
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
                ui::warn(format!("the {name} changes, and apt will ask each user to accept that"));
            }
            given.map(str::to_owned).or(old)
        };
        let origin = setting("Origin", request.origin.as_deref())
            .unwrap_or_else(|| DEFAULT_ORIGIN.to_owned());
        let label = setting("Label", request.label.as_deref()).unwrap_or_else(|| origin.clone());
        // Prefer --url, then the URL that users already have, and then the store's own.
        let url = match request.url.clone().or(stored.url(current.as_ref())?) {
            Some(url) => url,
            None => stored.store.folder_url(&suite.folder())?,
        };
        let own = Some(layout::prefix_for(&origin)).filter(|prefix| !prefix.is_empty());
        let own = own.unwrap_or_else(|| layout::DEFAULT_PREFIX.to_owned());
        let prefixes = [own].into_iter().chain(current.iter().flat_map(Current::prefixes));
        let mut update = Self {
            prefixes: prefixes.unique().collect(),
            before: index.entries().cloned().collect(),
            local_files: BTreeMap::new(),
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
            // With this, the next upgrade of an engine installs the keyring for users who lack it.
            let recommended = if has_keyring { Some(name.as_str()) } else { None };
            let filename = self.suite.package_path(&file.name);
            entries.push((Entry::of(&path, written, &filename, recommended)?, path));
        }
        entries.sort_by(|(one, _), (other, _)| one.compare_version(other));
        for (entry, path) in entries {
            let former = self.history.find(&entry);
            if former.and_then(|former| former.sha256).is_some_and(|old| old != entry.sha256) {
                return Err(index::reused_version(&entry));
            }
            if former.is_some_and(|former| former.is_barred) && !request.restore {
                ui::warn(format!(
                    "skipping {entry}, which was removed earlier; use --restore to add it again"
                ));
                continue;
            }
            let filename = entry.filename.clone();
            if self.index.add_unless_repeated(entry)? {
                self.local_files.insert(filename, path);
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
            let filename = self.suite.package_path(path.file_name().unwrap_or_default());
            self.move_to_history(false, |entry| entry.package == name);
            self.index.add(Entry::of(&path, Written::of_file(&path)?, &filename, None)?)?;
            self.local_files.insert(filename, path);
        }
        Ok(())
    }

    fn remove(&mut self, request: &Request, withdrawn: &BTreeSet<String>) {
        let is_named = |package: &str, version: &str| {
            request.remove.iter().any(|named| named.matches(package, version))
        };
        self.move_to_history(true, |entry| {
            let file = entry.filename.rsplit('/').next().unwrap_or_default();
            let is_unwanted = is_named(&entry.package, &entry.version) || withdrawn.contains(file);
            entry.runtime().is_none() && is_unwanted
        });
        for former in &mut self.history.0 {
            former.is_barred |= is_named(&former.package, &former.version);
        }
        if let Some(keep) = request.keep {
            let old = self.filenames(|entry| self.index.count_later(entry) >= keep.get());
            self.move_to_history(false, |entry| {
                entry.runtime().is_none() && old.contains(&entry.filename)
            });
        }
        // Debug symbols and a runtime are kept exactly as long as their engine.
        let runtimes = self.index.entries().filter_map(|engine| self.index.runtime_of(engine));
        let runtimes: BTreeSet<_> = runtimes.map(|runtime| &runtime.filename).collect();
        let orphans =
            self.filenames(|entry| match entry.package.strip_suffix(Package::SYMBOLS_SUFFIX) {
                Some(engine) => self
                    .index
                    .versions_of(engine, &entry.arch)
                    .all(|each| each.version != entry.version),
                None => entry.runtime().is_some() && !runtimes.contains(&entry.filename),
            });
        self.move_to_history(false, |entry| orphans.contains(&entry.filename));

        let listed = self.filenames(|_| true);
        self.local_files.retain(|filename, _| listed.contains(filename));
        self.history.0.retain(|former| !listed.contains(&former.filename));
    }

    fn filenames(&self, is_wanted: impl Fn(&Entry) -> bool) -> BTreeSet<String> {
        let entries = self.index.entries().filter(|entry| is_wanted(entry));
        entries.map(|entry| entry.filename.clone()).collect()
    }

    fn move_to_history(&mut self, is_barred: bool, is_unwanted: impl Fn(&Entry) -> bool) {
        for entry in self.index.remove(is_unwanted) {
            self.history.add(&entry, is_barred);
        }
    }

    /// The entries that this update removes.
    pub fn removed(&self) -> impl Iterator<Item = &Entry> {
        self.before.iter().filter(|entry| !self.index.has(entry))
    }

    /// `top` is the path or URL of the suite's folder.
    pub fn outcome(&self, top: &str) -> Outcome {
        let top = top.trim_end_matches('/');
        let is_new = |entry: &&Entry| self.before.iter().all(|old| old.filename != entry.filename);
        Outcome {
            sources: format!("{top}/{}", self.suite.sources_path(&self.prefixes[0])),
            keyring: format!("{top}/{}", layout::keyring_path(&self.prefixes[0])),
            suite: self.suite.name.clone(),
            added: self.index.entries().filter(is_new).map(Entry::to_string).collect(),
            removed: self.removed().map(Entry::to_string).collect(),
        }
    }
}
