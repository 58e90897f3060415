//! `manifest.json` and the other records in a release folder. Later versions of Crossdock must read
//! these files, so fields are only ever added, with a default, and unknown fields are ignored.
//!
//! The doc comments of the manifest's fields become the descriptions in its JSON Schema.

mod audit;
mod qualification;
pub mod signatures;

use std::collections::BTreeMap;

use camino::Utf8Path;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::audit::{AuditReport, CheckResult, Finding, Severity, Share, Waived};
pub use self::qualification::{
    AssetReport, Check, Evidence, GpuRun, KernelResources, Qualification, Status,
};
use crate::formats::archive::Written;
use crate::formats::types::{
    Arch, Commit, CpuLevel, GpuKind, Isa, Name, Os, ReleaseVersion, Revision, Sha256, UpstreamTag,
    Version,
};
use crate::sys::{Error, Result, cannot_run, fault, files};

pub const FILE: &str = "manifest.json";
pub const REPORT: &str = "report.html";
pub const NOTES: &str = "release-notes.md";
pub const SCHEMA: u64 = 1;
/// GitHub accepts only release assets below this size.
pub const ASSET_LIMIT: u64 = 2 << 30;

/// What an installed path should hold. Stored receipts fix its JSON, so it is a type of its own.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum InstalledContent {
    File { crc32: u32, executable: bool },
    Symlink { target: String },
}

/// The contents of a release: its files with their digests, and what they were built from.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// The version of this file's format, which is 1.
    pub schema: u64,
    /// The name of the recipe that was built.
    pub recipe: Name,
    /// The release's tag.
    pub tag: Name,
    /// The channel of the pin set that it was built with.
    pub channel: Name,
    /// Whether some of the recipe's jobs were left out, for example with `--gpu`.
    pub partial: bool,
    /// The names of the assets that a partial release lacks.
    #[serde(default)]
    pub missing: Vec<Name>,
    /// The upstream source that was built.
    pub source: Source,
    /// The archives and Debian packages.
    pub assets: Vec<Asset>,
    /// For each ISA and board, the names of the assets that support it.
    #[serde(default)]
    pub gpus: BTreeMap<String, Vec<Name>>,
    /// All other files of the release, except this manifest, `SHA256SUMS` and its signatures.
    pub reports: Vec<File>,
    /// For each job, the versions of the tools and packages that it was built with.
    pub tools: BTreeMap<Name, Tools>,
    /// For each job, the software components in its bundle.
    #[serde(default)]
    pub components: BTreeMap<Name, Vec<Component>>,
    /// The release's plan, as `plan --json` shows it.
    // Untyped, so that a change to the plan can never make a manifest unreadable.
    pub plan: serde_json::Value,
}

pub type Tools = BTreeMap<String, String>;

/// The upstream source of a release.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// The upstream project's name.
    pub project: Name,
    /// The upstream tag. For an untagged commit, it is the last release before that commit.
    pub tag: UpstreamTag,
    /// The full hash of the commit.
    pub commit: Commit,
    /// The pin's revision, which numbers the different builds of one source from 1.
    pub revision: Revision,
    /// A description of where the source came from, such as a git URL.
    pub origin: String,
    /// Whether a local checkout or an installed SDK replaced a pinned one. Such a release cannot be
    /// published.
    #[serde(default)]
    pub local: bool,
    /// The patches that were applied, in order.
    pub patches: Vec<Patch>,
    /// The known problems of this version, from its pin.
    pub known_defects: Vec<String>,
}

/// A patch that was applied to the source.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// The patch's file name.
    pub name: Name,
    /// The SHA-256 digest of the patch file.
    pub sha256: Sha256,
}

/// A file of the release.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct File {
    /// The file's name.
    pub name: Name,
    /// The file's size in bytes.
    pub size: u64,
    /// The file's SHA-256 digest, in lower-case hex.
    pub sha256: Sha256,
}

/// An archive or a Debian package.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Asset {
    #[serde(flatten)]
    pub file: File,
    /// `archive` or `deb`.
    pub kind: AssetKind,
    /// The name of the target that it was built for, such as the GPU family `gfx120X`.
    pub target: Name,
    /// The ID of the job that built it.
    pub job: Name,
    /// The total size of its files after unpacking, in bytes.
    pub unpacked_size: u64,
    /// The archive's single top folder, if it has one.
    pub top: Option<Name>,
    /// The parts of a split archive, in order. The asset's own name, size and digest then describe
    /// the joined archive, which is not published.
    #[serde(default)]
    pub parts: Vec<File>,
    /// The `.partcount` file of a split archive, which holds the number of parts.
    pub partcount: Option<File>,
    /// The archive or package that holds its debug symbols.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbols: Option<File>,
    /// An archive of upstream's test programs, which unpacks over this asset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<File>,
    /// The archive's index. It records where each file is, so that an upgrade can download only the
    /// files that changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<File>,
    /// For a package: the name of the runtime package that holds its third-party libraries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Name>,
    /// The operating system that it runs on: `linux` or `windows`. Default: `linux`.
    #[serde(default)]
    pub os: Os,
    /// The CPU architecture that it runs on: `amd64` or `arm64`.
    pub arch: Arch,
    /// The GPU API that it uses: `none`, `rocm`, `opencl` or `vulkan`. Older manifests lack this
    /// field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    // Read it through `gpu_kind()`, which derives a missing value.
    pub gpu_kind: Option<GpuKind>,
    /// The AMD GPU ISAs that it supports, such as `gfx1201`.
    pub isas: Vec<Isa>,
    /// The boards that it supports.
    pub boards: Vec<Name>,
    /// The ROCm version that it was built with.
    pub rocm: Option<Version>,
    /// Whether the user must install ROCm, in the same major and minor version as `rocm`, because
    /// the asset does not include it.
    pub needs_rocm: bool,
    /// The oldest glibc that it was audited to run on. It is null for Windows.
    pub glibc: Option<Version>,
}

/// A software component in a bundle.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Component {
    /// The component's name.
    pub name: String,
    /// The component's version, if it is known.
    pub version: Option<String>,
    /// The component's licence as an SPDX expression, if it is known.
    pub license: Option<String>,
    /// The component's package URL (purl), if it has one.
    pub purl: Option<String>,
    /// Whether the component is marked as a stand-in for tests. `publish` refuses a release that
    /// has one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stand_in: bool,
    /// For a library of the SDK that was changed: the SHA-256 digest of the SDK's own file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_sha256: Option<Sha256>,
    /// For a library of the SDK that was changed: the SHA-256 digest of the file that is shipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// For a library of the SDK: how it was changed, or why it could not be made smaller.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl File {
    pub fn new(name: &str, Written { size, sha256 }: Written) -> Result<Self> {
        Ok(Self { name: name.parse().map_err(Error::cannot_run)?, size, sha256 })
    }
}

impl Asset {
    /// The files that it is published as.
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.parts.iter().chain([self.partcount.as_ref().unwrap_or(&self.file)])
    }

    /// The optional files that accompany it. The manifest also lists them under `reports`, which
    /// its schema defines as all the other files of a release.
    pub fn companions(&self) -> impl Iterator<Item = &File> {
        self.symbols.iter().chain(&self.tests).chain(&self.index)
    }

    /// The files that hold its bytes: its parts, or else the asset itself.
    pub fn pieces(&self) -> &[File] {
        if self.parts.is_empty() { std::slice::from_ref(&self.file) } else { &self.parts }
    }

    pub fn gpus(&self) -> impl Iterator<Item = &str> {
        self.isas.iter().map(Isa::as_str).chain(self.boards.iter().map(Name::as_str))
    }

    pub fn gpu_kind(&self) -> GpuKind {
        match self.gpu_kind {
            // Only ROCm builds have ISAs.
            _ if !self.isas.is_empty() => GpuKind::Rocm,
            Some(kind) => kind,
            None if !self.boards.is_empty() => GpuKind::OpenCl,
            None => GpuKind::None,
        }
    }

    /// The ROCm version that the user must install, such as `ROCm 7.14`.
    pub fn required_rocm(&self) -> Option<String> {
        if !self.needs_rocm {
            return None;
        }
        let version = self.rocm.as_ref()?;
        Some(format!("ROCm {}", version.major_minor()))
    }

    /// The name of the file to pass to a reader: the .partcount file of a split archive, or else
    /// the asset itself.
    pub fn entry_point(&self) -> &Name {
        &self.partcount.as_ref().unwrap_or(&self.file).name
    }
}

/// The format of an asset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AssetKind {
    Archive,
    Deb,
}

impl Manifest {
    pub fn read(folder: &Utf8Path) -> Result<Self> {
        if !folder.is_dir() {
            return Err(cannot_run!("{folder} is not a folder")
                .help("name a release folder, such as dist/<recipe>/<tag>"));
        }
        if !folder.join(FILE).exists() {
            return Err(fault!("{folder} has no {FILE}").help(
                "name a release folder, such as dist/<recipe>/<tag>; one that failed a check has no manifest, and its qualification.json says why",
            ));
        }
        read_versioned(&folder.join(FILE)).map(Self::with_gpu_kinds)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        parse_versioned(&files::text(bytes).map_err(Error::fault)?).map(Self::with_gpu_kinds)
    }

    /// Marks the Vulkan assets of a stored manifest that lacks `gpu_kind`. Only the plan
    /// distinguishes them from CPU builds.
    fn with_gpu_kinds(mut self) -> Self {
        for job in self.plan["jobs"].as_array().into_iter().flatten() {
            if job["audit"]["apis"].get(GpuKind::VULKAN_API).is_some() {
                for asset in self.assets.iter_mut().filter(|asset| job["id"] == *asset.job) {
                    asset.gpu_kind.get_or_insert(GpuKind::Vulkan);
                }
            }
        }
        self
    }

    pub fn version(&self) -> ReleaseVersion {
        let build = self.plan["source"]["build"].as_u64().and_then(|build| build.try_into().ok());
        ReleaseVersion {
            upstream: self.source.tag.at_build(build),
            date: self.plan["source"]["date"].as_str().and_then(|date| date.parse().ok()),
            revision: self.source.revision,
            sdk: self.assets.iter().filter_map(|asset| asset.rocm.clone()).max(),
        }
    }

    /// The minimum CPU that an asset was audited for.
    pub fn cpu_level(&self, asset: &Asset) -> CpuLevel {
        let mut jobs = self.plan["jobs"].as_array().into_iter().flatten();
        let job = jobs.find(|job| job["id"] == *asset.job);
        let promised = job.and_then(|job| job["audit"]["cpu"].as_str()?.parse::<CpuLevel>().ok());
        promised.filter(|level| level.arch == asset.arch).unwrap_or(CpuLevel::base(asset.arch))
    }

    /// A sentence that names the missing assets, if the release is partial.
    pub fn missing_summary(&self) -> Option<String> {
        if !self.partial {
            return None;
        }
        let missing = self.missing.iter().join(", ");
        Some(format!("{} {} is partial, and lacks {missing}", self.recipe, self.tag))
    }

    pub fn archives(&self) -> impl Iterator<Item = &Asset> {
        self.assets.iter().filter(|asset| asset.kind == AssetKind::Archive)
    }

    /// Every file that the manifest lists.
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.assets.iter().flat_map(Asset::files).chain(&self.reports)
    }
}

pub fn read_versioned<T: DeserializeOwned>(path: &Utf8Path) -> Result<T> {
    parse_versioned(&files::read_text(path)?).map_err(|error| error.within(path))
}

/// Checks `schema` first, so that a file in a newer format is not reported as damaged.
pub fn parse_versioned<T: DeserializeOwned>(text: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: u64,
    }
    match serde_json::from_str::<Versioned>(text).map_err(Error::fault)?.schema {
        SCHEMA => serde_json::from_str(text).map_err(Error::fault),
        other => {
            Err(cannot_run!("it has schema {other}, and this crossdock reads schema {SCHEMA}")
                .help("upgrade crossdock"))
        }
    }
}
