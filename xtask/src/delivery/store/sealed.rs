//! Reads the manifest of a release in a store. A key signs SHA256SUMS, which has the manifest's
//! digest, and the manifest has each other file's.

use super::{RemoteRelease, Store};
use crate::formats::archive::sums;
use crate::formats::manifest::{self, Asset, Manifest, signatures};
use crate::formats::types::Sha256;
use crate::sys::openpgp::Keys;
use crate::sys::retry::retrying;
use crate::sys::{Error, Result, fault, files};

pub struct Sealed {
    pub release: RemoteRelease,
    pub manifest: Manifest,
    /// The bytes of SHA256SUMS.
    pub listing: Vec<u8>,
}

impl Sealed {
    /// `None` for a release of another recipe, or one that Crossdock did not seal. If there are
    /// `keys`, one of them must have signed it.
    pub fn read(
        store: &dyn Store,
        release: &RemoteRelease,
        recipe: &str,
        keys: &Keys,
    ) -> Result<Option<Self>> {
        let document = |name: &str| retrying(|| store.document(&release.files, name));
        let (bytes, listing) =
            (document(manifest::FILE)?, document(sums::FILE)?.unwrap_or_default());
        let sums = sums::parse(&files::text(&listing).unwrap_or_default()).unwrap_or_default();
        let listed = sums.get(manifest::FILE).copied();
        let Some(bytes) = bytes else {
            let lost = || fault!("it has lost its {}", manifest::FILE);
            return listed.map_or(Ok(None), |_| Err(lost()));
        };
        let (parsed, matches) = (Manifest::parse(&bytes), listed == Some(Sha256::of(&bytes)));
        // A GitHub repository may also hold other recipes' releases, and other tools'.
        let is_ours = release.recipe.is_some()
            || match &parsed {
                Ok(manifest) => *manifest.recipe == *recipe,
                Err(error) => {
                    !error.is_fault() || release.files.contains_key(manifest::Qualification::FILE)
                }
            };
        if !is_ours && (matches || listed.is_none()) {
            return Ok(None);
        }
        signatures::verify(keys, &listing, document)?;
        if !matches {
            let cause = format!("its {} is not the one that {} lists", manifest::FILE, sums::FILE);
            return Err(Error::fault(cause));
        }
        let manifest = parsed?;
        if *manifest.recipe != *recipe || *manifest.tag != *release.tag {
            return Err(fault!("it holds {} {}", manifest.recipe, manifest.tag));
        }
        Ok(Some(Self { release: release.clone(), manifest, listing }))
    }

    /// Compares sizes only, which takes no request.
    pub fn require_whole(&self, asset: &Asset) -> Result<()> {
        let stored_size = |file: &manifest::File| self.release.files.get(&*file.name)?.size;
        match asset.files().find(|file| stored_size(file) != Some(file.size)) {
            None => Ok(()),
            Some(file) => {
                Err(fault!("{} is missing from the store, or has another size", file.name))
            }
        }
    }

    /// Compares the digest of every file.
    pub fn require_intact(&self, store: &dyn Store) -> Result<()> {
        let sums = sums::parse(&files::text(&self.listing).unwrap_or_default()).unwrap_or_default();
        for file in self.manifest.files() {
            let holds = |stored| retrying(|| store.holds(stored, file));
            let is_stored = self.release.files.get(&*file.name).map_or(Ok(false), holds)?;
            if !is_stored || sums.get(&*file.name) != Some(&file.sha256) {
                return Err(fault!("{} is missing, or is not what the manifest says", file.name));
            }
        }
        Ok(())
    }

    /// A small file that the manifest lists.
    pub fn report(&self, store: &dyn Store, name: &str) -> Result<Option<String>> {
        let Some(file) = self.manifest.reports.iter().find(|file| *file.name == *name) else {
            return Ok(None);
        };
        let bytes = retrying(|| store.document(&self.release.files, name))?.unwrap_or_default();
        if Sha256::of(&bytes) != file.sha256 {
            let tag = &self.manifest.tag;
            return Err(fault!("{tag}: {name} is missing, or is not what the manifest says")
                .help("tell its publisher"));
        }
        files::text(&bytes).map(Some).map_err(Error::fault)
    }
}
