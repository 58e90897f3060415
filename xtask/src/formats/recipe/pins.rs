//! A pin set: the exact sources that recipes are built from.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InputSpecs, Options, Places, PythonPin, SdkPin};
use crate::formats::types::{
    Branch, Commit, Date, InnerPath, Line, Name, Revision, Sha256, UpstreamTag,
};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PinSet {
    #[serde(skip, default = "unnamed")]
    pub name: Name,
    #[serde(skip)]
    pub places: Places,
    /// The pin set that this one is laid over.
    pub extends: Option<Name>,
    /// Its own name, then those of the sets that it extends, nearest first.
    #[serde(skip)]
    pub lineage: Vec<Name>,
    /// Builds of different channels never meet in a store or an apt suite.
    pub channel: Name,
    pub sources: BTreeMap<Name, Pin>,
    #[serde(default)]
    pub sdks: BTreeMap<Name, SdkPin>,
    pub python: Option<PythonPin>,
    /// Recipes that these pins cannot build, and why.
    #[serde(default)]
    pub unavailable: BTreeMap<Name, Line>,
}

fn unnamed() -> Name {
    "unnamed".parse().expect("a valid name")
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pin {
    /// The tag of the commit or, with `date`, the last release before it.
    pub tag: UpstreamTag,
    pub commit: Commit,
    /// The day of a commit that was pinned for itself, and not by its tag.
    pub date: Option<Date>,
    /// What `lock --follow` moves the pin along.
    pub branch: Option<Branch>,
    #[serde(default)]
    pub revision: Revision,
    pub from: Origin,
    /// Files in `patches/`, applied in this order.
    #[serde(default)]
    pub patches: Vec<Name>,
    #[serde(default)]
    pub known_defects: Vec<KnownDefect>,
    /// Options that only this version of the source has.
    #[serde(default)]
    pub cmake: Options,
    /// What every recipe takes with this version of the source.
    #[serde(default)]
    pub inputs: InputSpecs,
    /// Programs of the recipes that this version does not have.
    #[serde(default)]
    pub lacks: Vec<Name>,
    /// For a program of the recipes: its CMake target, if this version has another name for it.
    #[serde(default)]
    pub targets: BTreeMap<Name, Name>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, Display)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Origin {
    Git(Line),
    #[display("{url}")]
    Archive {
        /// A URL, or a path from the folder of recipes.
        url: Line,
        /// The archive's digest. Without it, the pin is unresolved.
        sha256: Option<Sha256>,
        /// Where the tree is, below the archive's top folder.
        folder: Option<InnerPath>,
    },
    #[display("the sdist of {package} {version} on PyPI")]
    Pypi {
        package: Name,
        version: Name,
        sha256: Option<Sha256>,
        folder: Option<InnerPath>,
    },
    /// What `--source` puts in the place of a pin's.
    #[schemars(skip)]
    #[display("the local checkout {path}")]
    Local {
        path: Utf8PathBuf,
        digest: Sha256,
    },
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownDefect {
    /// The recipes that it concerns; all, if empty.
    #[serde(default)]
    pub recipes: Vec<Name>,
    pub text: String,
}

impl Pin {
    /// The placeholder for `tag`, which has no revision or date.
    pub const UPSTREAM_TAG: &str = "upstream-tag";
}

impl Origin {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local { .. })
    }

    pub fn is_resolved(&self) -> bool {
        !matches!(self, Self::Archive { sha256: None, .. } | Self::Pypi { sha256: None, .. })
    }
}
