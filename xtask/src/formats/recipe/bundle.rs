//! What a recipe ships.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::formats::types::{Glob, InnerPath, Line, Name, Os};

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
