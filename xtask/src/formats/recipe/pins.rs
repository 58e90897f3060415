//! The keys of a pin set. Their doc comments become the descriptions in the JSON Schema and in the
//! reference.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use derive_more::Display;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangelogEntry, InputSpecs, KeyLocations, Location, Options, PythonPin, SdkPin};
use crate::formats::types::{
    Branch, Commit, Date, InnerPath, Line, Name, Revision, Sha256, UpstreamTag,
};

/// A pin set fixes the exact versions of the sources, SDKs and tools that recipes are built from.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PinSet {
    #[serde(skip, default = "unnamed")]
    pub name: Name,
    #[serde(skip)]
    pub locations: KeyLocations,
    /// A pin set to inherit from. Tables are merged, and any other value is replaced, including a
    /// list. `from` and `unavailable` are replaced as a whole, and `extra-patches`, `skip-patches`
    /// and `changelog` are appended to. A set that names itself extends the built-in one.
    pub extends: Option<Name>,
    /// This set's name, then the names of the sets that it extends, nearest first.
    #[serde(skip)]
    pub lineage: Vec<Name>,
    /// The files of those sets.
    #[serde(skip)]
    pub files: Vec<Location>,
    /// The release channel, which the manifest records. Stores and apt repositories keep channels
    /// apart. Use a new channel if your assets differ from another set's but have the same names.
    pub channel: Name,
    /// The pinned sources, by the name that a recipe's `pin` refers to.
    pub sources: BTreeMap<Name, Pin>,
    /// The pinned ROCm SDKs, by the name that a recipe's `rocm.sdks` matches.
    #[serde(default)]
    pub sdks: BTreeMap<Name, SdkPin>,
    /// The interpreter and the installer for Python bundles.
    pub python: Option<PythonPin>,
    /// The recipes that cannot be built with this pin set, each with the reason.
    #[serde(default)]
    pub unavailable: BTreeMap<Name, Line>,
}

impl PinSet {
    /// Remembers the patches that a set which this one extends applies to the same commits.
    pub(super) fn note_patches_of(&mut self, base: Self) {
        for (name, theirs) in base.sources {
            if let Some(own) = self.sources.get_mut(&name)
                && own.commit == theirs.commit
            {
                own.replaced_patches.extend(theirs.patches.unwrap_or_default());
            }
        }
    }
}

fn unnamed() -> Name {
    "unnamed".parse().expect("a valid name")
}

/// One exact version of an upstream project.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pin {
    /// The upstream tag, such as `b7992` or `v1.8.4`. If `date` is set, it is the last release
    /// before `commit`.
    pub tag: UpstreamTag,
    /// The full hash of the commit.
    pub commit: Commit,
    /// The build number of a `vX.Y.Z` tag, in a project that also has `b` tags. `lock --update`
    /// sets it.
    pub build: Option<u32>,
    /// The commit's date in UTC, such as `"20261105"`. Set it only for an untagged commit, as in a
    /// nightly build. It becomes part of the release's version.
    pub date: Option<Date>,
    /// The branch whose newest commit `lock --follow` pins.
    pub branch: Option<Branch>,
    /// Raise it to publish a different build of the same source. From 2 on, the release's version
    /// gets a suffix such as `-r2`. Default: 1.
    #[serde(default)]
    pub revision: Revision,
    /// Where the source comes from: `git`, `archive` or `pypi`.
    pub from: Origin,
    /// Files in `pins/versions/`, by name without `.toml`. The pin is laid over the range of each
    /// that covers its version, and `plan` refuses a version that none covers.
    #[serde(default)]
    pub versions: Vec<Name>,
    /// The version whose ranges apply, if that is not the pin's own. `lock --update` sets it when
    /// the source is laid out as that of another range.
    pub like: Option<UpstreamTag>,
    /// The names of files in `patches/`, which are applied in this order. One that the source
    /// already has is skipped with a warning. Default: those that `versions` give.
    pub patches: Option<Vec<Name>>,
    /// Patches to apply after those. Use this key to add a patch and keep the inherited ones.
    #[serde(default)]
    pub extra_patches: Vec<Name>,
    /// Inherited patches to leave out.
    #[serde(default)]
    pub skip_patches: Vec<Name>,
    /// The patches that this source would inherit if it did not list `patches`.
    #[serde(skip)]
    pub replaced_patches: Vec<Name>,
    /// Earlier releases, and the reason for each revision, for the changelog of Debian packages.
    /// `lock --update` adds to it.
    #[serde(default)]
    pub changelog: Vec<ChangelogEntry>,
    /// Known problems of this version. They are published with the release.
    #[serde(default)]
    pub known_defects: Vec<KnownDefect>,
    /// CMake options for this version of the source. They override the recipe's.
    #[serde(default)]
    pub cmake: Options,
    /// Extra inputs that every recipe needs with this version of the source, such as its web UI.
    #[serde(default)]
    pub inputs: InputSpecs,
    /// Programs in a recipe's `bundle.programs` that this version does not have. Default: those
    /// that `versions` give.
    pub lacks: Option<Vec<Name>>,
    /// The CMake target of each program whose target has a different name in this version.
    #[serde(default)]
    pub targets: BTreeMap<Name, Name>,
}

/// Where a source comes from.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, Display)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Origin {
    /// The URL of a git repository. The pin's tag must point to its commit there, unless the pin
    /// has a `date`.
    Git(Line),
    /// A source archive.
    #[display("{url}")]
    Archive {
        /// The archive's URL, or a path relative to the recipes folder.
        url: Line,
        /// The archive's SHA-256 digest. `release` refuses a pin without one, and `lock --resolve`
        /// fills it in.
        sha256: Option<Sha256>,
        /// The source tree's path below the archive's top folder. Default: the top folder.
        folder: Option<InnerPath>,
    },
    /// A source distribution that contains the upstream tree, from the package index that pip is
    /// configured to use.
    #[display("the sdist of {package} {version} on PyPI")]
    Pypi {
        /// The package's name on the index.
        package: Name,
        /// The package's version.
        version: Name,
        /// The sdist's SHA-256 digest. `release` refuses a pin without one, and `lock --resolve`
        /// fills it in.
        sha256: Option<Sha256>,
        /// The source tree's path below the sdist's top folder. Default: the top folder.
        folder: Option<InnerPath>,
    },
    /// A local checkout, which `--source` substitutes for the pin's origin.
    #[schemars(skip)]
    #[display("the local checkout {path}")]
    Local { path: Utf8PathBuf, digest: Sha256 },
}

/// A known problem of a pinned version.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownDefect {
    /// The recipes that it affects. Default: all that use this source.
    #[serde(default)]
    pub recipes: Vec<Name>,
    /// A description of the problem, for users.
    pub text: String,
}

impl Pin {
    /// The placeholder for `tag` alone, without a revision or a date.
    pub const UPSTREAM_TAG: &str = "upstream-tag";
    /// The placeholder for the `b` tag of the same commit, or for `tag` if there is none.
    pub const BUILD_TAG: &str = "build-tag";

    /// The patches to apply, in order.
    pub fn patches(&self) -> Vec<&Name> {
        let all = self.patches.iter().flatten().chain(&self.extra_patches);
        all.filter(|name| !self.skip_patches.contains(name)).unique().collect()
    }

    /// The inherited patches that `patches` drops, although `skip-patches` does not name them.
    pub fn lost_patches(&self) -> Vec<&Name> {
        let kept = self.patches();
        let is_lost = |name: &&Name| !kept.contains(name) && !self.skip_patches.contains(name);
        self.replaced_patches.iter().filter(is_lost).unique().collect()
    }

    pub fn lacks(&self, program: &Name) -> bool {
        self.lacks.iter().flatten().any(|each| each == program)
    }

    pub fn build_tag(&self) -> UpstreamTag {
        match self.build {
            Some(number) if !self.tag.is_build() => UpstreamTag::of_build(number),
            _ => self.tag.clone(),
        }
    }

    /// The version by which its ranges are chosen.
    pub fn position(&self) -> UpstreamTag {
        self.like.clone().unwrap_or_else(|| self.build_tag())
    }

    /// Whether it is at a commit after its tag, or will be once it follows its branch.
    pub fn is_untagged(&self) -> bool {
        self.date.is_some() || self.branch.is_some()
    }

    /// Whether the source is exactly that of a version's tag, and so no development build.
    pub fn is_stable(&self) -> bool {
        !self.tag.is_build() && self.date.is_none() && !self.from.is_local()
    }
}

impl Origin {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local { .. })
    }

    pub fn is_resolved(&self) -> bool {
        !matches!(self, Self::Archive { sha256: None, .. } | Self::Pypi { sha256: None, .. })
    }
}
