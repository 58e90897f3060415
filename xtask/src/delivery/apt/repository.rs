//! Finds the suites that a request affects, and checks all of them before it updates any.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::current::Stored;
use super::layout::{IN_RELEASE, Layout, PACKAGES, RELEASE, Suite};
use super::update::Update;
use super::{Outcome, Request, installable, keyring, signed, write};
use crate::delivery::store::{self, RemoteRelease, Store, Withdrawal};
use crate::formats::types::{Destination, FolderOrStore, Name};
use crate::sys::openpgp::Keys;
use crate::sys::retry::retrying;
use crate::sys::{Error, Result, cannot_run, fault};

/// The suite of a store that `--keep` and `--remove` change, unless another is named.
const DEFAULT_SUITE: &str = "release";

pub struct Repository {
    /// A plain folder is treated as a folder store with the repository at its root.
    pub destination: Destination,
    store: Box<dyn Store>,
    layout: Layout,
}

impl Repository {
    pub fn open(place: &FolderOrStore, flat: bool) -> Result<Self> {
        let (destination, layout) = match place {
            FolderOrStore::Store(destination) => (destination.clone(), Layout::InStore),
            FolderOrStore::Folder(path) if flat => {
                (Destination::Folder(path.to_string()), Layout::Flat)
            }
            FolderOrStore::Folder(path) => (Destination::Folder(path.to_string()), Layout::Pooled),
        };
        Ok(Self { store: store::open_for_apt(&destination)?, destination, layout })
    }

    /// Checks that these keys could update the suite. Any strong key can create a new suite.
    pub fn check(&self, recipe: &str, suite: &Name, keys: &Keys, has_url: bool) -> Result<()> {
        keys.iter().try_for_each(|key| key.require_strong())?;
        retrying(|| self.store.check_access(recipe))?;
        let stored = retrying(|| self.stored(suite, self.layout))?;
        if stored.files.is_empty() {
            retrying(|| self.store.check_new_folder())?;
        }
        let current = retrying(|| stored.current())?;
        if !has_url && retrying(|| stored.url(current.as_ref()))?.is_none() {
            self.store.folder_url(&stored.suite.folder())?;
        }
        current.map_or(Ok(()), |current| current.require_signed_by(keys))
    }

    /// The suites that still list an engine package of a withdrawn release.
    pub fn suites_offering(&self, withdrawal: &Withdrawal) -> Result<Vec<Name>> {
        let mut suites = Vec::new();
        if withdrawal.packages.is_empty() {
            return Ok(suites);
        }
        for name in self.suites_in_store()? {
            let stored = self.stored(&name, self.layout)?;
            let is_affected = withdrawal.channel.as_ref().is_none_or(|channel| *channel == name);
            let Some(current) = stored.current()? else { continue };
            if !is_affected {
                continue;
            }
            let (index, _) = stored.packages(&current)?;
            let mut engines = index.entries().filter(|entry| entry.runtime().is_none());
            if engines.any(|entry| withdrawal.packages.contains(&entry.filename)) {
                suites.push(name);
            }
        }
        Ok(suites)
    }

    pub fn update(&self, request: &Request) -> Result<Vec<Outcome>> {
        request.keys.iter().try_for_each(|key| key.require_strong())?;
        // A retry finds part of the work already done, so the first attempt's outcomes are
        // reported.
        let mut outcomes = None;
        let mut attempt = || {
            let mut planned = Vec::new();
            for (stored, update) in self.plan(request)? {
                let signed = signed::files(&update, &request.keys)?;
                let reads_files = !self.destination.is_remote();
                installable::require_files(&update, &stored, reads_files)
                    .and_then(|()| installable::require_dependencies(&update))
                    .and_then(|()| write::require_room(&update, &signed, &stored))
                    .map_err(|error| within(error, &update.suite))?;
                planned.push((stored, update, signed));
            }
            let outcome = |(_, update, _): &(_, Update, _)| update.outcome(self.top_of(update));
            outcomes.get_or_insert_with(|| planned.iter().map(outcome).collect());
            if !request.dry_run {
                for (stored, update, signed) in &planned {
                    write::write(update, signed, stored)?;
                }
            }
            Ok(())
        };
        self.store.locked(request.dry_run, || retrying(&mut attempt))?;
        Ok(outcomes.unwrap_or_default())
    }

    fn plan(&self, request: &Request) -> Result<Vec<(Stored<'_>, Update)>> {
        let (layout, existing) = self.layout_and_suites(request)?;
        let named = self.named_suites(request, layout, &existing)?;
        let releases = if layout == Layout::InStore {
            let tags: Vec<_> =
                request.releases.iter().map(|each| each.manifest.tag.as_str()).collect();
            self.store.list(&tags)?
        } else {
            Vec::new()
        };
        request.releases.iter().try_for_each(|release| release.require_not_withdrawn(&releases))?;

        let mut planned = Vec::new();
        let only_keys = request.only_keys();
        for name in named.iter().chain(existing.difference(&named)) {
            let stored = self.stored(name, layout)?;
            let withdrawn = withdrawn_packages(&releases, name);
            let plan = || {
                if named.contains(name) {
                    Update::new(request, &stored, &withdrawn).map(Some)
                } else if follows_key_change(&stored, request)? {
                    Update::new(&only_keys, &stored, &withdrawn).map(Some)
                } else {
                    Ok(None)
                }
            };
            if let Some(update) = plan().map_err(|error| within(error, &stored.suite))? {
                planned.push((stored, update));
            }
        }
        require_named_packages(request, &planned[..named.len()])?;
        Ok(planned)
    }

    /// Returns the layout and the existing suites. --flat may be left out when no release is added.
    fn layout_and_suites(&self, request: &Request) -> Result<(Layout, BTreeSet<Name>)> {
        if self.layout == Layout::InStore {
            return Ok((self.layout, self.suites_in_store()?));
        }
        let top = self.stored(&DEFAULT_SUITE.parse().expect("a valid name"), Layout::Flat)?;
        let is_flat =
            [PACKAGES, RELEASE, IN_RELEASE].iter().any(|name| top.files.contains_key(*name));
        let is_pooled = top.files.keys().any(|path| path.starts_with("dists/"));
        let layout =
            if is_flat && request.releases.is_empty() { Layout::Flat } else { self.layout };
        if (layout == Layout::Flat && is_pooled) || (layout == Layout::Pooled && is_flat) {
            return Err(cannot_run!("this repository has the other layout")
                .help("use --flat either on every run for this repository, or on none"));
        }
        if layout == Layout::Flat {
            let name = top.current()?.and_then(|current| current.field("Suite")?.parse().ok());
            return Ok((layout, name.into_iter().collect()));
        }
        Ok((layout, top.files.keys().filter_map(|path| Suite::name_for_file(path)).collect()))
    }

    fn suites_in_store(&self) -> Result<BTreeSet<Name>> {
        let folders = self.store.folder_names()?;
        Ok(folders.iter().filter_map(|folder| Suite::name_for_folder(folder)).collect())
    }

    fn named_suites(
        &self,
        request: &Request,
        layout: Layout,
        existing: &BTreeSet<Name>,
    ) -> Result<BTreeSet<Name>> {
        let given: BTreeSet<_> =
            request.releases.iter().map(|each| each.manifest.channel.clone()).collect();
        if layout == Layout::Flat && given.union(existing).count() > 1 {
            let channels = given.union(existing).join(" and ");
            return Err(fault!(
                "a flat repository holds one channel, and this would have {channels}"
            )
            .help("use a separate --out for each channel"));
        }
        if !given.is_empty() {
            return Ok(given);
        }
        let removes_packages = request.keep.is_some() || !request.remove.is_empty();
        let name = match &request.channel {
            Some(name) => name.clone(),
            None if layout == Layout::InStore => DEFAULT_SUITE.parse().expect("a valid name"),
            None if existing.is_empty() => {
                return Err(cannot_run!("there is no apt repository at --out")
                    .help("check --out, or name release folders to start one"));
            }
            None if removes_packages && existing.len() > 1 => {
                return Err(cannot_run!(
                    "the repository has the channels {}",
                    existing.iter().join(", ")
                )
                .help("use --channel to name the one to remove packages from"));
            }
            None => return Ok(existing.clone()),
        };
        let stored = self.stored(&name, layout)?;
        // GitHub truncates its list of releases, so the suite may exist although it was not listed.
        let may_be_there = existing.contains(&name) || layout == Layout::InStore;
        if !may_be_there
            || stored.current().map_err(|error| within(error, &stored.suite))?.is_none()
        {
            return Err(cannot_run!(
                "there is no apt repository for the channel `{name}` at --out"
            )
            .help(format!(
                "check --out and --channel; {}",
                crate::sys::error::choices(&name, existing)
            )));
        }
        Ok([name].into())
    }

    fn stored(&self, name: &Name, layout: Layout) -> Result<Stored<'_>> {
        Stored::list(&*self.store, Suite { name: name.clone(), layout })
    }

    /// The path or URL of the suite's folder.
    fn top_of<'a>(&'a self, update: &'a Update) -> &'a str {
        match &self.destination {
            Destination::Folder(path) if self.layout != Layout::InStore => path,
            _ => update.url.as_str(),
        }
    }
}

/// Whether a suite that the request does not name must be signed again with the request's keys. The
/// suites of a pooled repository share one URL and one keyring, so they always follow a change of
/// keys. Each suite in a store may have its own keys.
fn follows_key_change(stored: &Stored, request: &Request) -> Result<bool> {
    let Some(current) = stored.current()? else { return Ok(false) };
    if stored.sources(Some(&current))?.ends_with(&keyring::signed_by(&request.keys)?) {
        return Ok(false);
    }
    let is_shared = stored.suite.layout == Layout::Pooled;
    Ok(is_shared || request.replace_keys || current.is_signed_by(&request.keys)?)
}

fn withdrawn_packages(releases: &[RemoteRelease], suite: &Name) -> BTreeSet<String> {
    let withdrawn =
        releases.iter().filter(|each| each.is_withdrawn() && each.may_be_withdrawn_from(suite));
    withdrawn.flat_map(RemoteRelease::packages).collect()
}

/// Fails if `--remove` names an unknown package, so that a typo does not look like success.
fn require_named_packages(request: &Request, planned: &[(Stored, Update)]) -> Result<()> {
    let formers = || planned.iter().flat_map(|(_, update)| &update.history.0);
    let mut named = request.remove.iter();
    let unknown =
        named.find(|named| !formers().any(|each| named.matches(&each.package, &each.version)));
    let Some(unknown) = unknown else { return Ok(()) };
    let known =
        planned.iter().flat_map(|(_, update)| update.index.entries().map(ToString::to_string));
    Err(Error::unknown("package of this repository", &unknown.to_string(), known))
}

fn within(error: Error, suite: &Suite) -> Error {
    error.within(format!("the apt repository of `{}`", suite.name))
}
