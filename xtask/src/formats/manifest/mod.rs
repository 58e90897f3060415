//! What a release folder says of itself. These files outlive the tool that wrote them, so fields
//! are only ever added, with a default, and unknown ones are ignored.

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
pub use self::qualification::{AssetReport, Check, Evidence, GpuRun, Qualification, Status};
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
/// GitHub takes only files that are smaller.
pub const ASSET_LIMIT: u64 = 2 << 30;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    pub schema: u64,
    pub recipe: Name,
    pub tag: Name,
    pub channel: Name,
    /// Whether some of the recipe's jobs were left out.
    pub partial: bool,
    /// The assets that a partial release lacks.
    #[serde(default)]
    pub missing: Vec<Name>,
    pub source: Source,
    pub assets: Vec<Asset>,
    /// For each ISA and board, the assets that serve it.
    #[serde(default)]
    pub gpus: BTreeMap<String, Vec<Name>>,
    /// The other files of the folder, but for this one, SHA256SUMS and its signatures.
    pub reports: Vec<File>,
    /// For each job, the versions of what built it.
    pub tools: BTreeMap<Name, Tools>,
    /// For each job, what its bundle contains.
    #[serde(default)]
    pub components: BTreeMap<Name, Vec<Component>>,
    /// As `plan --json` shows it. Kept untyped here, so that reading a manifest never depends on
    /// it.
    pub plan: serde_json::Value,
}

pub type Tools = BTreeMap<String, String>;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub project: Name,
    pub tag: UpstreamTag,
    pub commit: Commit,
    pub revision: Revision,
    /// Where the tree came from, in words.
    pub origin: String,
    /// It was built from a local checkout or with an installed SDK, in place of a pinned one.
    #[serde(default)]
    pub local: bool,
    pub patches: Vec<Patch>,
    pub known_defects: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    pub name: Name,
    pub sha256: Sha256,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct File {
    pub name: Name,
    pub size: u64,
    pub sha256: Sha256,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Asset {
    #[serde(flatten)]
    pub file: File,
    pub kind: AssetKind,
    pub target: Name,
    pub job: Name,
    pub unpacked_size: u64,
    /// The one folder at the top of an archive.
    pub top: Option<Name>,
    /// If it is published in parts: those, in order. The whole is then not a file of the release.
    #[serde(default)]
    pub parts: Vec<File>,
    pub partcount: Option<File>,
    /// Its debug symbols, as an archive or a package like itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbols: Option<File>,
    /// Upstream's test programs for it, as an archive that unpacks over it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<File>,
    /// Says where each file of an archive lies, so that an upgrade can fetch only some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<File>,
    /// For a package: the asset that holds the vendor's runtime for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Name>,
    #[serde(default)]
    pub os: Os,
    pub arch: Arch,
    /// Manifests and receipts may lack it, so read it through `gpu_kind()`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_kind: Option<GpuKind>,
    /// The ISAs and boards that it serves.
    pub isas: Vec<Isa>,
    pub boards: Vec<Name>,
    /// The ROCm that it was built with.
    pub rocm: Option<Version>,
    /// It has no ROCm inside, and needs that major and minor version on the system.
    pub needs_rocm: bool,
    /// The oldest glibc that it is held to. `None` for Windows.
    pub glibc: Option<Version>,
}

/// Something that a job's bundle contains.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Component {
    pub name: String,
    pub version: Option<String>,
    /// An SPDX expression.
    pub license: Option<String>,
    pub purl: Option<String>,
    /// It says of itself that it only stands in for the real thing, in tests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stand_in: bool,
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

    /// The files that are published with it, and that an install can do without. The manifest lists
    /// them among its reports too, where a reader that knows only assets and reports finds them.
    pub fn companions(&self) -> impl Iterator<Item = &File> {
        self.symbols.iter().chain(&self.tests).chain(&self.index)
    }

    /// The files that hold its bytes.
    pub fn pieces(&self) -> &[File] {
        if self.parts.is_empty() { std::slice::from_ref(&self.file) } else { &self.parts }
    }

    pub fn gpus(&self) -> impl Iterator<Item = &str> {
        self.isas.iter().map(|isa| &**isa).chain(self.boards.iter().map(|board| &**board))
    }

    pub fn gpu_kind(&self) -> GpuKind {
        match self.gpu_kind {
            Some(kind) => kind,
            None if !self.isas.is_empty() => GpuKind::Rocm,
            None if !self.boards.is_empty() => GpuKind::OpenCl,
            None => GpuKind::None,
        }
    }

    /// The ROCm that must be installed for it to run, in words.
    pub fn required_rocm(&self) -> Option<String> {
        let version = self.rocm.as_ref().filter(|_| self.needs_rocm)?;
        Some(format!("ROCm {}", version.major_minor()))
    }

    /// The file to open it by.
    pub fn entry_point(&self) -> &Name {
        &self.partcount.as_ref().unwrap_or(&self.file).name
    }
}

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

    /// Where a stored asset lacks its kind, only the plan tells a Vulkan build from one for the CPU.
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
        ReleaseVersion {
            upstream: self.source.tag.clone(),
            date: self.plan["source"]["date"].as_str().and_then(|date| date.parse().ok()),
            revision: self.source.revision,
            sdk: self.assets.iter().filter_map(|asset| asset.rocm.clone()).max(),
        }
    }

    /// The least CPU that the audit has held an asset to.
    pub fn cpu_level(&self, asset: &Asset) -> CpuLevel {
        let mut jobs = self.plan["jobs"].as_array().into_iter().flatten();
        let job = jobs.find(|job| job["id"] == *asset.job);
        let promised = job.and_then(|job| job["audit"]["cpu"].as_str()?.parse::<CpuLevel>().ok());
        promised.filter(|level| level.arch == asset.arch).unwrap_or(CpuLevel::base(asset.arch))
    }

    /// What a partial release lacks, in words.
    pub fn missing_summary(&self) -> Option<String> {
        let missing = self.missing.iter().join(", ");
        self.partial
            .then(|| format!("{} {} is partial, and lacks {missing}", self.recipe, self.tag))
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

/// Looks at `schema` first, so that a newer file is not reported as a damaged one.
fn parse_versioned<T: DeserializeOwned>(text: &str) -> Result<T> {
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
