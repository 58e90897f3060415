//! What is asked of a repository, and what became of it.

use std::num::NonZeroUsize;
use std::str::FromStr;

use camino::Utf8PathBuf;
use derive_more::Display;
use url::Url;

use crate::delivery::gate::Admitted;
use crate::delivery::store;
use crate::formats::manifest::{AssetKind, File};
use crate::formats::plan::Package;
use crate::formats::types::{Destination, Line, Name, PackagePattern};
use crate::stages::seal;
use crate::sys::openpgp::Keys;
use crate::sys::{Error, Result, ui};

/// Each channel is a suite.
#[derive(Default)]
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
    /// The releases whose packages are to be added.
    pub releases: Vec<Admitted>,
    /// Add those packages too that were taken out by name.
    pub restore: bool,
    /// With no releases: the suite to change.
    pub channel: Option<Name>,
    pub remove: Vec<PackageVersion>,
    /// How many versions of each package stay.
    pub keep: Option<NonZeroUsize>,
    pub dry_run: bool,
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

/// The releases in `roots` that have packages, once each has passed the gate for `to`.
pub fn admit(
    roots: &[Utf8PathBuf],
    to: &Destination,
    allow_partial: bool,
) -> Result<Vec<Admitted>> {
    if roots.is_empty() {
        return Ok(Vec::new());
    }
    let mut releases = Vec::new();
    for folder in seal::find(roots)?.all_sealed()? {
        let manifest = crate::formats::manifest::Manifest::read(&folder)?;
        if manifest.assets.iter().any(|asset| asset.kind == AssetKind::Deb) {
            let release = Admitted::open(&folder, Some(to), allow_partial)?;
            require_not_withdrawn_at_home(&release)?;
            releases.push(release);
        }
    }
    if releases.is_empty() {
        return Err(Error::fault("these releases hold no Debian package")
            .help("name releases of a recipe that has `deb.package`"));
    }
    Ok(releases)
}

/// The repository may be elsewhere than the releases. Their recipe's store need not be in use at
/// all, so it is asked only once.
fn require_not_withdrawn_at_home(release: &Admitted) -> Result<()> {
    let home = release.plan.destination.with_known_owner();
    let Some(home) = home.filter(|home| *home != release.destination) else { return Ok(()) };
    match store::open(&home).and_then(|store| store.list(&[&release.manifest.tag])) {
        Ok(listed) => release.require_not_withdrawn(&listed).map_err(|error| error.within(&home)),
        Err(error) => {
            ui::warn_once(format!(
                "whether {home} has withdrawn a release is not known: {}",
                error.cause()
            ));
            Ok(())
        }
    }
}

impl Request {
    /// The packages to add to a suite, and where each is.
    pub(super) fn packages_for(&self, suite: &Name) -> Vec<(&File, Utf8PathBuf)> {
        let mut packages = Vec::new();
        for release in self.releases.iter().filter(|each| each.manifest.channel == *suite) {
            for asset in release.manifest.assets.iter().filter(|each| each.kind == AssetKind::Deb) {
                let files = [&asset.file].into_iter().chain(&asset.symbols);
                packages.extend(files.map(|file| (file, release.folder.join(&*file.name))));
            }
        }
        packages
    }

    /// For a suite that was not named, and that only follows a change of keys.
    pub(super) fn only_keys(&self) -> Self {
        Self { keys: self.keys.clone(), replace_keys: self.replace_keys, ..Self::default() }
    }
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
    pub(super) fn matches(&self, package: &str, version: &str) -> bool {
        // Symbols cannot be installed without their package.
        let names = [package, package.trim_end_matches(Package::SYMBOLS_SUFFIX)];
        names.iter().any(|name| self.package.matches(name)) && *self.version == *version
    }
}
