//! A signed apt repository. Its indexes are all its state, and are replaced in one step.

mod index;
mod presence;
mod signed;

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::index::Index;
use crate::formats::manifest::{Asset, AssetKind};
use crate::formats::types::{Arch, Name, Sha256};
use crate::stages::seal;
use crate::sys::error::{Error, Result};
use crate::sys::files::{self, LockedFolder, Scratch};
use crate::sys::openpgp::Key;
use crate::sys::ui;

pub const KEYRING: &str = "crossdock-archive-keyring.gpg";

pub struct Repository<'a> {
    pub folder: &'a Utf8Path,
    /// One folder with no subfolders, as the assets of a GitHub release are.
    pub flat: bool,
    /// Where users reach it.
    pub url: url::Url,
    pub key: &'a Key,
}

struct Deb {
    path: Utf8PathBuf,
    asset: Asset,
}

impl Repository<'_> {
    /// Each channel is a suite. Returns the .sources file of each that was written.
    pub fn add(&self, releases: &[Utf8PathBuf]) -> Result<Vec<Utf8PathBuf>> {
        self.key.require_strong()?;
        let mut suites = BTreeMap::<Name, Vec<Deb>>::new();
        for folder in releases {
            let manifest = seal::verified_manifest(folder)?;
            for asset in manifest.assets.into_iter().filter(|asset| asset.kind == AssetKind::Deb) {
                suites
                    .entry(manifest.channel.clone())
                    .or_default()
                    .push(Deb { path: folder.join(&*asset.file.name), asset });
            }
        }
        if suites.is_empty() {
            return Err(Error::fault("these releases hold no Debian package")
                .help("name releases of a recipe that has `deb.package`"));
        }
        let locked = LockedFolder::open(self.folder)?;
        files::remove_abandoned(&self.folder.join("dists"));
        let other_layout = self.folder.join(if self.flat { "dists" } else { "Packages" });
        if other_layout.exists() {
            return Err(Error::cannot_run(format!(
                "{other_layout} shows that this repository has the other layout"
            ))
            .help("give --flat always, or never"));
        }
        let mut updates = Vec::new();
        for (suite, debs) in &suites {
            updates.push((suite, self.update(suite, debs, suites.len())?));
        }
        updates.into_iter().map(|(suite, update)| self.write(&locked, suite, update)).collect()
    }

    fn suite_folder(&self, suite: &str) -> Utf8PathBuf {
        if self.flat { self.folder.to_owned() } else { self.folder.join("dists").join(suite) }
    }

    /// The path of an architecture's index, from the suite's folder.
    fn index_name(&self, arch: Arch) -> String {
        if self.flat { "Packages".to_owned() } else { format!("main/binary-{arch}/Packages") }
    }

    /// The path of a package, from the top of the repository.
    fn place(&self, suite: &str, deb: &Deb) -> String {
        let name = &deb.asset.file.name;
        if self.flat { name.to_string() } else { format!("pool/{suite}/{name}") }
    }

    /// Works out the new indexes, and writes nothing.
    fn update<'d>(&self, suite: &str, debs: &'d [Deb], suites: usize) -> Result<Update<'d>> {
        let folder = self.suite_folder(suite);
        if signed::suite_of(&folder)?.is_some_and(|held| held != suite) || (self.flat && suites > 1)
        {
            return Err(Error::fault(format!(
                "a flat repository holds one channel, and `{suite}` would be a second"
            ))
            .help("give each channel an --out of its own"));
        }
        let mut update = Update::default();
        for name in [Arch::Amd64, Arch::Arm64].map(|arch| self.index_name(arch)) {
            update.indexes.insert(name.clone(), Index::read(&folder.join(name))?);
        }
        for deb in debs {
            let (file, place) = (&deb.asset.file, self.place(suite, deb));
            update
                .indexes
                .entry(self.index_name(deb.asset.arch))
                .or_default()
                .add(&deb.path, file, &place)?;
            if Sha256::of_file(&self.folder.join(&place)).ok() != Some(file.sha256) {
                update.new_packages.push((&deb.path, place));
            }
        }
        for index in update.indexes.values() {
            for entry in index.entries()? {
                if debs.iter().all(|deb| self.place(suite, deb) != entry.place) {
                    presence::require(self, &entry)?;
                }
            }
        }
        Ok(update)
    }

    /// Packages first: no index names them yet, so no reader can meet half of one.
    fn write(&self, locked: &LockedFolder, suite: &str, update: Update) -> Result<Utf8PathBuf> {
        for (from, place) in &update.new_packages {
            ui::step("Adding", place);
            files::replace(&self.folder.join(place), |new| Ok(fs_err::copy(from, new).map(drop)?))?;
        }
        let folder = self.suite_folder(suite);
        if self.flat {
            let scratch = Scratch::new_in(self.folder)?;
            let new = scratch.path().join("new");
            signed::write(self, suite, &update.indexes, &new)?;
            locked.swap(&new, &[])?;
        } else {
            files::replace(&folder, |new| {
                signed::keep_old_indexes(&folder, new)?;
                signed::write(self, suite, &update.indexes, new)
            })?;
        }
        let sources = self.folder.join(format!("crossdock-{suite}.sources"));
        files::write(&self.folder.join(KEYRING), self.key.export(&[])?)?;
        files::write(&sources, signed::sources(self, suite)?)?;
        Ok(sources)
    }
}

#[derive(Default)]
struct Update<'a> {
    indexes: BTreeMap<String, Index>,
    /// Packages, and their place in the repository.
    new_packages: Vec<(&'a Utf8Path, String)>,
}
