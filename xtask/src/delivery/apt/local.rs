//! A repository in a folder. Each suite's indexes are replaced in one step.

use camino::{Utf8Path, Utf8PathBuf};
use url::Url;

use super::index::{Entry, Index};
use super::signed::{self, Layout};
use super::update::{self, Current, Update};
use super::{Outcome, Request};
use crate::formats::archive::Tree;
use crate::formats::types::{Name, Sha256};
use crate::sys::files::{self, LockedFolder};
use crate::sys::{Error, Result, Scratch, cannot_run, fault, net, ui};

pub struct Local<'a> {
    pub folder: &'a Utf8Path,
    /// One folder with no subfolders, as the assets of a GitHub release are.
    pub flat: bool,
    pub request: &'a Request,
}

impl Local<'_> {
    /// With no suite in the request, it updates every suite that is there.
    pub fn update(&self) -> Result<Vec<Outcome>> {
        let request = self.request;
        let is_read_only = request.dry_run || (request.suites.is_empty() && !self.folder.exists());
        let locked = (!is_read_only).then(|| LockedFolder::open(self.folder)).transpose()?;
        files::remove_abandoned(&self.folder.join("dists"));
        let this = &self.with_known_layout()?;
        let mut updates = Vec::new();
        for suite in this.suites()? {
            updates.push(this.plan(&suite)?);
        }
        update::require_named_packages(
            request,
            &Vec::from_iter(updates.iter().map(|(update, _)| update)),
        )?;
        let mut outcomes = Vec::new();
        for (update, current) in &updates {
            if let Some(locked) = &locked {
                this.write(locked, update, current.as_ref())?;
            }
            outcomes.push(update.outcome(self.folder.join(signed::sources_name(&update.suite))));
        }
        Ok(outcomes)
    }

    /// With nothing to add, --flat need not be repeated.
    fn with_known_layout(&self) -> Result<Self> {
        let is_flat = self.folder.join(signed::PACKAGES).exists();
        let flat = self.flat || (is_flat && self.request.suites.values().all(Vec::is_empty));
        let other_layout = self.folder.join(if flat { "dists" } else { signed::PACKAGES });
        if other_layout.exists() {
            return Err(cannot_run!(
                "{other_layout} shows that this repository has the other layout"
            )
            .help("give --flat always, or never"));
        }
        Ok(Self { flat, ..*self })
    }

    fn suites(&self) -> Result<Vec<Name>> {
        let held = match self.flat {
            true => Vec::from_iter(
                self.current(self.folder)?.and_then(|current| current.field("Suite")),
            ),
            false => files::list(&self.folder.join("dists")).unwrap_or_default(),
        };
        let held = Vec::from_iter(held.iter().filter_map(|name| name.parse::<Name>().ok()));
        let named = Vec::from_iter(self.request.suites.keys().cloned());
        if let Some(second) =
            named.iter().find(|suite| self.flat && Some(*suite) != held.first().or(named.first()))
        {
            return Err(fault!(
                "a flat repository holds one channel, and `{second}` would be a second"
            )
            .help("give each channel an --out of its own"));
        }
        match (named.is_empty(), held.is_empty()) {
            (true, true) => Err(cannot_run!("{} is not an apt repository", self.folder)
                .help("check --out, or name release folders to start one")),
            (true, false) => Ok(held),
            (false, _) => Ok(named),
        }
    }

    fn suite_folder(&self, suite: &str) -> Utf8PathBuf {
        if self.flat { self.folder.to_owned() } else { self.folder.join("dists").join(suite) }
    }

    fn current(&self, folder: &Utf8Path) -> Result<Option<Current>> {
        let path = folder.join(signed::RELEASE);
        if !path.exists() {
            return Ok(None);
        }
        let signatures = fs_err::read(folder.join(signed::DETACHED)).ok();
        let current = Current { text: files::read_text(&path)?, signatures };
        current.require_ours().map_err(|error| error.within(path))?;
        Ok(Some(current))
    }

    fn plan(&self, suite: &Name) -> Result<(Update, Option<Current>)> {
        let folder = self.suite_folder(suite);
        let (current, mut text) = (self.current(&folder)?, String::new());
        let listed = current.iter().flat_map(Current::indexes);
        for (digest, name) in listed.filter(|(_, name)| name.ends_with(signed::PACKAGES)) {
            // Going on without an index would drop every older package.
            if Sha256::of_file(&folder.join(name)).ok() != digest.parse().ok() {
                return Err(fault!("{folder}/{name} is not the file that {folder}/Release lists")
                    .help("restore the repository's indexes"));
            }
            text += &files::read_text(&folder.join(name))?;
        }
        if current.is_none() && folder.join(signed::PACKAGES).exists() {
            text = files::read_text(&folder.join(signed::PACKAGES))?;
        }
        let index = Index::parse(&text).map_err(|error| error.within(&folder))?;
        let pool = if self.flat { String::new() } else { format!("pool/{suite}/") };
        let mut update =
            Update::new(self.request, suite, current.as_ref(), index, &pool, self.url(suite)?)?;
        update.forget_deleted(self.request, |place| self.folder.join(place).exists());
        for entry in update.index.entries().filter(|entry| !update.given.contains_key(&entry.place))
        {
            self.require_present(entry, &update.url)?;
        }
        Ok((update, current))
    }

    /// The address that was given, else the one that users have, else the folder itself.
    fn url(&self, suite: &str) -> Result<Url> {
        let sources =
            files::read_text(&self.folder.join(signed::sources_name(suite))).unwrap_or_default();
        let itself = || {
            Url::from_file_path(files::absolute(self.folder)?)
                .map_err(|()| Error::cannot_run("--out has no URL").help("give --url"))
        };
        self.request.url.clone().or(signed::url_in(&sources)).map_or_else(itself, Ok)
    }

    /// An index is signed only if each package that it names is there.
    fn require_present(&self, entry: &Entry, url: &Url) -> Result<()> {
        let Some(inner) = files::inside(Utf8Path::new(&entry.place)) else {
            return Err(entry.fault("is outside the repository"));
        };
        let path = self.folder.join(inner);
        if path.is_file() {
            let is_same = Sha256::of_file(&path)? == entry.sha256;
            return if is_same { Ok(()) } else { Err(entry.fault("has other bytes")) };
        }
        // A flat repository on a server is updated from its indexes alone.
        if !self.flat || !url.scheme().starts_with("http") {
            return Err(entry.fault("is missing"));
        }
        let base = url.as_str().trim_end_matches('/');
        match net::size(&net::address(&format!("{base}/{}", entry.place))?) {
            Ok(size) if size.is_none_or(|size| size == entry.size) => Ok(()),
            Ok(_) => Err(entry.fault("has another size on the server")),
            Err(error) => Err(error
                .within(format!("the index names {}, which is not in --out", entry.place))
                .help("put it there, or check --url")),
        }
    }

    /// A package comes before the index names it, and goes after the index has ceased to.
    fn write(
        &self,
        locked: &LockedFolder,
        update: &Update,
        current: Option<&Current>,
    ) -> Result<()> {
        for entry in update.index.entries() {
            let path = self.folder.join(&entry.place);
            if let Some(from) = update.given.get(&entry.place)
                && Sha256::of_file(&path).ok() != Some(entry.sha256)
            {
                ui::step("Adding", &entry.place);
                files::replace(&path, |new| Ok(fs_err::copy(from, new).map(drop)?))?;
            }
        }
        let layout = if self.flat { Layout::Flat { gzip: true } } else { Layout::Pooled };
        let (folder, keys) = (self.suite_folder(&update.suite), &self.request.keys);
        let signed = signed::files(update, layout, keys)?;
        let write = |new: &Utf8Path| {
            signed.iter().try_for_each(|(name, bytes)| files::write(&new.join(name), bytes))
        };
        if self.flat {
            let scratch = Scratch::new_in(self.folder)?;
            write(&scratch.path().join("new"))?;
            locked.swap(&scratch.path().join("new"), &[])?;
        } else {
            files::replace(&folder, |new| {
                let only = current.filter(|_| !update.removed.is_empty());
                keep_old_indexes(&folder, new, only).and_then(|()| write(new))
            })?;
        }
        for (name, bytes) in signed::files_for_users(update, layout, keys)? {
            files::write(&self.folder.join(name), bytes)?;
        }
        let inner = update.removed.keys().filter_map(|place| files::inside(Utf8Path::new(place)));
        inner
            .filter(|path| path.extension() == Some("deb"))
            .try_for_each(|path| files::remove(&self.folder.join(path)))
    }
}

/// A reader that has an old Release file must still find its indexes, by their hashes. When
/// packages go, so do all indexes but those that `only` lists.
fn keep_old_indexes(old: &Utf8Path, new: &Utf8Path, only: Option<&Current>) -> Result<()> {
    let is_needed = |path: &Utf8Path| {
        !path.iter().any(|part| part == "by-hash")
            || only.is_none_or(|last| last.indexes().any(|(digest, _)| path.ends_with(digest)))
    };
    let tree = if old.exists() { Tree::scan(old)? } else { Tree::default() };
    for (path, _) in tree.files().filter(|(path, _)| is_needed(path)) {
        fs_err::create_dir_all(files::parent(&new.join(path)))?;
        files::link_or_copy(&old.join(path), &new.join(path))?;
    }
    Ok(())
}
