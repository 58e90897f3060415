//! Reads the manifest of a release in a store. A key signs SHA256SUMS, SHA256SUMS has the
//! manifest's digest, and the manifest has the digest of every other file.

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
    /// Checks the manifest's digest, but no signature. A fault means that the release is damaged.
    pub fn read(store: &dyn Store, release: &RemoteRelease) -> Result<Self> {
        let document = |name: &str| {
            let bytes = retrying(|| store.document(&release.files, name))?;
            bytes.ok_or_else(|| fault!("its {name} is missing"))
        };
        let bytes = document(manifest::FILE)?;
        let listing = document(sums::FILE)?;
        if sums::parse_lossy(&listing).get(manifest::FILE) != Some(&Sha256::of(&bytes)) {
            return Err(fault!("its {} is not the one that {} lists", manifest::FILE, sums::FILE));
        }
        let manifest = Manifest::parse(&bytes)?;
        let Manifest { recipe, tag, .. } = &manifest;
        let version = manifest.version();
        let is_as_listed = release.may_be_of(recipe)
            && tag.as_str() == release.tag
            && release.version.as_ref() == Some(&version);
        if !is_as_listed {
            return Err(fault!(
                "its manifest is for {recipe} {tag} with the version {version}, which does not match the store's listing"
            ));
        }
        Ok(Self { release: release.clone(), manifest, listing })
    }

    pub fn signatures(&self, store: &dyn Store) -> Result<Signatures> {
        let files = &self.release.files;
        Signatures::read(files.keys(), &self.listing, |name| {
            retrying(|| store.document(files, name))
        })
    }

    /// Checks that the asset's files exist and have the right sizes. This needs no request.
    pub fn require_sizes_match(&self, asset: &Asset) -> Result<()> {
        let stored_size = |file: &manifest::File| self.release.files.get(file.name.as_str())?.size;
        match asset.files().find(|file| stored_size(file) != Some(file.size)) {
            None => Ok(()),
            Some(file) => {
                Err(fault!("{} is missing from the store, or has the wrong size", file.name))
            }
        }
    }

    /// Checks the digest of every file.
    pub fn require_intact(&self, store: &dyn Store) -> Result<()> {
        let sums = sums::parse_lossy(&self.listing);
        for file in self.manifest.files() {
            let holds = |stored| retrying(|| store.holds(stored, file));
            let is_stored = self.release.files.get(file.name.as_str()).map_or(Ok(false), holds)?;
            if !is_stored || sums.get(file.name.as_str()) != Some(&file.sha256) {
                return Err(fault!("{} is missing, or does not match the manifest", file.name));
            }
        }
        Ok(())
    }

    pub fn qualification(&self, store: &dyn Store) -> Result<Qualification> {
        let name = Qualification::FILE;
        let listed = self.manifest.reports.iter().find(|file| file.name == name);
        let bytes = retrying(|| store.document(&self.release.files, name))?.unwrap_or_default();
        if listed.is_none_or(|file| file.sha256 != Sha256::of(&bytes)) {
            return Err(fault!("{name} is missing, or does not match the manifest"));
        }
        serde_json::from_slice(&bytes).map_err(|error| fault!("{name}: {error}"))
    }
}
