//! ROCm: what a recipe asks for, which SDKs are pinned, and where TheRock keeps them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DebianRoot;
use crate::formats::types::{Date, Glob, Line, Name, Sha256, Size, Template, Version};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Rocm")]
pub struct RocmSpec {
    /// The SDKs of the pin set to build with.
    pub sdks: Glob,
    /// One archive for each target, with ROCm inside; else one for all, which uses the system's.
    pub bundled: bool,
    pub targets: Vec<Name>,
    /// The CMake targets that hold its HIP sources, for `compile`.
    #[serde(default)]
    pub device_targets: Vec<Name>,
    /// Programs of the SDK's `bin/` that the build runs.
    #[serde(default)]
    pub programs: Vec<Name>,
    /// Libraries of the SDK that ship even if it is not `bundled`. Each pattern must match.
    #[serde(default)]
    pub always_bundled: Vec<Glob>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SdkPin {
    /// The SDK must agree in every part that is written.
    pub version: Version,
    /// The day of a nightly build of that version.
    pub nightly: Option<Date>,
    /// What `lock --follow` moves the pin along.
    pub follow: Option<SdkIndex>,
    /// The oldest glibc that builds with this SDK must run on.
    pub glibc: Version,
    pub from: SdkOrigin,
    /// A system with no ROCm, for smoke tests.
    pub runtime: Option<DebianRoot>,
    /// The room that it takes in the cache. For TheRock, policy/rocm.toml has a default.
    pub disk: Option<Size>,
    /// The Debian suite whose packages give the licence texts that TheRock lacks.
    pub licenses_from: Option<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum SdkIndex {
    /// The newest release.
    Latest,
    /// The newest nightly build.
    Nightly,
}

/// A version as TheRock writes it: `10.1.0`, or for a nightly build `10.3.0a20261105`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SdkVersion {
    pub number: Version,
    pub nightly: Option<Date>,
}

impl FromStr for SdkVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, nightly) = text.split_once('a').unzip();
        Ok(Self {
            number: number.unwrap_or(text).parse()?,
            nightly: nightly.map(str::parse).transpose()?,
        })
    }
}

impl fmt::Display for SdkVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.number)?;
        self.nightly.map_or(Ok(()), |date| write!(f, "a{date}"))
    }
}

impl SdkPin {
    pub fn full_version(&self) -> SdkVersion {
        SdkVersion { number: self.version.clone(), nightly: self.nightly }
    }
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
    #[serde(default)]
    pub third_party: Vec<ThirdParty>,
}

/// Code in TheRock's libraries whose licence text the SDK lacks.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ThirdParty {
    pub name: Name,
    pub libraries: Glob,
    /// The Debian package that has the text.
    pub package: Name,
    /// Where its source code is, if its licence asks for that.
    pub source: Option<Line>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RocmLine {
    pub from: Version,
    pub below: Version,
    /// It holds the nightly builds of those versions.
    #[serde(default)]
    pub nightly: bool,
    pub tarball: Template,
    pub wheels: Template,
    pub all_isas: Option<Name>,
    /// The room for a family's tarball and its files, and for the one with every ISA.
    pub disk: Option<Size>,
    pub all_isas_disk: Option<Size>,
    /// Its wheels keep each ISA's kernels in an extra.
    #[serde(default)]
    pub device_extras: bool,
}

impl RocmLine {
    pub fn holds(&self, version: &SdkVersion) -> bool {
        (&self.from..&self.below).contains(&&version.number)
            && self.nightly == version.nightly.is_some()
    }
}

impl RocmLocations {
    pub fn line(&self, version: &SdkVersion) -> Result<&RocmLine, String> {
        let found = self.lines.iter().find(|line| line.holds(version));
        found.ok_or_else(|| {
            format!("policy/rocm.toml does not say where TheRock keeps ROCm {version}")
        })
    }
}
