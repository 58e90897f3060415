//! What a build takes besides its source, each locked by a digest.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{License, Options, Variable};
use crate::formats::types::{InnerPath, Name, Os, PackagePattern, Sha256, Template};

pub type InputSpecs = BTreeMap<Name, InputSpec>;

/// Files that are laid into the source tree before it is built.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Input")]
pub struct InputSpec {
    pub from: InputOrigin,
    /// The folder of the source tree that it becomes.
    pub into: InnerPath,
    /// The only system whose builds take it.
    pub os: Option<Os>,
    /// The options that make the build use it.
    #[serde(default)]
    pub cmake: Options,
    /// Its folder of programs for the build and the audit to run.
    pub programs: Option<InnerPath>,
    /// Its folder of shared libraries. Those that the bundle needs are shipped.
    pub libraries: Option<InnerPath>,
    /// The licences of what it brings into the bundle. Each `file` is a path from its own top.
    #[serde(default)]
    pub licenses: Vec<License>,
    /// The same, if it was made from npm packages.
    pub npm_licenses: Option<NpmLicenses>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum InputOrigin {
    Archive {
        /// A URL, or a path from the folder of recipes.
        url: Template,
        /// The archive's digest. Without it, the input is unresolved.
        sha256: Option<Sha256>,
        /// The one folder of the archive to take.
        folder: Option<Template>,
    },
    /// Packages of conda-forge, as NAME-VERSION-BUILD, with their digests.
    Conda(BTreeMap<String, Sha256>),
    /// What `npm run build` makes in a folder of the source, with the packages of its lock file.
    Npm {
        project: InnerPath,
        /// Where in the project the result lands.
        output: InnerPath,
        #[serde(default)]
        env: BTreeMap<Variable, Template>,
    },
}

/// The packages that a project's code imports, and all that those depend on.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NpmLicenses {
    /// The folder of the source that holds package-lock.json.
    pub project: InnerPath,
    /// The project's folder of code that is shipped.
    pub code: InnerPath,
    /// Packages that its build tools add, and that no code imports.
    #[serde(default)]
    pub also: Vec<PackagePattern>,
}
