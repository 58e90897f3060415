//! Reads the manifest of a release in a store. A key signs SHA256SUMS, which has the manifest's
//! digest, and the manifest has each other file's.

use super::{RemoteRelease, Store};
use crate::formats::archive::sums;
use crate::formats::manifest::signatures::Signatures;
use crate::formats::manifest::{self, Asset, Manifest, Qualification};
use crate::formats::types::Sha256;
use crate::sys::retry::retrying;
use crate::sys::{Result, fault};

pub struct Sealed {
    pub release: RemoteRelease,
    pub manifest: Manifest,
    /// The bytes of SHA256SUMS.
    pub listing: Vec<u8>,
}

impl Sealed {
    /// Checks digests, and no signature. Any fault means that the release is damaged.
    pub fn read(store: &dyn Store, release: &RemoteRelease) -> Result<Self> {
        let document = |name: &str| {
            let bytes = retrying(|| store.document(&release.files, name))?;
            bytes.ok_or_else(|| fault!("it has lost its {name}"))
        };
        let (bytes, listing) = (document(manifest::FILE)?, document(sums::FILE)?);
        if sums::parse_lossy(&listing).get(manifest::FILE) != Some(&Sha256::of(&bytes)) {
            return Err(fault!("its {} is not the one that {} lists", manifest::FILE, sums::FILE));
        }
        let manifest = Manifest::parse(&bytes)?;
        let (recipe, tag, version) = (&manifest.recipe, &manifest.tag, manifest.version());
        let is_as_listed = release.may_be_of(recipe)
            && **tag == *release.tag
            && release.version.as_ref() == Some(&version);
        if !is_as_listed {
            return Err(fault!("it holds {recipe} {tag}, of the version {version}"));
        }
        Ok(Self { release: release.clone(), manifest, listing })
    }

    pub fn signatures(&self, store: &dyn Store) -> Result<Signatures> {
        let files = &self.release.files;
        Signatures::read(files.keys(), &self.listing, |name| {
            retrying(|| store.document(files, name))
        })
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
        let sums = sums::parse_lossy(&self.listing);
        for file in self.manifest.files() {
            let holds = |stored| retrying(|| store.holds(stored, file));
            let is_stored = self.release.files.get(&*file.name).map_or(Ok(false), holds)?;
            if !is_stored || sums.get(&*file.name) != Some(&file.sha256) {
                return Err(fault!("{} is missing, or is not what the manifest says", file.name));
            }
        }
        Ok(())
    }

    pub fn qualification(&self, store: &dyn Store) -> Result<Qualification> {
        let name = Qualification::FILE;
        let listed = self.manifest.reports.iter().find(|file| *file.name == *name);
        let bytes = retrying(|| store.document(&self.release.files, name))?.unwrap_or_default();
        if listed.is_none_or(|file| file.sha256 != Sha256::of(&bytes)) {
            return Err(fault!("{name} is missing, or is not what the manifest says"));
        }
        serde_json::from_slice(&bytes).map_err(|error| fault!("{name}: {error}"))
    }
}
