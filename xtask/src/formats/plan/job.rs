//! One job of a plan, divided into the parts that each stage takes, and the ROCm SDK that it uses.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::{Package, PlannedArchive, PlannedAsset};
use crate::formats::debian_root;
use crate::formats::manifest::AssetKind;
use crate::formats::recipe::{
    Audit, BundleSpec, Compiler, DebianRoot, InputOrigin, Interpreter, NpmLicenses, Python,
    PythonPin, Smoke, SmokeCommand,
};
use crate::formats::types::{
    Arch, Glob, GpuKind, InnerPath, Isa, Line, Name, Os, Sha256, Size, Version,
};
use crate::sys::{Cache, Result, exec};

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
    /// A stored plan may lack this field. `Release::from_stored` then derives it.
    #[serde(default)]
    pub gpu_kind: GpuKind,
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

/// An input with its placeholders filled. Its CMake options and licences are merged into the job's.
/// `InputSpec` cannot serve here: it rejects unknown keys, and a stored plan must allow them.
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
    /// The folder that holds the programs, if they are not at the top of the archive.
    pub folder: Option<&'a str>,
    /// The folder that holds the libraries, which is empty for the top of the archive.
    pub library_folder: &'a str,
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
    pub rocm: Option<PlannedSdk>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PythonJob {
    pub recipe: Python,
    pub pin: PythonPin,
    /// The platform of the wheels, as uv names it.
    pub platform: String,
    /// The path of the wheel lock, relative to the recipes folder.
    pub lock: String,
    /// A hash of the requirements. A lock that records a different hash is stale.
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
        self.build.toolchain.rocm.as_ref()
    }

    pub fn tests(&self) -> TestPlan<'_> {
        let Self { id, target, build, bundle, archive, audit, smoke, .. } = self;
        let toolchain = &build.toolchain;
        let folder = bundle.folder.as_deref();
        let library_folder = bundle.libraries_in();
        TestPlan { id, target, toolchain, archive, folder, library_folder, audit, smoke }
    }

    /// The part of the job that an install keeps, so that `diagnose --run` can test it. An install
    /// has no test programs and no samples.
    pub fn for_install(&self) -> Self {
        let mut job = self.clone();
        job.deb = None;
        job.resources = Resources { disk: Size(0), runner: None, device_runner: None };
        job.audit.waivers.clear();
        job.bundle.licenses.clear();
        job.build.cmake.clear();
        job.build.inputs.clear();
        job.build.python = None;
        if let Some(sdk) = &mut job.build.toolchain.rocm {
            sdk.from = SdkSource::Installed;
            sdk.disk = None;
        }
        let needs_no_sample = |command: &SmokeCommand| command.samples().next().is_none();
        let Smoke { on_device, simulated, .. } = job.smoke;
        job.smoke = Smoke {
            on_device: on_device.filter(|test| needs_no_sample(&test.command)),
            simulated: simulated.into_iter().filter(needs_no_sample).collect(),
            ..Smoke::default()
        };
        job
    }

    /// The job's bundle, plus the programs that are built only for tests.
    pub fn bundle_with_tests(&self) -> BundleSpec {
        let mut bundle = self.bundle.clone();
        bundle.programs.extend(self.smoke.test_programs());
        bundle
    }

    /// The job's downloads and wheel locks that have no digest yet.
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
            if python.lock_sha256.is_none() {
                unresolved.push(python.lock.clone());
            }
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
            PlannedAsset {
                name: name.clone(),
                kind,
                target: self.target.name.clone(),
                job: self.id.clone(),
            }
        })
    }
}

impl BuildPlan {
    /// The placeholder for the source tree, which only the build can fill.
    pub const SOURCE: &str = "source";

    /// The inputs' program folders, after the inputs are copied into `source`.
    pub fn program_folders(&self, source: &Utf8Path) -> Vec<Utf8PathBuf> {
        self.input_folders(source, |input| input.programs.as_ref())
    }

    /// The inputs' library folders, after the inputs are copied into `source`.
    pub fn library_folders(&self, source: &Utf8Path) -> Vec<Utf8PathBuf> {
        self.input_folders(source, |input| input.libraries.as_ref())
    }

    fn input_folders(
        &self,
        source: &Utf8Path,
        folder: impl Fn(&PlannedInput) -> Option<&InnerPath>,
    ) -> Vec<Utf8PathBuf> {
        let mut folders = Vec::new();
        for input in &self.inputs {
            if let Some(inner) = folder(input) {
                folders.push(source.join(input.into.as_str()).join(inner.as_str()));
            }
        }
        folders
    }
}

impl PlannedInput {
    /// Whether it is only web pages, which no compiler needs.
    pub fn is_web_content(&self) -> bool {
        let is_from_npm =
            matches!(self.from, InputOrigin::Npm { .. }) || self.npm_licenses.is_some();
        is_from_npm && self.programs.is_none() && self.libraries.is_none()
    }
}

impl PlannedToolchain {
    /// Whether the SDK's libraries go into the archive.
    pub fn bundles_rocm(&self) -> bool {
        self.rocm.as_ref().is_some_and(|sdk| sdk.bundled)
    }

    /// Extracts the sysroot, if the job has one. The job links against it, and qemu runs its
    /// programs with it.
    pub fn extract_sysroot(&self, cache: &Cache) -> Result<Option<Utf8PathBuf>> {
        self.sysroot.as_ref().map(|root| debian_root::extract(root, self.arch, cache)).transpose()
    }
}

impl Target {
    /// Sets `gpu_kind` from the recipe's keys. A build for a board that names no OpenCL version
    /// uses only the board's CPU.
    pub fn decide_gpu_kind(&mut self, audit: &Audit) {
        self.gpu_kind = if !self.isas.is_empty() {
            GpuKind::Rocm
        } else if !self.boards.is_empty() && audit.opencl.is_some() {
            GpuKind::OpenCl
        } else if audit.apis.contains_key(GpuKind::VULKAN_API) {
            GpuKind::Vulkan
        } else {
            GpuKind::None
        };
    }

    /// Its ISAs and boards, by the names that `--gpu` takes.
    pub fn gpus(&self) -> impl Iterator<Item = &str> {
        self.isas.iter().map(Isa::as_str).chain(self.boards.iter().map(Name::as_str))
    }
}

/// The ROCm SDK that a job is built with, and where it comes from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedSdk {
    pub pin: Name,
    pub version: Version,
    pub bundled: bool,
    pub from: SdkSource,
    /// The disk space that the SDK takes, if it is downloaded and that is known.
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
    /// `key` is the tarball's key in the pin's `from.therock` table.
    Therock {
        url: Line,
        key: Name,
        sha256: Option<Sha256>,
    },
    Debian(DebianRoot),
    Installed,
}

impl PlannedSdk {
    /// The URL and the digest of the SDK's tarball, if it comes as one.
    pub fn tarball(&self) -> Option<(&Line, Option<Sha256>)> {
        match &self.from {
            SdkSource::Therock { url, sha256, .. } => Some((url, *sha256)),
            _ => None,
        }
    }

    /// The host programs that are needed to fetch and use the SDK.
    pub fn tools(&self) -> &'static [&'static str] {
        match (&self.from, &self.licenses_from) {
            (SdkSource::Debian(_), _) => &[debian_root::TOOL, exec::root::TOOL],
            (_, Some(_)) => &[debian_root::TOOL],
            (_, None) => &[],
        }
    }

    /// The name of its entry in the cache, unless it is an installed SDK.
    pub fn cache_entry(&self) -> Option<String> {
        match &self.from {
            SdkSource::Therock { sha256: Some(digest), .. } => Some(format!("therock-{digest}")),
            // No entry has this name, so the SDK counts as not downloaded.
            SdkSource::Therock { key, .. } => Some(format!("{}-{key}", self.pin)),
            SdkSource::Debian(root) => Some(debian_root::cache_entry(root, Arch::Amd64)),
            SdkSource::Installed => None,
        }
    }
}
