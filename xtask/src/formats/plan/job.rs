//! One job of a plan, in the parts that the stages take.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::{Package, PlannedArchive, PlannedAsset, PlannedSdk};
use crate::formats::debian_root;
use crate::formats::manifest::AssetKind;
use crate::formats::recipe::{
    Audit, BundleSpec, Compiler, DebianRoot, InputOrigin, Interpreter, NpmLicenses, Python,
    PythonPin, Smoke,
};
use crate::formats::types::{Arch, InnerPath, Isa, Line, Name, Os, Sha256, Size, Version};
use crate::sys::{Cache, Result};

/// One recipe, system and target: the unit of caching and of a CI matrix.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: Name,
    #[serde(flatten)]
    pub target: Target,
    #[serde(flatten)]
    pub resources: Resources,
    #[serde(flatten)]
    pub build: BuildPlan,
    pub bundle: BundleSpec,
    pub archive: PlannedArchive,
    pub deb: Option<Package>,
    #[serde(default)]
    pub audit: Audit,
    pub smoke: Smoke,
}

/// The system and the GPUs that a job's assets are for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Target {
    #[serde(default)]
    pub os: Os,
    #[serde(rename = "target")]
    pub name: Name,
    #[serde(default)]
    pub isas: Vec<Isa>,
    pub boards: Vec<Name>,
}

/// What a job needs of the machine that builds it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Resources {
    pub disk: Size,
    /// The label of the GitHub Actions runner for the whole job.
    pub runner: Option<Name>,
    /// The label of the runner for compiling the device code of one ISA.
    pub device_runner: Option<Name>,
}

/// What is compiled, and with which tools.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BuildPlan {
    pub tools: Vec<Name>,
    pub toolchain: PlannedToolchain,
    pub cmake: BTreeMap<Name, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fatal_messages: BTreeMap<Line, Line>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<PlannedInput>,
    /// Whether host code is compiled with line tables.
    #[serde(default)]
    pub debug_symbols: bool,
    /// The CMake targets that hold its GPU sources.
    #[serde(default)]
    pub device_targets: Vec<Name>,
    pub python: Option<PythonJob>,
}

/// An input with its placeholders filled. Its options and its licence files have joined the job's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedInput {
    pub name: Name,
    pub from: InputOrigin,
    pub into: InnerPath,
    pub programs: Option<InnerPath>,
    pub libraries: Option<InnerPath>,
    pub npm_licenses: Option<NpmLicenses>,
}

/// How a job's archive is tested.
#[derive(Clone, Copy)]
pub struct TestPlan<'a> {
    pub id: &'a Name,
    pub target: &'a Target,
    pub toolchain: &'a PlannedToolchain,
    pub archive: &'a PlannedArchive,
    /// Holds the programs, if they are not at the archive's top.
    pub folder: Option<&'a str>,
    pub audit: &'a Audit,
    pub smoke: &'a Smoke,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedToolchain {
    pub arch: Arch,
    /// `None` for Windows.
    pub glibc: Option<Version>,
    #[serde(default)]
    pub compiler: Compiler,
    pub sysroot: Option<DebianRoot>,
    #[serde(rename = "rocm")]
    pub sdk: Option<PlannedSdk>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PythonJob {
    pub recipe: Python,
    pub pin: PythonPin,
    /// The platform of the wheels, as uv names it.
    pub platform: String,
    /// The lock's path among the recipes.
    pub lock: String,
    /// What the lock must have been resolved from.
    pub inputs: String,
    /// `None` while the lock is absent or stale.
    pub lock_sha256: Option<Sha256>,
}

impl Job {
    /// The system that builds it.
    pub fn host(&self) -> Os {
        self.build.toolchain.compiler.host()
    }

    pub fn sdk(&self) -> Option<&PlannedSdk> {
        self.build.toolchain.sdk.as_ref()
    }

    pub fn tests(&self) -> TestPlan<'_> {
        let Self { id, target, build, bundle, archive, audit, smoke, .. } = self;
        let (toolchain, folder) = (&build.toolchain, bundle.folder.as_deref());
        TestPlan { id, target, toolchain, archive, folder, audit, smoke }
    }

    /// Its bundle, with the programs that are built for the tests alone.
    pub fn bundle_with_tests(&self) -> BundleSpec {
        let mut bundle = self.bundle.clone();
        bundle.programs.extend(self.smoke.test_programs());
        bundle
    }

    /// What it would download that has no digest yet.
    pub fn unresolved(&self) -> Vec<String> {
        let mut unresolved = Vec::new();
        if let Some((url, None)) = self.sdk().and_then(PlannedSdk::tarball) {
            unresolved.push(url.to_string());
        }
        for input in &self.build.inputs {
            if let InputOrigin::Archive { url, sha256: None, .. } = &input.from {
                unresolved.push(url.to_string());
            }
        }
        if let Some(python) = &self.build.python {
            if let Interpreter::Archive { url, sha256: None } = &python.pin.from {
                unresolved.push(url.to_string());
            }
            unresolved.extend(python.lock_sha256.is_none().then(|| python.lock.clone()));
        }
        unresolved
    }

    /// Whether the pinned source is compiled. If not, everything comes from wheels.
    pub fn builds_source(&self) -> bool {
        self.build.python.as_ref().is_none_or(|python| python.recipe.build.is_some())
    }

    pub fn assets(&self) -> impl Iterator<Item = PlannedAsset> {
        let packages =
            self.deb.iter().flat_map(|package| [&package.file].into_iter().chain(&package.runtime));
        let deb = packages.map(|name| (name, AssetKind::Deb));
        [(&self.archive.name, AssetKind::Archive)].into_iter().chain(deb).map(|(name, kind)| {
            let (target, job) = (self.target.name.clone(), self.id.clone());
            PlannedAsset { name: name.clone(), kind, target, job }
        })
    }
}

impl BuildPlan {
    /// The placeholder for the source tree, which only the build can fill.
    pub const SOURCE: &str = "source";

    /// Where the inputs have programs to run, once they are laid into `source`.
    pub fn program_folders(&self, source: &Utf8Path) -> Vec<Utf8PathBuf> {
        self.input_folders(source, |input| input.programs.as_ref())
    }

    /// Where they have libraries to ship.
    pub fn library_folders(&self, source: &Utf8Path) -> Vec<Utf8PathBuf> {
        self.input_folders(source, |input| input.libraries.as_ref())
    }

    fn input_folders(
        &self,
        source: &Utf8Path,
        folder: impl Fn(&PlannedInput) -> Option<&InnerPath>,
    ) -> Vec<Utf8PathBuf> {
        let place = |input: &PlannedInput| Some(source.join(&*input.into).join(&**folder(input)?));
        self.inputs.iter().filter_map(place).collect()
    }
}

impl PlannedToolchain {
    /// Whether the SDK's libraries go into the archive.
    pub fn carries_sdk(&self) -> bool {
        self.sdk.as_ref().is_some_and(|sdk| sdk.bundled)
    }

    /// The libraries that the job is linked against, and that its programs are emulated with.
    pub fn extract_sysroot(&self, cache: &Cache) -> Result<Option<Utf8PathBuf>> {
        self.sysroot.as_ref().map(|root| debian_root::extract(root, self.arch, cache)).transpose()
    }
}

impl Target {
    /// Its ISAs and boards, by the names that `--gpu` takes.
    pub fn gpus(&self) -> impl Iterator<Item = &str> {
        self.isas.iter().map(|isa| &**isa).chain(self.boards.iter().map(|board| &**board))
    }
}
