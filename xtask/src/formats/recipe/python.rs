//! A bundle of Python packages with an interpreter of its own, and the pins for that.
//!
//! Paths and patterns start at site-packages, or with a leading `/` at the bundle's top.

use std::collections::BTreeMap;
use std::fmt;

use itertools::chain;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::formats::types::{
    Glob, InnerPath, Line, Name, Sha256, Template, Values, Version, checked_text,
};
use crate::sys::pypi;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Python {
    #[serde(default)]
    pub requirements: Vec<Template>,
    /// Files of the pinned source that list more.
    #[serde(default)]
    pub requirement_files: Vec<InnerPath>,
    /// Packages that are never installed, whatever requires them.
    #[serde(default)]
    pub without: Vec<Name>,
    /// Packages that have no wheel. Each is built from its sdist, with a locked setuptools.
    #[serde(default)]
    pub sdists: Vec<Name>,
    /// Installed last, in this order, so that their files win over those of other wheels.
    #[serde(default)]
    pub overriding: Vec<Name>,
    /// Indexes that are tried before the one that pip is set up to use.
    #[serde(default)]
    pub indexes: Vec<Template>,
    pub build: Option<WheelBuild>,
    #[serde(default)]
    pub trim: Vec<Glob>,
    #[serde(default)]
    pub steps: Vec<PythonStep>,
    pub launcher: Launcher,
}

/// Builds the pinned source against the very packages in the bundle.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WheelBuild {
    /// Tools that stay out of the bundle.
    pub requirements: Vec<Template>,
    /// `{source}` is the source tree.
    #[serde(default)]
    pub env: BTreeMap<Variable, Template>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Step")]
pub enum PythonStep {
    /// Gives each `libx.so.N` that matches a `libx.so`.
    LinkUnversioned(Glob),
    /// `old` must be in the file exactly once.
    Replace { file: InnerPath, old: String, new: String },
    /// Puts the licence texts of the ROCm SDK into each `.dist-info` folder that matches.
    AddSdkLicenses(Glob),
    /// Makes an extension module of a C file.
    Compile { source: InnerPath, output: InnerPath, include: Vec<InnerPath> },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Launcher {
    /// Each program of `bin/`, and the module that it runs.
    pub modules: BTreeMap<Name, Line>,
    /// For a program: options that it gets, each with its value, unless the caller gives them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<Name, BTreeMap<Line, Line>>,
    /// Folders that go before the caller's LD_LIBRARY_PATH.
    #[serde(default)]
    pub library_path: Vec<Glob>,
    /// Folders that go after the caller's PYTHONPATH.
    #[serde(default)]
    pub python_path: Vec<Glob>,
    /// Variables that name a file of the bundle.
    #[serde(default)]
    pub paths: BTreeMap<Variable, Glob>,
    /// Variables that the caller may override.
    #[serde(default)]
    pub env: BTreeMap<Variable, Line>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PythonPin {
    pub version: Version,
    pub from: Interpreter,
    pub uv: UvPin,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Interpreter {
    /// With one top folder, as python-build-standalone's `install_only` has.
    Archive { url: Line, sha256: Option<Sha256> },
    /// The digest of each package of conda-forge, by `<name>-<version>-<build>`.
    Conda(BTreeMap<String, Sha256>),
}

/// uv's own wheel for x86-64 Linux.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct UvPin {
    pub version: Version,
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

// A lock: every wheel of a job, with its digests. pip and uv read it as a requirements file.

const SCHEMA_LINE: &str = "# schema 1, written by `crossdock lock --resolve`";
const INPUTS: &str = "# inputs ";
const BUILD_ONLY: &str = "# only to build:";

#[derive(Debug)]
pub struct WheelLock {
    /// Stands for all that it was resolved from, so that a stale lock shows.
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
        let inputs = inputs.ok_or("1: it does not start as a lock of schema 1 does")?.to_owned();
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
        let divider = (!self.build_only.is_empty()).then(|| BUILD_ONLY.to_owned());
        chain!(&self.bundled, &divider, &self.build_only).try_for_each(|line| writeln!(f, "{line}"))
    }
}
