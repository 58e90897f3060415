//! The keys for ROCm in a recipe, in a pin set and in `policy/rocm.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DebianRoot;
use crate::formats::types::{Date, Glob, Line, Name, Sha256, Size, Template, Version};

/// How a recipe is built with ROCm.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Rocm")]
pub struct RocmSpec {
    /// A glob for the names of the pin set's SDKs to build with. It must match at least one.
    pub sdks: Glob,
    /// If true, each target gets its own archive with the ROCm libraries inside. If false, one thin
    /// archive serves all targets and uses the ROCm that the user has installed.
    pub bundled: bool,
    /// The GPU families to build for, such as `gfx120X`, by their names in `policy/gpus.toml`.
    pub targets: Vec<Name>,
    /// The CMake targets that contain the HIP sources. `compile` builds these, so that CI can
    /// compile each ISA on a separate machine.
    #[serde(default)]
    pub device_targets: Vec<Name>,
    /// Programs in the SDK's `bin/` that the build runs. A missing one stops the job before it
    /// compiles.
    #[serde(default)]
    pub programs: Vec<Name>,
    /// Globs for SDK libraries that are shipped even if `bundled` is false. Each glob must match a
    /// library.
    #[serde(default)]
    pub always_bundled: Vec<Glob>,
}

/// One exact ROCm SDK.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SdkPin {
    /// The ROCm version. The SDK must match every part that is given, so `"7.2"` accepts 7.2.1.
    pub version: Version,
    /// The date of a nightly build of that version, such as `"20261105"`.
    pub nightly: Option<Date>,
    /// What `lock --follow` updates the pin to: `latest` or `nightly`. Default: the pin is not
    /// updated.
    pub follow: Option<SdkIndex>,
    /// The oldest glibc that assets built with this SDK must run on. It overrides a recipe's
    /// `toolchain.glibc`.
    pub glibc: Version,
    /// Where the SDK comes from: `therock`, `debian` or `"installed"`.
    pub from: SdkOrigin,
    /// A Debian root without ROCm in which the smoke tests run, unless the recipe has a
    /// `smoke.root`.
    pub runtime: Option<DebianRoot>,
    /// The disk space that the SDK takes in the cache. For TheRock, the default is in
    /// `policy/rocm.toml`.
    pub disk: Option<Size>,
    /// The Debian suite whose packages supply the licence texts that TheRock's SDK lacks, such as
    /// those of LLVM and of its copies of system libraries.
    pub licenses_from: Option<Name>,
}

/// Which of TheRock's builds a pin follows.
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
        if let Some(date) = self.nightly {
            write!(f, "a{date}")?;
        }
        Ok(())
    }
}

impl SdkPin {
    pub fn full_version(&self) -> SdkVersion {
        SdkVersion { number: self.version.clone(), nightly: self.nightly }
    }
}

/// Where a ROCm SDK comes from.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum SdkOrigin {
    /// AMD's TheRock tarballs, given as `OS-FAMILY = "SHA256"`. `release` refuses a tarball without
    /// a digest, and `lock --resolve` fills them in. Their URLs are in `policy/rocm.toml`.
    Therock(BTreeMap<Name, Sha256>),
    /// Debian's ROCm packages. It needs mmdebstrap, and bubblewrap with user namespaces.
    Debian(DebianRoot),
    /// An SDK on the build machine: at `--rocm-path`, else at `ROCM_PATH`, else in the usual
    /// folders, such as `/opt/rocm`.
    Installed,
}

/// `policy/rocm.toml`, whose comments explain each key.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RocmLocations {
    pub installed: Vec<Glob>,
    pub lines: Vec<RocmLine>,
    #[serde(default)]
    pub third_party: Vec<ThirdParty>,
    #[serde(default)]
    pub stubs: Vec<StubRule>,
}

/// A library of the SDK that a stub replaces if no shipped program can reach it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct StubRule {
    pub name: Name,
    pub library: Glob,
}

/// Code in TheRock's libraries whose licence text the SDK lacks.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ThirdParty {
    pub name: Name,
    pub libraries: Glob,
    /// The Debian package that has the text.
    pub package: Option<Name>,
    /// Instead of `package`, for code under the MIT licence: its copyright line.
    pub mit: Option<Line>,
    /// The URL of its source code, if its licence requires one.
    pub source: Option<Line>,
}

/// The download URLs for a range of ROCm versions.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct RocmLine {
    pub from: Version,
    pub below: Version,
    /// Whether these are the URLs of the nightly builds.
    #[serde(default)]
    pub nightly: bool,
    pub tarball: Template,
    pub wheels: Template,
    pub all_isas: Option<Name>,
    /// The disk space for a family's tarball and its unpacked files.
    pub disk: Option<Size>,
    /// The same for the tarball that has every ISA.
    pub all_isas_disk: Option<Size>,
    /// Whether its wheels have each ISA's kernels in a separate extra.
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
