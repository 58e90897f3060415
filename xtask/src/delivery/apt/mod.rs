//! A signed apt repository, in a folder or in a store. Its indexes are all its state.

mod index;
mod keyring;
mod local;
mod remote;
mod signed;
mod update;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::str::FromStr;

use camino::Utf8PathBuf;
use derive_more::Display;
use url::Url;

#[cfg(feature = "fuzz")]
pub use self::index::Index;
pub use self::local::Local;
pub use self::remote::Remote;
use crate::formats::manifest::{AssetKind, File};
use crate::formats::plan::{Package, Release};
use crate::formats::types::{Line, Name, PackagePattern};
use crate::stages::seal;
use crate::sys::openpgp::Keys;
use crate::sys::{Error, Result};

pub const KEYRING: &str = "crossdock-archive-keyring.gpg";

/// What is asked of a repository. Each channel is a suite.
pub struct Request {
    pub keys: Keys,
    /// Sign it even if none of `keys` has signed it so far.
    pub replace_keys: bool,
    /// Add the keyring package even with one key.
    pub with_keyring: bool,
    /// Where users reach it.
    pub url: Option<Url>,
    pub origin: Option<Line>,
    pub label: Option<Line>,
    /// The packages to add to each suite.
    pub suites: BTreeMap<Name, Vec<Deb>>,
    pub remove: Vec<PackageVersion>,
    /// How many versions of each package stay.
    pub keep: Option<NonZeroUsize>,
    pub dry_run: bool,
}

/// A package of a release folder.
pub struct Deb {
    path: Utf8PathBuf,
    file: File,
}

#[derive(Debug, Clone, Display)]
#[display("{package}={version}")]
pub struct PackageVersion {
    package: PackagePattern,
    version: Line,
}

/// What became of a suite.
#[derive(serde::Serialize)]
pub struct Outcome {
    /// The path or the address of its .sources file.
    #[serde(skip)]
    pub sources: String,
    pub suite: Name,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

/// The packages of these release folders, by their channel.
pub fn packages_of(releases: &[Utf8PathBuf]) -> Result<BTreeMap<Name, Vec<Deb>>> {
    let mut suites = BTreeMap::<Name, Vec<Deb>>::new();
    for folder in releases {
        let manifest = seal::verified_manifest(folder)?;
        Release::of(&manifest)?.warn_of_placeholders();
        for asset in manifest.assets.into_iter().filter(|asset| asset.kind == AssetKind::Deb) {
            let files = [asset.file].into_iter().chain(asset.symbols);
            let debs = files.map(|file| Deb { path: folder.join(&*file.name), file });
            suites.entry(manifest.channel.clone()).or_default().extend(debs);
        }
    }
    if suites.is_empty() && !releases.is_empty() {
        return Err(Error::fault("these releases hold no Debian package")
            .help("name releases of a recipe that has `deb.package`"));
    }
    Ok(suites)
}

impl FromStr for PackageVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (package, version) = text
            .split_once('=')
            .ok_or("write it as PACKAGE=VERSION, such as whisper.cpp-adreno=1.8.4-1")?;
        Ok(Self { package: package.parse()?, version: version.parse()? })
    }
}

impl PackageVersion {
    /// `entry` is `PACKAGE=VERSION` too.
    fn matches(&self, entry: &str) -> bool {
        entry.split_once('=').is_some_and(|(package, version)| {
            // Symbols cannot be installed without their package.
            let names = [package, package.trim_end_matches(Package::SYMBOLS_SUFFIX)];
            names.iter().any(|name| self.package.matches(name)) && *self.version == *version
        })
    }
}
