//! A recipe: what to build, and what to call it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InputSpecs, Python, RocmSpec, Smoke, Variable};
use crate::formats::types::{
    Arch, CpuLevel, Destination, Glob, InnerPath, Line, Name, Os, PackagePattern, Size, Template,
    Version, checked_text,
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

// What a recipe ships.

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Bundle")]
pub struct BundleSpec {
    /// The libraries that they link follow from the files themselves.
    pub programs: Vec<Name>,
    /// For a program: its CMake target, if that has another name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub targets: BTreeMap<Name, Name>,
    /// Programs of the project that are left out on purpose. Any other gets a warning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declined: Vec<Glob>,
    /// Libraries that are loaded by name at run time. Each pattern must match.
    #[serde(default)]
    pub plugins: Vec<Glob>,
    /// Sonames that the user's system provides, besides those that every system has.
    #[serde(default)]
    pub host_libraries: Vec<Name>,
    /// Sonames that are shipped from the sysroot if the bundle needs them, with Debian's licences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sysroot_libraries: Vec<Glob>,
    #[serde(default)]
    pub licenses: Vec<License>,
    /// Holds the programs and libraries, if they are not at the top.
    pub folder: Option<Name>,
}

/// The licence of some code in the bundle, and where the source tree has its text.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct License {
    pub component: Name,
    pub spdx: Line,
    pub file: InnerPath,
    /// For a notice inside a source file: text on its first line, and on its last.
    pub between: Option<(Line, Line)>,
    /// The component is in some versions of the source only.
    #[serde(default)]
    pub optional: bool,
}

impl BundleSpec {
    /// The CMake target that makes a program.
    pub fn target<'a>(&'a self, program: &'a Name) -> &'a Name {
        self.targets.get(program).unwrap_or(program)
    }

    pub fn cmake_targets(&self) -> Vec<Name> {
        self.programs.iter().map(|program| self.target(program).clone()).collect()
    }

    /// The file names of its programs.
    pub fn program_files(&self, os: Os) -> impl Iterator<Item = String> {
        self.programs.iter().map(move |program| os.program(program))
    }
}

// What a recipe says of its Debian package.

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Deb {
    /// The package's name. Without it, no package is made.
    pub package: Option<Template>,
    pub maintainer: Line,
    pub section: Name,
    pub summary: Option<Template>,
    /// The paragraphs of the long description.
    #[serde(default)]
    pub description: Vec<Template>,
    /// Dependencies besides those that follow from the ELF files.
    #[serde(default)]
    pub depends: Vec<Relation>,
    #[serde(default)]
    pub conflicts: Vec<Relation>,
    /// Puts other people's libraries and their data into a package of their own.
    #[serde(default)]
    pub runtime_package: bool,
    /// What the manual page of each program says.
    #[serde(default)]
    pub manuals: BTreeMap<Name, Manual>,
    pub service: Option<Service>,
    /// Each of lintian's tags that does not apply, and why.
    #[serde(default)]
    pub lintian_overrides: BTreeMap<Name, Line>,
    /// The suites of Radxa's repositories that should take it.
    #[serde(default)]
    pub radxa_suites: Vec<Name>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Manual {
    pub summary: Line,
    /// The arguments of an example command.
    pub example: Line,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Service {
    pub program: Name,
    /// What holds unless the settings say otherwise.
    #[serde(default)]
    pub environment: BTreeMap<Variable, Line>,
    /// The text of its file in /etc/default.
    pub settings: String,
}

checked_text!(
    PackageName,
    "a Debian package name: use lower-case letters, digits and `.+-`",
    |text| text.len() >= 2
        && text.parse::<Name>().is_ok()
        && !text.contains(|c: char| c == '_' || c.is_ascii_uppercase())
);

checked_text!(
    /// One item of a Depends or Conflicts field.
    Relation,
    "a package relation such as `a`, `a (>= 1.0)` or `a | b`",
    |text| text.split(" | ").all(|alternative| {
        let (package, bound) = alternative.split_once(' ').unwrap_or((alternative, "(= 0)"));
        let bound = bound.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')?.split_once(' '));
        package.parse::<PackageName>().is_ok()
            && bound.is_some_and(|(operator, version)| {
                matches!(operator, "<<" | "<=" | "=" | ">=" | ">>")
                    && version.starts_with(|c: char| c.is_ascii_digit())
                    && version.chars().all(|c| c.is_ascii_alphanumeric() || ".+-~:".contains(c))
            })
    })
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relations_follow_debian_policy() {
        for good in ["libc6", "libstdc++6 (>= 12)", "a1 (<< 1:2~b) | b1"] {
            assert!(good.parse::<Relation>().is_ok(), "{good}");
        }
        for bad in ["", "Libc", "a1, b1", "a1 (> 1)", "a1 (>= )", "a1\nEssential: yes"] {
            assert!(bad.parse::<Relation>().is_err(), "{bad}");
        }
    }
}
