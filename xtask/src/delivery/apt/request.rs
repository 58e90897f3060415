//! A request to update a repository, and its outcome.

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

/// The changes to make to a repository. Each channel is one suite.
#[derive(Default)]
pub struct Request {
    pub keys: Keys,
    /// Sign the repository even if none of `keys` has signed it so far.
    pub replace_keys: bool,
    /// Add the keyring package even if there is only one key.
    pub with_keyring: bool,
    /// The repository's public URL.
    pub url: Option<Url>,
    pub origin: Option<Line>,
    pub label: Option<Line>,
    /// The releases whose packages are to be added.
    pub releases: Vec<Admitted>,
    /// Also add packages that an earlier `--remove` removed.
    pub restore: bool,
    /// The suite to change when there are no `releases`.
    pub channel: Option<Name>,
    pub remove: Vec<PackageVersion>,
    /// How many versions of each package to keep.
    pub keep: Option<NonZeroUsize>,
    pub dry_run: bool,
}

#[derive(Debug, Clone, Display)]
#[display("{package}={version}")]
pub struct PackageVersion {
    package: PackagePattern,
    version: Line,
}

/// The changes to one suite.
#[derive(serde::Serialize)]
pub struct Outcome {
    /// The path or URL of the suite's .sources file.
    #[serde(skip)]
    pub sources: String,
    #[serde(skip)]
    pub keyring: String,
    pub suite: Name,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

/// Finds the releases in `roots` that have Debian packages, and checks that each may be published
/// to `to`.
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
            require_not_withdrawn_in_own_store(&release)?;
            releases.push(release);
        }
    }
    if releases.is_empty() {
        return Err(Error::fault("these releases have no Debian package")
            .help("name releases of a recipe that has `deb.package`"));
    }
    Ok(releases)
}

/// The apt repository may be in a different store from the releases. The recipe's own store may not
/// be in use at all, so a failure to list it is not retried, and is only a warning.
fn require_not_withdrawn_in_own_store(release: &Admitted) -> Result<()> {
    let Some(home) = release.plan.destination.with_known_owner() else { return Ok(()) };
    if home == release.destination {
        return Ok(());
    }
    match store::open(&home).and_then(|store| store.list(&[&release.manifest.tag])) {
        Ok(listed) => release.require_not_withdrawn(&listed).map_err(|error| error.within(&home)),
        Err(error) => {
            ui::warn_once(format!("cannot check {home} for withdrawn releases: {}", error.cause()));
            Ok(())
        }
    }
}

impl Request {
    /// The packages to add to a suite, each with its local path.
    pub(super) fn packages_for(&self, suite: &Name) -> Vec<(&File, Utf8PathBuf)> {
        let mut packages = Vec::new();
        for release in self.releases.iter().filter(|each| each.manifest.channel == *suite) {
            for asset in release.manifest.assets.iter().filter(|each| each.kind == AssetKind::Deb) {
                let files = [&asset.file].into_iter().chain(&asset.symbols);
                packages.extend(files.map(|file| (file, release.folder.join(file.name.as_str()))));
            }
        }
        packages
    }

    /// The request for a suite that only follows a change of keys.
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
        // A package's debug symbols match too, since they cannot be installed without it.
        let names = [package, package.trim_end_matches(Package::SYMBOLS_SUFFIX)];
        names.iter().any(|name| self.package.matches(name)) && self.version == version
    }
}
