//! The plan, and the request that it is made from. Manifests embed the plan and `smoke` reads it
//! back, so every new field needs a default.

mod job;
mod last_good;
mod matrix;
mod package;
mod published;

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

pub use self::job::*;
pub use self::last_good::LastGood;
pub use self::matrix::ContainerImage;
pub use self::package::*;
use super::manifest::{AssetKind, Manifest, Patch};
use super::recipe::{Lemonade, Options, Origin, Project};
use super::types::{
    Commit, Date, Destination, GpuKind, Line, Name, Os, ReleaseVersion, Revision, Sha256, Size,
    UpstreamTag, Version,
};
use crate::sys::{Result, cannot_run, pattern, ui};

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
    /// Whether a local checkout or an installed SDK replaces a pinned one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
    pub destination: Destination,
    pub lemonade: Option<Lemonade>,
    /// The other tags of a recipe that has one for each target.
    #[serde(default)]
    pub siblings: Vec<Name>,
    pub partial: bool,
    /// For a partial release, the assets that it lacks.
    #[serde(default)]
    pub missing: Vec<PlannedAsset>,
    /// Pins that have no digest yet. `release` refuses to build with any.
    pub unresolved: Vec<String>,
    pub known_defects: Vec<String>,
    pub project: Project,
    pub source: PlannedSource,
    pub assets: Vec<PlannedAsset>,
    pub jobs: Vec<Job>,
    /// The `Job::digest` of every job of the complete release. It shows whether jobs that were
    /// built separately may be merged.
    #[serde(default)]
    pub job_digests: BTreeMap<Name, String>,
    /// The release before this one, if the command was told of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_good: Option<LastGood>,
    /// Probable mistakes in the recipe or the pin, for the command to print.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// How to fetch the source. `manifest::Source` describes it to users, and is stored as other JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedSource {
    pub pin: Name,
    pub tag: UpstreamTag,
    pub commit: Commit,
    /// The build number of a version's tag, in a project that has both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<u32>,
    /// With a date, `tag` is the last release before the commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<Date>,
    pub revision: Revision,
    pub from: Origin,
    pub patches: Vec<Patch>,
    /// The pin's own CMake options.
    #[serde(default)]
    pub cmake: Options,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedAsset {
    pub name: Name,
    pub kind: AssetKind,
    pub target: Name,
    pub job: Name,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedArchive {
    pub name: Name,
    pub top: Option<Name>,
    pub split: Option<Size>,
    /// The archive of its debug symbols.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbols: Option<Name>,
    /// The archive of its test programs and samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<Name>,
}

impl PlannedSource {
    /// The upstream version for display, without the revision.
    pub fn version(&self) -> String {
        self.tag.release_version(self.date, Revision::default())
    }
}

impl Plan {
    pub fn jobs(&self) -> impl Iterator<Item = (&Release, &Job)> {
        self.releases.iter().flat_map(|release| release.jobs.iter().map(move |job| (release, job)))
    }
}

impl Release {
    pub fn folder_in(&self, out: &Utf8Path) -> Utf8PathBuf {
        out.join(self.recipe.as_str()).join(self.tag.as_str())
    }

    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        self.jobs.iter().filter_map(|job| job.deb.as_ref())
    }

    /// A package's maintainer whose address is only an example, so that mail to it would be lost.
    pub fn placeholder_maintainer(&self) -> Option<&Line> {
        // RFC 2606 reserves these names for examples.
        pattern!(RESERVED = r"(?i)[@.](example(\.(com|net|org))?|invalid)>?\s*$");
        self.packages().map(|package| &package.maintainer).find(|name| RESERVED.is_match(name))
    }

    pub fn warn_about_placeholders(&self) {
        if let Some(maintainer) = self.placeholder_maintainer() {
            ui::warn_once(format!(
                "the maintainer {maintainer} is a placeholder; set `deb.maintainer` before you publish"
            ));
        }
    }

    /// The release's version without the SDK, because a partial release may omit the newest SDK.
    pub fn source_version(&self) -> ReleaseVersion {
        let PlannedSource { tag, build, date, revision, .. } = self.source.clone();
        ReleaseVersion { upstream: tag.at_build(build), date, revision, sdk: None }
    }

    /// The plan that a manifest embeds.
    pub fn of(manifest: &Manifest) -> Result<Self> {
        Self::from_stored(&manifest.plan)
    }

    /// Reads the plan that a manifest or the qualification of a failed release holds.
    pub fn from_stored(plan: &serde_json::Value) -> Result<Self> {
        let mut release = Self::deserialize(plan).map_err(|error| {
            cannot_run!("the release's plan: {error}").help("upgrade crossdock")
        })?;
        for job in release.jobs.iter_mut().filter(|job| job.target.gpu_kind == GpuKind::None) {
            job.target.decide_gpu_kind(&job.audit);
        }
        Ok(release)
    }
}

/// The user's selection of what to plan.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// An empty list means all recipes.
    pub recipes: Vec<String>,
    pub pins: String,
    pub gpus: Vec<String>,
    /// `None` selects every system that a recipe supports.
    pub os: Option<Os>,
    /// Omits the jobs that this machine cannot build, unless they were requested explicitly.
    pub is_for_this_machine: bool,
    pub rocm: Option<Version>,
    /// Whether `--rocm-path` replaces the pinned SDK.
    pub uses_installed_rocm: bool,
    /// A tag to use in names instead of the pin's.
    pub tag: Option<Name>,
    /// Overrides the recipes' destinations.
    pub destination: Option<Destination>,
    /// Selects only the job with this ID.
    pub only: Option<String>,
    /// A local checkout to build in place of the pinned source.
    pub checkout: Option<Checkout>,
}

#[derive(Debug, Clone)]
pub struct Checkout {
    pub path: Utf8PathBuf,
    /// The digest of all its files.
    pub digest: Sha256,
    pub commit: Option<Commit>,
    /// The tags that its commit descends from.
    pub tags: Vec<UpstreamTag>,
}

/// The result of `resolve`: the asset that serves a GPU.
#[derive(Debug, Serialize)]
pub struct Resolved {
    pub target: Name,
    pub tag: String,
    pub asset: Name,
    pub rocm: Option<Version>,
    /// Whether the asset may be published in parts.
    pub split: bool,
}
