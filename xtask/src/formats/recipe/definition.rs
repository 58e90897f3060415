//! A recipe: what to build, and what to call it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BundleSpec, Deb, InputSpecs, Python, RocmSpec, Smoke};
use crate::formats::types::{
    Arch, CpuLevel, Destination, Glob, Line, Name, Os, PackagePattern, Size, Template, Version,
};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Recipe {
    /// The source, in whichever pin set is chosen.
    pub pin: Name,
    pub tag: Template,
    pub destination: Destination,
    /// When it is built for Windows too.
    #[serde(default)]
    pub for_windows: When,
    /// The free space that one job needs.
    pub disk: Size,
    /// The free space that a job needs besides, for each ISA that it serves.
    pub disk_per_isa: Option<Size>,
    /// How long one core takes to build it for one ISA. With `disk`, this decides a job's runner.
    #[serde(default)]
    pub cpu_minutes: u32,
    /// Programs that the build runs, besides CMake, Ninja and the compilers.
    #[serde(default)]
    pub tools: Vec<Name>,
    /// The boards that the build serves, by the names that `--gpu` takes.
    #[serde(default)]
    pub boards: Vec<Name>,
    pub project: Project,
    pub toolchain: ToolchainSpec,
    pub rocm: Option<RocmSpec>,
    /// Makes it a bundle of Python packages, and no CMake project.
    pub python: Option<Python>,
    #[serde(default)]
    pub cmake: Options,
    /// Text with which CMake says that it leaves something out, and what to do about each.
    #[serde(default)]
    pub fatal_messages: BTreeMap<Line, Line>,
    #[serde(default)]
    pub inputs: InputSpecs,
    /// Compiles with line tables, and publishes them beside the archive and the package.
    #[serde(default)]
    pub debug_symbols: bool,
    pub bundle: BundleSpec,
    pub archive: ArchiveSpec,
    pub deb: Option<Deb>,
    pub lemonade: Option<Lemonade>,
    #[serde(default)]
    pub audit: Audit,
    pub smoke: Smoke,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Audit {
    /// The newest version of OpenCL whose functions may be called.
    pub opencl: Option<Version>,
    /// The API that it reaches any maker's GPU by, with the newest version that it may use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub apis: BTreeMap<Name, Version>,
    /// The least CPU that the assets must run on [default: that of its boards, or x86-64-v3].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<CpuLevel>,
    #[serde(default)]
    pub waivers: Vec<Waiver>,
}

/// What Lemonade calls these releases.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Lemonade {
    pub recipe: Name,
    pub backend: Name,
    /// The `owner/name` that it has compiled in, and files checksums under.
    pub repository: Line,
}

/// Accepts what one check finds in some files, about these libraries, symbols or ISAs only.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Waiver {
    pub check: Name,
    pub path: Glob,
    pub subjects: Vec<Line>,
    pub reason: Line,
    /// The targets whose jobs it applies to; all, if empty.
    #[serde(default)]
    pub targets: Vec<Name>,
    /// The pin sets that it applies to, with those that extend them; all, if empty.
    #[serde(default)]
    pub pins: Vec<Name>,
    /// Only some versions of the file need it, so it is no error if it matches nothing.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Project {
    pub name: Name,
    pub homepage: Line,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Toolchain")]
pub struct ToolchainSpec {
    pub arch: Arch,
    /// The oldest glibc that the result must run on. An SDK's pin states its own.
    pub glibc: Option<Version>,
    pub sysroot: Option<DebianRoot>,
    #[serde(default)]
    pub compiler: Compiler,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Compiler {
    /// GCC, or for Windows mingw-w64, on a Linux machine.
    #[default]
    Gnu,
    /// The clang of the ROCm SDK, on a Windows machine with Visual Studio.
    Sdk,
}

impl Compiler {
    pub fn host(self) -> Os {
        match self {
            Self::Gnu => Os::Linux,
            Self::Sdk => Os::Windows,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    #[default]
    Never,
    /// Only with `--os windows`. A release is whole without it.
    OnRequest,
    Always,
}

/// Some Debian packages and all that they depend on.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DebianRoot {
    pub suite: Name,
    pub packages: Vec<Name>,
    /// Accepts an index that is past its Valid-Until date.
    #[serde(default)]
    pub allow_expired: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_suite: Option<ExtraSuite>,
}

/// A second suite, such as `experimental`, from which only some packages are taken.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ExtraSuite {
    pub name: Name,
    /// Packages that match are taken from it, wherever it has them.
    pub packages: Vec<PackagePattern>,
}

pub type Options = BTreeMap<Name, OptionValue>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a CMake option is true, false, a whole number or a string")]
pub enum OptionValue {
    Switch(bool),
    Number(i64),
    Text(Template),
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Archive")]
pub struct ArchiveSpec {
    pub name: Template,
    /// The one folder at the top.
    pub top: Option<Template>,
    /// The size of its parts, if its consumer can join them.
    pub split: Option<Size>,
}
