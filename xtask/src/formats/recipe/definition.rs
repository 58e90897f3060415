//! The keys of a recipe, including its bundle.
//!
//! The doc comments of these types are written for users: they become the descriptions in the JSON
//! Schema and in the reference.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ChangelogEntry, Deb, InputSpecs, Python, RocmSpec, Smoke};
use crate::formats::types::{
    Arch, CpuLevel, Destination, Glob, InnerPath, Line, Name, Os, PackagePattern, Revision, Size,
    Template, Version,
};

/// A recipe says what to build, how to package it and how to test it.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Recipe {
    /// The name of the source to build, among the `sources` of the chosen pin set.
    pub pin: Name,
    /// The release's tag. `shared/defaults.toml` sets it to `{version}`. If it contains `{target}`,
    /// each target is a separate release.
    pub tag: Template,
    /// Raises this recipe's revision above its pin's, for a change that affects no other recipe.
    /// The higher of the two applies.
    #[serde(default)]
    pub revision: Revision,
    /// The reason for each revision, for the changelog of the Debian package. It is added to the
    /// pin's `changelog`.
    #[serde(default)]
    pub changelog: Vec<ChangelogEntry>,
    /// Where releases are published: `github:OWNER/REPO`, `s3://BUCKET/PREFIX` or `dir:PATH`.
    /// `{owner}` is the owner of the repository whose workflow is running. Recipes that share a
    /// GitHub repository need different tags.
    pub destination: Destination,
    /// Whether the recipe is also built for Windows: `never`, `on-request` or `always`. Default:
    /// `never`.
    #[serde(default)]
    pub for_windows: When,
    /// The free disk space that one job needs, not counting its SDK, such as `"4GiB"`.
    pub disk: Size,
    /// The additional disk space that a job needs for each ISA that it builds. Default: 0.
    pub disk_per_isa: Option<Size>,
    /// The CPU time to build for one ISA, in minutes. Together with the disk space, it selects the
    /// job's CI runner. Default: 0.
    #[serde(default)]
    pub cpu_minutes: u32,
    /// Programs that the build runs, besides CMake, Ninja and the compilers. The manifest records
    /// the version and the digest of each.
    #[serde(default)]
    pub tools: Vec<Name>,
    /// The boards that the build is for, by their names in `policy/gpus.toml`, which `--gpu` also
    /// takes.
    #[serde(default)]
    pub boards: Vec<Name>,
    /// The upstream project's name and home page.
    pub project: Project,
    /// The target architecture, the compiler and the libraries to build against.
    pub toolchain: ToolchainSpec,
    /// Builds for AMD GPUs with ROCm.
    pub rocm: Option<RocmSpec>,
    /// Builds a bundle of Python packages with its own interpreter, instead of a CMake project.
    /// Linux only.
    pub python: Option<Python>,
    /// CMake options, by name. A value is a boolean, a whole number or a string, in which
    /// `{source}` is the source tree. An option whose name ends in `_FLAGS` is added to the flags
    /// that a ROCm SDK needs.
    #[serde(default)]
    pub cmake: Options,
    /// Messages that stop the build if CMake prints them, each with a remedy to show. Use it for
    /// features that CMake would disable with only a warning.
    #[serde(default)]
    pub fatal_messages: BTreeMap<Line, Line>,
    /// Extra files that the build needs, by name, such as a shader compiler or a vendor's runtime.
    /// An input that belongs to one version of the source goes in the pin set instead.
    #[serde(default)]
    pub inputs: InputSpecs,
    /// Compiles with line tables, and publishes them next to the archive and the package. Only for
    /// CMake projects on Linux. Default: false.
    #[serde(default)]
    pub debug_symbols: bool,
    /// The programs, libraries and licences to ship.
    pub bundle: BundleSpec,
    /// The name and the layout of the published archive.
    pub archive: ArchiveSpec,
    /// The Debian package, which is made only for Linux.
    pub deb: Option<Deb>,
    /// The names by which Lemonade knows these releases.
    pub lemonade: Option<Lemonade>,
    /// The limits that the audit enforces, and the findings that it accepts.
    #[serde(default)]
    pub audit: Audit,
    /// The tests that run on the unpacked archive.
    pub smoke: Smoke,
}

/// The limits that the audit enforces, and the findings that it accepts.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Audit {
    /// The newest OpenCL version whose functions the build may call. Together with `boards`, it
    /// marks the build as one for the boards' GPU.
    pub opencl: Option<Version>,
    /// The newest version that the build may use of a vendor-neutral GPU API, such as
    /// `vulkan = "1.2"`. The key `vulkan` marks it as a Vulkan build.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub apis: BTreeMap<Name, Version>,
    /// The minimum CPU that the assets must run on: `x86-64`, `x86-64-v2` to `x86-64-v4`, or an Arm
    /// level such as `armv8.2-a+dotprod+fp16`. Default: the level of the recipe's boards, or
    /// `x86-64-v3`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<CpuLevel>,
    /// Findings that are known and accepted. `qualification.json` lists what was waived.
    #[serde(default)]
    pub waivers: Vec<Waiver>,
}

/// The names by which Lemonade knows these releases.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Lemonade {
    /// Lemonade's name for the engine, such as `whispercpp`.
    pub recipe: Name,
    /// Lemonade's name for this build of the engine, such as `rocm`.
    pub backend: Name,
    /// The GitHub repository, as `owner/name`, that is compiled into Lemonade for this backend.
    /// Lemonade looks up checksums under this name.
    pub repository: Line,
}

/// Accepts specific findings of one audit check.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Waiver {
    /// The name of the check. An unknown name is an error.
    pub check: Name,
    /// A glob for the files that the waiver covers, relative to the bundle's top folder.
    pub path: Glob,
    /// The libraries, symbols or ISAs to accept, as `audit --json` shows them under `concerns`. A
    /// subject that matches no finding is an error, unless the waiver is `optional`.
    pub subjects: Vec<Line>,
    /// Why the finding is acceptable. It is published with the release.
    pub reason: Line,
    /// Limits the waiver to the jobs of these targets. Default: all targets.
    #[serde(default)]
    pub targets: Vec<Name>,
    /// Limits the waiver to these pin sets and those that extend them. Default: all pin sets.
    #[serde(default)]
    pub pins: Vec<Name>,
    /// Allows the waiver to match nothing, for a finding that only some versions of a file have.
    /// Default: false.
    #[serde(default)]
    pub optional: bool,
}

/// The upstream project.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Project {
    /// The project's name, such as `llama.cpp`. Debian packages of the same project conflict with
    /// each other, because they install the same commands.
    pub name: Name,
    /// The URL of the project's home page.
    pub homepage: Line,
}

/// The target architecture, the compiler and the libraries to build against.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Toolchain")]
pub struct ToolchainSpec {
    /// The CPU architecture to build for: `amd64` or `arm64`.
    pub arch: Arch,
    /// The oldest glibc that the assets must run on, such as `"2.36"`. It is required for Linux,
    /// except in a ROCm build, which takes the value from its SDK's pin.
    pub glibc: Option<Version>,
    /// The Debian packages to compile and link against. It is ignored for Windows.
    pub sysroot: Option<DebianRoot>,
    /// The compiler: `gnu` is GCC, or mingw-w64 for Windows. `sdk` is ROCm's clang, and is only for
    /// Windows. Default: `gnu`.
    #[serde(default)]
    pub compiler: Compiler,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Compiler {
    /// GCC, or mingw-w64 for Windows. The build runs on Linux.
    #[default]
    Gnu,
    /// The ROCm SDK's clang. The build runs on Windows, with Visual Studio.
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

/// When a recipe is built for Windows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    /// Not built for Windows.
    #[default]
    Never,
    /// Built only with `--os windows`. A release is complete without it.
    OnRequest,
    /// Part of every complete release.
    Always,
}

/// A minimal Debian system: some packages and their dependencies, extracted into a folder.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DebianRoot {
    /// The Debian suite, such as `bookworm`.
    pub suite: Name,
    /// The packages to extract. Their dependencies are added.
    pub packages: Vec<Name>,
    /// Accepts a package index that is past its Valid-Until date. Default: false.
    #[serde(default)]
    pub allow_expired: bool,
    /// A second suite, from which only some packages are taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_suite: Option<ExtraSuite>,
}

/// A second suite, such as `experimental`, from which only some packages are taken.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ExtraSuite {
    /// The suite's name, such as `experimental`.
    pub name: Name,
    /// The packages to take from this suite if it has them. `*` matches any text.
    pub packages: Vec<PackagePattern>,
}

pub type Options = BTreeMap<Name, OptionValue>;

/// The value of a CMake option.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a CMake option is true, false, a whole number or a string")]
pub enum OptionValue {
    Switch(bool),
    Number(i64),
    Text(Template),
}

/// The name and the layout of the published archive.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Archive")]
pub struct ArchiveSpec {
    /// The archive's file name. Its extension selects the format: `.tar.gz`, `.tgz`, `.tar.xz`,
    /// `.txz` or `.zip`.
    pub name: Template,
    /// The name of a single top folder that holds all files. Default: no top folder.
    pub top: Option<Template>,
    /// Publishes a larger archive in parts of this size, such as `"1900MiB"`. Only a tar.gz can be
    /// split. Default: no splitting.
    pub split: Option<Size>,
}

/// The programs, libraries and licences to ship.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Bundle")]
pub struct BundleSpec {
    /// The programs to ship. The libraries that they link are found and added automatically.
    pub programs: Vec<Name>,
    /// The CMake target of each program whose target has a different name. Default: the program's
    /// name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub targets: BTreeMap<Name, Name>,
    /// Globs for programs that are deliberately not shipped. Any other program that the project can
    /// build, and that is not in `programs`, causes a warning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declined: Vec<Glob>,
    /// Globs for libraries that are loaded by name at run time, and so must be shipped although
    /// nothing links them. Each glob must match a file.
    #[serde(default)]
    pub plugins: Vec<Glob>,
    /// The sonames or DLLs that the user's system must provide, besides those that every system
    /// has.
    #[serde(default)]
    pub host_libraries: Vec<Name>,
    /// Globs for sonames to ship from `toolchain.sysroot` if the bundle needs them. Their licences
    /// come from their Debian packages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sysroot_libraries: Vec<Glob>,
    /// The licences of the code in the bundle. A missing licence file stops the job before it
    /// compiles.
    #[serde(default)]
    pub licenses: Vec<License>,
    /// The folder that holds the programs and libraries, such as `bin`. Default: the top of the
    /// bundle.
    pub folder: Option<Name>,
    /// A separate folder for the libraries and plug-ins, such as `lib`. It is not for ROCm or Python
    /// bundles, and is ignored for Windows. Default: beside the programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library_folder: Option<Name>,
    /// Files and folders of the source tree to ship, such as kernels that a program reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<DataFile>,
}

/// A file or folder of the source tree that is shipped.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DataFile {
    /// Its path in the source tree.
    pub from: InnerPath,
    /// Its path below the top of the bundle.
    pub to: InnerPath,
}

/// The licence of one component of the bundle, and where to find its text.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct License {
    /// The name of the component that the licence covers.
    pub component: Name,
    /// The licence as an SPDX expression, such as `MIT`.
    pub spdx: Line,
    /// The file with the licence text, relative to the source tree or, in an input, to the input's
    /// top folder.
    pub file: InnerPath,
    /// For a notice inside a source file: two strings, which identify the notice's first and last
    /// lines. Default: the whole file.
    pub between: Option<(Line, Line)>,
    /// Allows the file to be missing, for a component that only some versions of the source have.
    /// Default: false.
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

    /// The folder of the libraries, which is empty for the top of the bundle.
    pub fn libraries_in(&self) -> &str {
        self.library_folder.as_deref().or(self.folder.as_deref()).unwrap_or_default()
    }

    /// Where a program looks for its libraries.
    pub fn search_path(&self) -> String {
        match (&self.folder, &self.library_folder) {
            (Some(_), Some(libraries)) => format!("$ORIGIN/../{libraries}"),
            (None, Some(libraries)) => format!("$ORIGIN/{libraries}"),
            (_, None) => "$ORIGIN".to_owned(),
        }
    }

    /// The file names of its programs.
    pub fn program_files(&self, os: Os) -> impl Iterator<Item = String> {
        self.programs.iter().map(move |program| os.program(program))
    }
}
