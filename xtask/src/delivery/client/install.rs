//! Installs, upgrades or repairs. Nothing in the folder changes until the whole release has been
//! downloaded, verified and unpacked.

use camino::Utf8Path;
use itertools::Itertools;

use super::choose::{Choice, Offer};
use super::delta::{self, Installed};
use super::fetch::Fetcher;
use super::update::{OwnedPaths, Update};
use super::{Receipt, Wanted, keys};
use crate::delivery::store;
use crate::formats::manifest::{self, signatures::Trust};
use crate::formats::types::Destination;
use crate::sys::files::{self, LockedFolder};
use crate::sys::{Cache, Result, Scratch, cannot_run, fault, json, ui};

pub struct Install<'a> {
    pub recipe: &'a str,
    pub from: &'a Destination,
    pub wanted: &'a Wanted<'a>,
    /// Unless it names keys, those of the receipt are used, if there are any.
    pub trust: &'a Trust,
    pub cache: &'a Cache,
}

pub struct Outcome {
    pub receipt: Receipt,
    /// Whether any file had to change.
    pub changed: bool,
    /// The bytes of the archive and of its index that came from the store.
    pub downloaded: u64,
}

impl Install<'_> {
    pub fn run(&self, into: &Utf8Path) -> Result<Outcome> {
        let is_new = !into.exists();
        let _lock = LockedFolder::open(into)?;
        self.run_locked(into).inspect_err(|_| {
            if is_new {
                let _ = fs_err::remove_dir(into);
            }
        })
    }

    fn run_locked(&self, into: &Utf8Path) -> Result<Outcome> {
        let old = read_receipt(into)?;
        let remembered = match &old {
            Some(old) if !self.has_named_keys() => old.trust()?,
            _ => None,
        };
        let trust = remembered.as_ref().unwrap_or(self.trust);
        let store = store::open(self.from)?;
        let tags = self.wanted.tag.iter().chain(old.iter().map(|old| &old.tag));
        let offer = Offer::of(&*store, self.recipe, &Vec::from_iter(tags.map(|tag| &**tag)))?;
        let choice = offer.choose(self.wanted, trust)?;
        let (manifest, asset) = (&choice.sealed.manifest, &choice.asset);
        let mut receipt = Receipt {
            schema: manifest::SCHEMA,
            recipe: manifest.recipe.clone(),
            tag: manifest.tag.clone(),
            channel: manifest.channel.clone(),
            from: self.from.clone(),
            gpu: self.wanted.gpu.clone(),
            version: Some(manifest.version()),
            other_machine: self.wanted.is_for_other_machine,
            cpu: Some(manifest.cpu_level(asset)),
            key: None,
            other_keys: Vec::new(),
            signers: None,
            asset: asset.clone(),
            files: Default::default(),
            contents: Default::default(),
            unfinished: None,
        };
        let is_later = receipt.version >= old.as_ref().and_then(|old| offer.version_of(old));
        let source_of_trust = old.as_ref().filter(|_| remembered.is_some());
        keys::remember(&mut receipt, &choice.verified, source_of_trust, is_later)?;
        let old_paths = old.as_ref().map(Receipt::owned_paths).unwrap_or_default();
        let sizes = old
            .iter()
            .flat_map(|old| &old.files)
            .filter(|(path, _)| old_paths.files.contains(*path));
        let by_size =
            sizes.filter_map(|(path, size)| Some(((*size)?, path.clone()))).into_group_map();
        let kept = old.map(|old| self.keep(old, &receipt, &offer, into)).transpose()?.flatten();
        if kept.as_ref().is_none_or(|kept| kept.tag == manifest.tag) {
            keys::announce(trust, &choice.verified, &manifest.tag);
            self.warn_about(&choice);
        }
        if let Some(kept) = kept {
            return Ok(Outcome { receipt: kept, changed: false, downloaded: 0 });
        }

        let staging = Scratch::new_in(into)?;
        let unpacked = staging.path().join("new");
        let fetcher = Fetcher::new(&*store, &choice, self.cache);
        unpack(&fetcher, &Installed { folder: into, by_size }, &unpacked)?;
        receipt.record_files(&unpacked)?;
        if receipt.contents.is_empty() || receipt.files.contains_key(Utf8Path::new(Receipt::FILE)) {
            let (name, receipt) = (&asset.file.name, Receipt::FILE);
            return Err(fault!("{name} holds no file, or has a {receipt} of its own")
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
        asset
            .files()
            .chain(&asset.index)
            .try_for_each(|file| download::forget(self.cache, file.sha256))?;
        Ok(Outcome { receipt, changed: true, downloaded: fetcher.downloaded() })
    }

    /// The old receipt, if the folder is to stay as it is.
    fn keep(
        &self,
        old: Receipt,
        new: &Receipt,
        offer: &Offer,
        into: &Utf8Path,
    ) -> Result<Option<Receipt>> {
        if old.recipe != new.recipe || old.channel != new.channel {
            let Receipt { recipe, channel, .. } = old;
            return Err(cannot_run!("{into} holds {recipe} of the channel `{channel}`")
                .help("name another folder, or remove that one"));
        }
        if let Some(withdrawal) = offer.withdrawal_of(&old.tag) {
            ui::warn(withdrawal);
            return Ok(None);
        }
        if self.wanted.tag.is_none() && new.tag != old.tag && new.version < offer.version_of(&old) {
            let fact = format!(
                "{into} holds {}, and the latest that {} has for this machine is {}",
                old.tag, self.from, new.tag
            );
            let is_usable = self.wanted.obstacle(&old.asset, &old.cpu_level()).is_none()
                && self.wanted.is_served_by(&old.asset)?;
            let has_other_keys = self.has_named_keys() && !is_subset(&old, new);
            if is_usable && (has_other_keys || !old.is_whole(into)) {
                return Err(fault!("{fact}, so it cannot be checked or repaired")
                    .help(format!("to go back, give --tag {}", new.tag)));
            }
            ui::warn(fact);
            return Ok(is_usable.then_some(old));
        }
        let is_same = old.tag == new.tag && old.asset.file.sha256 == new.asset.file.sha256;
        if !is_same || !old.is_whole(into) {
            return Ok(None);
        }
        let Receipt { files, contents, .. } = &old;
        let renewed = Receipt { files: files.clone(), contents: contents.clone(), ..new.clone() };
        if json::text(&renewed) != json::text(&old) {
            renewed.write(into)?;
        }
        Ok(Some(renewed))
    }

    fn has_named_keys(&self) -> bool {
        matches!(self.trust, Trust::Known { .. })
    }

    fn warn_about(&self, Choice { sealed, asset, .. }: &Choice) {
        if let Some(reason) =
            self.wanted.why_it_cannot_run(asset, &sealed.manifest.cpu_level(asset))
        {
            ui::warn(format!("{} {reason}", asset.file.name));
        }
        for defect in &sealed.manifest.source.known_defects {
            ui::warn(format!("known defect: {defect}"));
        }
    }
}

fn unpack(fetcher: &Fetcher, installed: &Installed, into: &Utf8Path) -> Result<()> {
    let asset = &fetcher.choice.asset;
    if let Some(index) = asset.index.as_ref().filter(|_| !installed.by_size.is_empty()) {
        match delta::assemble(fetcher, index, installed, into) {
            Ok(()) => return Ok(()),
            // The next run takes up the ranges where they broke off.
            Err(error) if !error.is_fault() => return Err(error),
            Err(error) => {
                ui::warn(format!("all of {} is fetched: {}", asset.file.name, error.cause()))
            }
        }
        files::remove(into)?;
    }
    fetcher.whole(into)
}

/// Whether the install has keys, and `new` would trust each of them too.
fn is_subset(old: &Receipt, new: &Receipt) -> bool {
    let trusted = Vec::from_iter(new.key.iter().chain(&new.other_keys));
    old.key.is_some() && old.key.iter().chain(&old.other_keys).all(|key| trusted.contains(&key))
}

/// `None` for an empty folder. The top of a new file system counts as one.
fn read_receipt(folder: &Utf8Path) -> Result<Option<Receipt>> {
    let is_users = |name: &String| name != "lost+found" && !name.starts_with(Scratch::PREFIX);
    match Receipt::read(folder)? {
        None if files::list(folder)?.iter().any(is_users) => {
            Err(cannot_run!("{folder} holds files, and is not an install")
                .help("name a new or empty folder"))
        }
        receipt => Ok(receipt),
    }
}

/// Removes what the receipt lists, and nothing else.
/// Returns the receipt that the folder had. The folder goes too, if that leaves it empty.
pub fn uninstall(folder: &Utf8Path, dry_run: bool) -> Result<Receipt> {
    // Locking would create a folder that is not there.
    Receipt::require(folder)?;
    let lock = LockedFolder::open(folder)?;
    let receipt = Receipt::require(folder)?;
    let removal = Update { folder, old: &receipt.owned_paths(), new: &OwnedPaths::default() };
    removal.check()?;
    if dry_run {
        return Ok(receipt);
    }
    // The receipt goes last, so that a rerun finishes the work of a killed one. Nothing is
    // written, since the disk may be full.
    removal.apply(folder)?;
    files::remove(&folder.join(Receipt::FILE))?;
    drop(lock);
    // It stays if it is a mount point, or holds anything of the user's.
    let _ = fs_err::remove_dir(folder);
    Ok(receipt)
}
