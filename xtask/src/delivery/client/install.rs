//! Installs, upgrades, repairs and uninstalls. No installed file changes until the whole release
//! has been downloaded, verified and unpacked.

use camino::Utf8Path;
use itertools::Itertools;

use super::choose::{Choice, Offer};
use super::delta::{self, Installed};
use super::fetch::Fetcher;
use super::update::{OwnedPaths, Update};
use super::{Receipt, Wanted, keys};
use crate::delivery::store;
use crate::formats::manifest::{self, signatures::Trust};
use crate::formats::plan::Release;
use crate::formats::types::Destination;
use crate::sys::files::{self, LockedFolder};
use crate::sys::{Cache, Result, Scratch, cannot_run, download, fault, json, platform, ui};

pub struct Install<'a> {
    pub recipe: &'a str,
    pub from: &'a Destination,
    pub wanted: &'a Wanted<'a>,
    /// If this names no keys, the keys that the receipt remembers are used.
    pub trust: &'a Trust,
    pub cache: &'a Cache,
}

pub struct Outcome {
    pub receipt: Receipt,
    /// Whether any file had to change.
    pub changed: bool,
    /// How many bytes of the archive and its index were downloaded.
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
        let tags: Vec<_> = tags.map(|tag| tag.as_str()).collect();
        let offer = Offer::of(&*store, self.recipe, &tags)?;
        let choice = offer.choose(self.wanted, trust)?;
        let manifest = &choice.sealed.manifest;
        let asset = &choice.asset;
        // A plan that a newer tool wrote may not be readable, and only `diagnose --run` needs it.
        let jobs = Release::of(manifest).map(|plan| plan.jobs).unwrap_or_default();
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
            keys: Vec::new(),
            first_key: None,
            signers: None,
            asset: asset.clone(),
            job: jobs
                .iter()
                .find(|job| job.id == asset.job)
                .map(|job| serde_json::json!(job.for_install())),
            files: Default::default(),
            contents: Default::default(),
            unfinished: None,
        };
        let is_later = receipt.version >= old.as_ref().and_then(|old| offer.version_of(old));
        let source_of_trust = if remembered.is_some() { old.as_ref() } else { None };
        keys::remember(&mut receipt, &choice.verified, source_of_trust, is_later)?;
        let old_paths = old.as_ref().map(Receipt::owned_paths).unwrap_or_default();
        let sizes = old
            .iter()
            .flat_map(|old| &old.files)
            .filter(|(path, _)| old_paths.files.contains(*path));
        let by_size =
            sizes.filter_map(|(path, size)| Some(((*size)?, path.clone()))).into_group_map();
        let kept = match old {
            Some(old) => self.keep(old, &receipt, &offer, into)?,
            None => None,
        };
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
            return Err(fault!(
                "{} has no files, or has its own {}",
                asset.file.name,
                Receipt::FILE
            )
            .help("tell the publisher"));
        }
        let update = Update { folder: into, old: &old_paths, new: &receipt.owned_paths() };
        update.check()?;
        platform::flush(&unpacked)?;
        // If the run is killed from here on, the receipt is marked unfinished and lists the paths
        // of both releases.
        receipt.unfinished = Some(old_paths.clone());
        receipt.write(into)?;
        update.apply(&unpacked).map_err(|error| error.or_help("run `install` again to finish"))?;
        platform::flush_names(into)?;
        receipt.unfinished = None;
        receipt.write(into)?;
        for file in asset.files().chain(&asset.index) {
            download::forget(self.cache, file.sha256)?;
        }
        Ok(Outcome { receipt, changed: true, downloaded: fetcher.downloaded() })
    }

    /// Returns the receipt to keep if the installed files should stay as they are.
    fn keep(
        &self,
        old: Receipt,
        new: &Receipt,
        offer: &Offer,
        into: &Utf8Path,
    ) -> Result<Option<Receipt>> {
        if old.recipe != new.recipe || old.channel != new.channel {
            let Receipt { recipe, channel, .. } = old;
            return Err(cannot_run!("{into} already holds {recipe} from the channel `{channel}`")
                .help("choose another folder, or uninstall that one first"));
        }
        if let Some(withdrawal) = offer.withdrawal_of(&old.tag) {
            ui::warn(withdrawal);
            return Ok(None);
        }
        if self.wanted.tag.is_none() && new.tag != old.tag && new.version < offer.version_of(&old) {
            let fact = format!(
                "{into} holds {}, but the latest release in {} for this machine is {}",
                old.tag, self.from, new.tag
            );
            let is_usable = self.wanted.obstacle(&old.asset, &old.cpu_level()).is_none()
                && self.wanted.is_served_by(&old.asset)?;
            let has_other_keys = self.has_named_keys() && !trusts_all_keys_of(&old, new);
            if is_usable && (has_other_keys || !old.is_intact(into)) {
                return Err(fault!("{fact}, so the install cannot be checked or repaired")
                    .help(format!("to downgrade, use --tag {}", new.tag)));
            }
            ui::warn(fact);
            return Ok(if is_usable { Some(old) } else { None });
        }
        let is_same = old.tag == new.tag && old.asset.file.sha256 == new.asset.file.sha256;
        if !is_same || !old.is_intact(into) {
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
    if let Some(index) = &asset.index
        && !installed.by_size.is_empty()
    {
        match delta::assemble(fetcher, index, installed, into) {
            Ok(()) => return Ok(()),
            // The next run resumes the ranges where this one stopped.
            Err(error) if !error.is_fault() => return Err(error),
            Err(error) => {
                ui::warn(format!("fetching all of {}: {}", asset.file.name, error.cause()))
            }
        }
        files::remove(into)?;
    }
    fetcher.whole(into)
}

/// Whether `old` remembers keys, and `new` trusts every one of them.
fn trusts_all_keys_of(old: &Receipt, new: &Receipt) -> bool {
    !old.keys.is_empty() && old.keys.iter().all(|key| new.keys.contains(key))
}

/// Returns `None` for an empty folder. The root of a new file system counts as empty.
fn read_receipt(folder: &Utf8Path) -> Result<Option<Receipt>> {
    let is_users = |name: &String| name != "lost+found" && !name.starts_with(Scratch::PREFIX);
    match Receipt::read(folder)? {
        None if files::list(folder)?.iter().any(is_users) => {
            Err(cannot_run!("{folder} holds files, and is not an install")
                .help("choose a new or empty folder"))
        }
        receipt => Ok(receipt),
    }
}

/// Removes only the files that the receipt lists, and then the folder if it is empty. Returns the
/// receipt.
pub fn uninstall(folder: &Utf8Path, dry_run: bool) -> Result<Receipt> {
    // Check before locking, because locking would create a missing folder.
    Receipt::require(folder)?;
    let lock = LockedFolder::open(folder)?;
    let receipt = Receipt::require(folder)?;
    let removal = Update { folder, old: &receipt.owned_paths(), new: &OwnedPaths::default() };
    removal.check()?;
    if dry_run {
        return Ok(receipt);
    }
    // The receipt is removed last, so that a rerun can finish a killed run's work. Nothing is
    // written, since the disk may be full.
    removal.apply(folder)?;
    files::remove(&folder.join(Receipt::FILE))?;
    drop(lock);
    // The folder stays if it is a mount point, or holds any of the user's files.
    let _ = fs_err::remove_dir(folder);
    Ok(receipt)
}
