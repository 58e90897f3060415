//! The keys for a Python bundle and its pins, and the format of a wheel lock.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::formats::types::{
    Glob, InnerPath, Line, Name, Sha256, Template, Values, Version, checked_text,
};
use crate::sys::pypi;

/// A bundle of Python packages with its own interpreter. Paths and globs are relative to
/// site-packages or, with a leading `/`, to the top of the bundle.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Python {
    /// The packages to install, as pip requirements. `{device-extras}` expands to an extra for each
    /// ISA.
    #[serde(default)]
    pub requirements: Vec<Template>,
    /// Requirements files in the pinned source that list further packages.
    #[serde(default)]
    pub requirement_files: Vec<InnerPath>,
    /// Packages that are never installed, even if another package requires them.
    #[serde(default)]
    pub without: Vec<Name>,
    /// Packages that have no wheel. Each is built from its locked sdist, with a locked setuptools
    /// and no network. All other packages must be wheels.
    #[serde(default)]
    pub sdists: Vec<Name>,
    /// Packages that are installed last, in this order, and may overwrite the files of others. Any
    /// other clash between two wheels is an error.
    #[serde(default)]
    pub overriding: Vec<Name>,
    /// The URLs of package indexes to try before the one that pip is configured to use. `{wheels}`
    /// is AMD's index for the GPU family.
    #[serde(default)]
    pub indexes: Vec<Template>,
    /// Builds the pinned source into a wheel and installs it. Default: everything comes from
    /// published wheels.
    pub build: Option<WheelBuild>,
    /// Globs for files to leave out of the bundle. RECORD files are updated to match. Folders whose
    /// names start with a dot are kept unless a glob names them. Removing a library that a kept
    /// file links is an error.
    #[serde(default)]
    pub trim: Vec<Glob>,
    /// Fixes to apply to the installed packages, in order. A step that no longer applies is an
    /// error.
    #[serde(default)]
    pub steps: Vec<PythonStep>,
    /// The scripts in `bin/` that start the bundle's programs.
    pub launcher: Launcher,
}

/// Builds the pinned source against the exact packages in the bundle.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WheelBuild {
    /// The build tools, as pip requirements. They are not shipped.
    pub requirements: Vec<Template>,
    /// Environment variables for the build. `{source}` is the source tree.
    #[serde(default)]
    pub env: BTreeMap<Variable, Template>,
}

/// One fix to the installed packages.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Step")]
pub enum PythonStep {
    /// Adds a `libx.so` link for each `libx.so.N` that matches this glob.
    LinkUnversioned(Glob),
    /// Replaces text in a file.
    Replace {
        /// The file to edit.
        file: InnerPath,
        /// The text to find. It must occur exactly once.
        old: String,
        /// The replacement text.
        new: String,
    },
    /// Adds the ROCm SDK's licence texts to each `.dist-info` folder that matches this glob.
    AddSdkLicenses(Glob),
    /// Compiles a C file into an extension module.
    Compile {
        /// The C file.
        source: InnerPath,
        /// The extension module to write.
        output: InnerPath,
        /// Folders of headers. Python's own headers are added automatically.
        include: Vec<InnerPath>,
    },
}

/// The scripts in `bin/` that start the bundle's programs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Launcher {
    /// The programs to create in `bin/`, each with the Python module that it runs.
    pub modules: BTreeMap<Name, Line>,
    /// Default command-line options and their values, by program. Each is added unless the caller
    /// passes that option.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<Name, BTreeMap<Line, Line>>,
    /// Globs for folders that are put before the caller's LD_LIBRARY_PATH.
    #[serde(default)]
    pub library_path: Vec<Glob>,
    /// Globs for folders that are put after the caller's PYTHONPATH.
    #[serde(default)]
    pub python_path: Vec<Glob>,
    /// Environment variables that are set to a path in the bundle: the first match of each glob.
    #[serde(default)]
    pub paths: BTreeMap<Variable, Glob>,
    /// Environment variables that are set unless the caller has set them.
    #[serde(default)]
    pub env: BTreeMap<Variable, Line>,
}

/// The interpreter and the installer for Python bundles.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PythonPin {
    /// The interpreter's version.
    pub version: Version,
    /// Where the interpreter comes from: `archive` or `conda`.
    pub from: Interpreter,
    /// The release of uv that resolves and installs the wheels.
    pub uv: UvPin,
}

/// Where a Python interpreter comes from.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Interpreter {
    /// An archive with a single top folder, such as a `full` build of python-build-standalone.
    /// Its `install_only` builds work too, but lack the licences of the libraries in them.
    Archive {
        /// The archive's URL.
        url: Line,
        /// The archive's SHA-256 digest. `release` refuses a pin without one, and `lock --resolve`
        /// fills it in.
        sha256: Option<Sha256>,
    },
    /// conda-forge packages, given as `"NAME-VERSION-BUILD" = "SHA256"`. It needs micromamba.
    Conda(BTreeMap<String, Sha256>),
}

/// A release of uv.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct UvPin {
    /// uv's version.
    pub version: Version,
    /// The SHA-256 digest of uv's wheel for x86-64 Linux.
    pub sha256: Sha256,
}

checked_text!(Variable, "the name of a variable: use letters, digits and `_`", |text| {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
});

impl Python {
    /// The program of `bin/` that starts the interpreter with the launcher's variables.
    pub const INTERPRETER: &str = "bundle-python";

    pub fn is_sdist(&self, package: &str) -> bool {
        self.sdists.iter().any(|name| pypi::normalise(name) == pypi::normalise(package))
    }

    pub fn filled(&self, values: &Values) -> Result<Self, String> {
        let mut python = self.clone();
        let values = values.clone().deferring(["source"]);
        let for_build = python
            .build
            .iter_mut()
            .flat_map(|build| build.requirements.iter_mut().chain(build.env.values_mut()));
        for template in python.requirements.iter_mut().chain(&mut python.indexes).chain(for_build) {
            *template = template.fill(&values)?;
        }
        Ok(python)
    }
}

impl PythonPin {
    /// The interpreter's name, such as `python3.12`.
    pub fn versioned_name(&self) -> String {
        format!("python{}", self.version.major_minor())
    }
}

const SCHEMA_LINE: &str = "# schema 1, written by `crossdock lock --resolve`";
const INPUTS: &str = "# inputs ";
const BUILD_ONLY: &str = "# only to build:";

/// A wheel lock: every wheel of a job, with its digests. pip and uv can read it as a requirements
/// file.
#[derive(Debug)]
pub struct WheelLock {
    /// A hash of everything that it was resolved from, which reveals a stale lock.
    pub inputs: String,
    /// Lines such as `torch==2.11.0 --hash=sha256:…`.
    pub bundled: Vec<String>,
    pub build_only: Vec<String>,
}

impl WheelLock {
    pub fn line(name: &str, version: &str, digests: impl IntoIterator<Item = Sha256>) -> String {
        digests.into_iter().fold(format!("{name}=={version}"), |line, digest| {
            format!("{line} --hash=sha256:{digest}")
        })
    }

    /// The name, the version and the first digest of a line.
    pub fn split(line: &str) -> Option<(&str, &str, Sha256)> {
        let mut words = line.split_whitespace();
        let (name, version) = words.next()?.split_once("==")?;
        Some((name, version, words.next()?.strip_prefix("--hash=")?.parse().ok()?))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let mut lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
        let header = lines.next().filter(|(line, _)| *line == SCHEMA_LINE);
        let inputs = header.and_then(|_| lines.next()?.0.strip_prefix(INPUTS));
        let inputs = inputs.ok_or("1: expected the header of a wheel lock of schema 1")?.to_owned();
        let mut lock = Self { inputs, bundled: Vec::new(), build_only: Vec::new() };
        let mut section = &mut lock.bundled;
        for (line, number) in lines {
            if line == BUILD_ONLY {
                section = &mut lock.build_only;
            } else if is_pinned(line) {
                section.push(line.to_owned());
            } else if !line.starts_with('#') {
                return Err(format!("{number}: expected `name==version --hash=sha256:…`"));
            }
        }
        Ok(lock)
    }
}

fn is_pinned(line: &str) -> bool {
    let is_digest = |word: &str| {
        word.strip_prefix("--hash=").is_some_and(|digest| digest.parse::<Sha256>().is_ok())
    };
    line.split_once(' ').is_some_and(|(package, digests)| {
        package.contains("==")
            && !package.starts_with('-')
            && digests.split_whitespace().all(is_digest)
    })
}

impl fmt::Display for WheelLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{SCHEMA_LINE}\n{INPUTS}{}", self.inputs)?;
        for line in &self.bundled {
            writeln!(f, "{line}")?;
        }
        if !self.build_only.is_empty() {
            writeln!(f, "{BUILD_ONLY}")?;
        }
        for line in &self.build_only {
            writeln!(f, "{line}")?;
        }
        Ok(())
    }
}
