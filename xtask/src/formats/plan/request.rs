//! What a user asks to be planned, and the answer of `resolve`.

use camino::Utf8PathBuf;
use serde::Serialize;

use crate::formats::types::{Commit, Destination, Name, Os, Sha256, Version};

/// What was asked for.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// An empty list means all recipes.
    pub recipes: Vec<String>,
    pub pins: String,
    pub gpus: Vec<String>,
    /// Every system that a recipe has, if `None`.
    pub os: Option<Os>,
    /// Leaves out the jobs that this machine cannot build, unless they were asked for.
    pub is_for_this_machine: bool,
    pub rocm: Option<Version>,
    /// `--rocm-path` stands in for the pinned SDK.
    pub uses_installed_rocm: bool,
    /// Names things after this tag, and not after the pin's.
    pub tag: Option<Name>,
    /// The store of the named recipes, in place of their own.
    pub destination: Option<Destination>,
    /// One job's ID.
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
}

#[derive(Debug, Serialize)]
pub struct Resolved {
    pub target: Name,
    pub tag: String,
    pub asset: Name,
    pub rocm: Option<Version>,
    /// The asset may be published as parts.
    pub split: bool,
}
