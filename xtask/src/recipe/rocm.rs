//! ROCm: what a recipe asks for, which SDKs are pinned, and where TheRock keeps them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DebianRoot;
use crate::types::{Glob, Name, Sha256, Template, Version};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rocm {
    /// The SDKs of the pin set to build with.
    pub sdks: Glob,
    /// One archive for each target, with ROCm inside; else one for all, which uses the system's.
    pub bundled: bool,
    pub targets: Vec<Name>,
    /// The CMake targets that hold its HIP sources, for `compile`.
    #[serde(default)]
    pub device_targets: Vec<Name>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SdkPin {
    /// The SDK must agree in every part that is written.
    pub version: Version,
    /// The oldest glibc that builds with this SDK must run on.
    pub glibc: Version,
    pub from: SdkOrigin,
    /// A system with no ROCm, for smoke tests.
    pub runtime: Option<DebianRoot>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum SdkOrigin {
    /// The digest of each tarball, by `<os>-<family>`. Without its digest, a tarball is unresolved.
    Therock(BTreeMap<Name, Sha256>),
    Debian(DebianRoot),
    Installed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RocmLocations {
    pub installed: Vec<Glob>,
    pub lines: Vec<RocmLine>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RocmLine {
    pub from: Version,
    pub below: Version,
    pub tarball: Template,
    pub wheels: Template,
    pub all_isas: Option<Name>,
    /// Its wheels keep each ISA's kernels in an extra.
    #[serde(default)]
    pub device_extras: bool,
}

impl RocmLocations {
    pub fn line(&self, version: &Version) -> Result<&RocmLine, String> {
        let found = self.lines.iter().find(|line| (&line.from..&line.below).contains(&version));
        found.ok_or_else(|| {
            format!("policy/rocm.toml does not say where TheRock keeps ROCm {version}")
        })
    }
}
