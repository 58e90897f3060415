//! Installs, upgrades or repairs. Nothing in the folder changes until the whole release has been
//! downloaded, verified and unpacked.

use camino::Utf8Path;

use super::choose::{Choice, choose};
use super::update::Update;
use super::{Receipt, Wanted};
use crate::delivery::store::{self, Store};
use crate::formats::types::{Destination, Precedence, Size};
use crate::formats::{archive, manifest};
use crate::sys::cache::Cache;
use crate::sys::error::{Error, Result};
use crate::sys::files::{self, LockedFolder, Scratch};
use crate::sys::openpgp::Key;
use crate::sys::{download, net, platform, ui};

pub struct Install<'a> {
    pub recipe: &'a str,
    pub from: &'a Destination,
    pub wanted: &'a Wanted<'a>,
    pub cache: &'a Cache,
}

impl Install<'_> {
    /// Returns the receipt, and whether any file had to change. Without `key`, the receipt's key is
    /// used.
    pub fn run(&self, into: &Utf8Path, key: Option<Key>) -> Result<(Receipt, bool)> {
        let is_new = !into.exists();
        let _lock = LockedFolder::open(into)?;
        self.run_locked(into, key).inspect_err(|_| {
            if is_new {
                let _ = fs_err::remove_dir(into);
            }
        })
    }

    fn run_locked(&self, into: &Utf8Path, key: Option<Key>) -> Result<(Receipt, bool)> {
        let old = read_receipt(into)?;
        let key = match (key, &old) {
            (None, Some(old)) => old.remembered_key()?,
            (given, _) => given,
        };
        let store = store::open(self.from)?;
        let choice = choose(&*store, self.recipe, self.wanted, key.as_ref())?;
        let Choice { manifest, asset, .. } = &choice;
        let mut receipt = Receipt {
            schema: manifest::SCHEMA,
            recipe: manifest.recipe.clone(),
            tag: manifest.tag.clone(),
            channel: manifest.channel.clone(),
            from: self.from.clone(),
            gpu: self.wanted.gpu.clone(),
            key: key.as_ref().map(Key::armor).transpose()?,
            asset: asset.clone(),
            files: Default::default(),
            contents: Default::default(),
            unfinished: None,
        };
        let old_paths = old.as_ref().map(Receipt::owned_paths).unwrap_or_default();
        let kept = old.map(|old| self.keep(old, &receipt, into)).transpose()?.flatten();
        if kept.as_ref().is_none_or(|kept| kept.tag == manifest.tag) {
            self.warn_about(&choice);
        }
        if let Some(kept) = kept {
            return Ok((kept, false));
        }

        let staging = Scratch::new_in(into)?;
        let unpacked = staging.path().join("new");
        self.unpack(&*store, &choice, &unpacked)?;
        receipt.record_files(&unpacked)?;
        if receipt.contents.is_empty() || receipt.files.contains_key(Utf8Path::new(Receipt::FILE)) {
            return Err(Error::fault(format!(
                "{} holds no file, or has a {} of its own",
                asset.file.name,
                Receipt::FILE
            ))
            .help("tell its publisher"));
        }
        let update = Update { folder: into, old: &old_paths, new: &receipt.owned_paths() };
        update.check()?;
        platform::flush(&unpacked)?;
        // From here on, a killed run leaves a receipt that says so, and that lists both releases.
        receipt.unfinished = Some(old_paths.clone());
        receipt.write(into)?;
        update.apply(&unpacked).map_err(|error| error.or_help("run `install` again to finish"))?;
        platform::flush_names(into)?;
        receipt.unfinished = None;
        receipt.write(into)?;
        asset.files().try_for_each(|file| download::forget(self.cache, file.sha256))?;
        Ok((receipt, true))
    }

    /// The old receipt, if the folder is to stay as it is.
    fn keep(&self, mut old: Receipt, new: &Receipt, into: &Utf8Path) -> Result<Option<Receipt>> {
        if old.recipe != new.recipe || old.channel != new.channel {
            return Err(Error::cannot_run(format!(
                "{into} holds {} of the channel `{}`",
                old.recipe, old.channel
            ))
            .help("name another folder, or remove that one"));
        }
        if self.wanted.tag.is_none() && Precedence::of(&new.tag) < Precedence::of(&old.tag) {
            let fact = format!(
                "{into} holds {}, and the latest that {} has for this machine is {}",
                old.tag, self.from, new.tag
            );
            let is_usable = self.wanted.can_use(&old.asset)?;
            if is_usable && (!old.is_whole(into) || (new.key.is_some() && new.key != old.key)) {
                return Err(Error::fault(format!("{fact}, so it cannot be checked or repaired"))
                    .help(format!("to go back, give --tag {}", new.tag)));
            }
            ui::warn(fact);
            return Ok(is_usable.then_some(old));
        }
        let is_same = old.tag == new.tag && old.asset.file.sha256 == new.asset.file.sha256;
        if !is_same || !old.is_whole(into) {
            return Ok(None);
        }
        if (&old.key, old.from.to_string()) != (&new.key, new.from.to_string()) {
            (old.key, old.from) = (new.key.clone(), new.from.clone());
            old.write(into)?;
        }
        Ok(Some(old))
    }

    fn warn_about(&self, Choice { manifest, asset, .. }: &Choice) {
        if let Some(reason) = self.wanted.why_it_cannot_run(asset) {
            ui::warn(format!("{} {reason}", asset.file.name));
        }
        for defect in &manifest.source.known_defects {
            ui::warn(format!("known defect: {defect}"));
        }
    }

    fn unpack(&self, store: &dyn Store, choice: &Choice, into: &Utf8Path) -> Result<()> {
        let Choice { release, asset, .. } = choice;
        let (needed, free) = (Size(asset.unpacked_size), Size(platform::free_space(into)?));
        if free < needed {
            return Err(Error::cannot_run(format!(
                "it unpacks to {needed}, and the disk of --into has {free} free"
            ))
            .help("free some disk space"));
        }
        let parts = Scratch::new_in(self.cache.root())?;
        for file in asset.files() {
            let stored = &release.files[&*file.name];
            let (cached, _lock) =
                download::checked(self.cache, file.sha256, "the manifest", |partial| {
                    ui::step("Fetching", &file.name);
                    net::resume(partial, |from| Ok(store.open(stored, from)?.up_to(file.size)))?;
                    Ok(file.name.to_string())
                })?;
            files::link_or_copy(&cached, &parts.path().join(&*file.name))?;
        }
        ui::step("Unpacking", &asset.file.name);
        let top = asset.top.as_ref().map(|top| format!("{top}/")).unwrap_or_default();
        let archive = parts.path().join(&**asset.entry_point());
        archive::unpack(&archive, into, |member| member.strip_prefix(&top)).map(drop)
    }
}

/// `None` for an empty folder. The top of a new file system counts as one.
fn read_receipt(folder: &Utf8Path) -> Result<Option<Receipt>> {
    let is_users = |name: &String| name != "lost+found" && !name.starts_with(Scratch::PREFIX);
    match Receipt::read(folder)? {
        None if files::list(folder)?.iter().any(is_users) => {
            Err(Error::cannot_run(format!("{folder} holds files, and is not an install"))
                .help("name a new or empty folder"))
        }
        receipt => Ok(receipt),
    }
}
