//! The plan. Manifests embed it and `smoke` reads it back, so new fields need a default.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::manifest::{AssetKind, Manifest, Patch};
use crate::recipe::{
    Audit, Bundle, Compiler, DebianRoot, Interpreter, Lemonade, Manual, Options, Origin,
    PackageName, Project, Python, PythonPin, Relation, Service, Smoke,
};
use crate::types::{
    Arch, Commit, Destination, Glob, InnerPath, Isa, Line, Name, Os, Revision, Sha256, Size,
    UpstreamTag, Version,
};

pub const SCHEMA: u64 = 1;

#[derive(Debug, Serialize)]
pub struct Plan {
    pub schema: u64,
    pub releases: Vec<Release>,
}

/// One recipe's jobs under one tag.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    pub recipe: Name,
    pub tag: Name,
    pub pins: Name,
    pub channel: Name,
    pub destination: Destination,
    pub lemonade: Option<Lemonade>,
    /// The other tags of a recipe that has one for each target.
    #[serde(default)]
    pub siblings: Vec<Name>,
    pub partial: bool,
    /// The assets of the whole release that this one lacks.
    #[serde(default)]
    pub missing: Vec<Asset>,
    /// Pins that have no digest yet. `release` refuses to build with any.
    pub unresolved: Vec<String>,
    pub known_defects: Vec<String>,
    pub project: Project,
    pub source: Source,
    pub assets: Vec<Asset>,
    pub jobs: Vec<Job>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    pub pin: Name,
    pub tag: UpstreamTag,
    pub commit: Commit,
    pub revision: Revision,
    pub from: Origin,
    pub patches: Vec<Patch>,
    /// The pin's own CMake options.
    #[serde(default)]
    pub cmake: Options,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Asset {
    pub name: Name,
    pub kind: AssetKind,
    pub target: Name,
    pub job: Name,
}

/// One recipe, system and target: the unit of caching and of a CI matrix.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: Name,
    #[serde(default)]
    pub os: Os,
    pub target: Name,
    #[serde(default)]
    pub isas: Vec<Isa>,
    pub boards: Vec<Name>,
    pub disk: Size,
    /// The label of the GitHub Actions runner that it needs.
    pub runner: Option<Name>,
    /// And the one that compiling one of its ISAs needs.
    pub device_runner: Option<Name>,
    pub tools: Vec<Name>,
    pub toolchain: Toolchain,
    pub cmake: BTreeMap<Name, String>,
    /// The CMake targets that hold its HIP sources.
    #[serde(default)]
    pub device_targets: Vec<Name>,
    pub python: Option<PythonJob>,
    pub bundle: Bundle,
    pub archive: Archive,
    pub deb: Option<Package>,
    #[serde(default)]
    pub audit: Audit,
    pub smoke: Smoke,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PythonJob {
    pub recipe: Python,
    pub pin: PythonPin,
    /// As uv names it.
    pub platform: String,
    /// The lock's path among the recipes.
    pub lock: String,
    /// What the lock must have been resolved from.
    pub inputs: String,
    /// `None` while the lock is absent or stale.
    pub lock_sha256: Option<Sha256>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Toolchain {
    pub arch: Arch,
    /// `None` for Windows.
    pub glibc: Option<Version>,
    #[serde(default)]
    pub compiler: Compiler,
    pub sysroot: Option<DebianRoot>,
    pub rocm: Option<Rocm>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rocm {
    pub pin: Name,
    pub version: Version,
    pub bundled: bool,
    pub from: SdkSource,
    /// The room that the SDK takes, if it is downloaded and that is known.
    pub disk: Option<Size>,
    pub licenses_from: Option<Name>,
    #[serde(default)]
    pub programs: Vec<Name>,
    #[serde(default)]
    pub always_bundled: Vec<Glob>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SdkSource {
    /// `key` is what the pin files its digest under.
    Therock {
        url: Line,
        key: Name,
        sha256: Option<Sha256>,
    },
    Debian(DebianRoot),
    Installed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Archive {
    pub name: Name,
    pub top: Option<Name>,
    pub split: Option<Size>,
}

/// A Debian package: all of it that does not depend on what the compiler wrote.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Package {
    pub file: Name,
    pub name: PackageName,
    pub version: String,
    pub arch: Arch,
    pub maintainer: Line,
    pub section: Name,
    pub summary: Line,
    pub description: Vec<String>,
    pub depends: Vec<Relation>,
    pub provides: Vec<Relation>,
    pub conflicts: Vec<Relation>,
    /// Where the bundle goes.
    pub folder: InnerPath,
    /// Symlinks, and what they point to.
    pub links: BTreeMap<InnerPath, String>,
    #[serde(default)]
    pub manuals: BTreeMap<Name, Manual>,
    pub service: Option<Service>,
    #[serde(default)]
    pub lintian_overrides: BTreeMap<Name, Line>,
    #[serde(default)]
    pub radxa_suites: Vec<Name>,
}

impl Plan {
    pub fn jobs(&self) -> impl Iterator<Item = (&Release, &Job)> {
        self.releases.iter().flat_map(|release| release.jobs.iter().map(move |job| (release, job)))
    }
}

impl Release {
    pub fn folder_in(&self, out: &Utf8Path) -> Utf8PathBuf {
        out.join(&*self.recipe).join(&*self.tag)
    }

    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        self.jobs.iter().filter_map(|job| job.deb.as_ref())
    }

    /// The plan that a manifest embeds.
    pub fn of(manifest: &Manifest) -> Result<Self> {
        Self::deserialize(&manifest.plan).map_err(|error| {
            Error::cannot_run(format!("the manifest's plan: {error}")).help("upgrade crossdock")
        })
    }
}

impl Job {
    /// The system that builds it.
    pub fn host(&self) -> Os {
        self.toolchain.compiler.host()
    }

    pub fn program_files(&self) -> impl Iterator<Item = String> {
        self.bundle.programs.iter().map(|program| self.os.program(program))
    }

    pub fn carries_rocm(&self) -> bool {
        self.toolchain.rocm.as_ref().is_some_and(|rocm| rocm.bundled)
    }

    /// What it would download that has no digest yet.
    pub fn unresolved(&self) -> Vec<String> {
        let mut unresolved = Vec::new();
        if let Some(Rocm { from: SdkSource::Therock { url, sha256: None, .. }, .. }) =
            &self.toolchain.rocm
        {
            unresolved.push(url.to_string());
        }
        if let Some(python) = &self.python {
            if let Interpreter::Archive { url, sha256: None } = &python.pin.from {
                unresolved.push(url.to_string());
            }
            unresolved.extend(python.lock_sha256.is_none().then(|| python.lock.clone()));
        }
        unresolved
    }

    /// Whether the pinned source is compiled. If not, all comes from wheels.
    pub fn builds_source(&self) -> bool {
        self.python.as_ref().is_none_or(|python| python.recipe.build.is_some())
    }

    pub fn assets(&self) -> impl Iterator<Item = Asset> {
        let deb = self.deb.as_ref().map(|package| (&package.file, AssetKind::Deb));
        [(&self.archive.name, AssetKind::Archive)].into_iter().chain(deb).map(|(name, kind)| {
            Asset { name: name.clone(), kind, target: self.target.clone(), job: self.id.clone() }
        })
    }
}
