//! Extra inputs: files that a build needs besides its source, each pinned by a digest.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{License, Options, Variable};
use crate::formats::types::{InnerPath, Line, Name, Os, PackagePattern, Regex, Sha256, Template};

pub type InputSpecs = BTreeMap<Name, InputSpec>;

/// Files that are copied into the source tree before CMake runs. If they are missing or have the
/// wrong digest, the release fails before anything is compiled.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Input")]
pub struct InputSpec {
    /// Where the files come from: `archive`, `conda` or `npm`.
    pub from: InputOrigin,
    /// The folder of the source tree that receives the files. It is required, unless the pin's
    /// `versions` give it.
    pub into: Option<InnerPath>,
    /// The value of `{input-version}` in `from`.
    pub version: Option<Line>,
    /// Where the source names the version of this input that it wants. `lock --update` copies that
    /// to `version`.
    pub version_from: Option<VersionFrom>,
    /// Limits the input to builds for `linux` or for `windows`. Default: both.
    pub os: Option<Os>,
    /// The CMake options that make the build use the input. `{source}` is the source tree.
    #[serde(default)]
    pub cmake: Options,
    /// A folder of programs in the input. It is added to the build's PATH, and the audit may use it
    /// too.
    pub programs: Option<InnerPath>,
    /// A folder of shared libraries in the input. Those that the bundle links, or that match
    /// `bundle.plugins`, are shipped.
    pub libraries: Option<InnerPath>,
    /// The licences of the code that the input adds to the bundle. Each `file` is relative to the
    /// input's top folder.
    #[serde(default)]
    pub licenses: Vec<License>,
    /// Collects the licences of the npm packages that the input was built from. It needs npm.
    pub npm_licenses: Option<NpmLicenses>,
}

impl InputSpec {
    /// The placeholder for `version`.
    pub const VERSION: &str = "input-version";

    /// Takes from `base` each setting that this input leaves out.
    pub fn inherit(&mut self, base: &Self) {
        let base = base.clone();
        self.into = self.into.take().or(base.into);
        self.version = self.version.take().or(base.version);
        self.os = self.os.or(base.os);
        self.programs = self.programs.take().or(base.programs);
        self.libraries = self.libraries.take().or(base.libraries);
        self.npm_licenses = self.npm_licenses.take().or(base.npm_licenses);
        for (name, value) in base.cmake {
            self.cmake.entry(name).or_insert(value);
        }
        if self.licenses.is_empty() {
            self.licenses = base.licenses;
        }
    }
}

/// Where the source names the version of an input.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VersionFrom {
    /// The file, relative to the source tree.
    pub file: InnerPath,
    /// A regular expression whose first group is the version.
    #[schemars(with = "String")]
    pub pattern: Regex,
}

/// Where an input comes from.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum InputOrigin {
    /// Downloads and unpacks an archive.
    Archive {
        /// The archive's URL, or a path relative to the recipes folder.
        url: Template,
        /// The archive's SHA-256 digest. `release` refuses an input without one. In a pin set,
        /// `lock --resolve` fills it in, and `lock --update` removes it if `url` has
        /// changed.
        sha256: Option<Sha256>,
        /// Takes only this folder of the archive. Default: the whole archive.
        folder: Option<Template>,
    },
    /// Unpacks conda-forge packages, given as `"NAME-VERSION-BUILD" = "SHA256"`. It needs
    /// micromamba. Their licences are placed in `licenses/<package>/`.
    Conda(BTreeMap<String, Sha256>),
    /// Runs `npm run build` in a folder of the source. Packages come from the project's lock file,
    /// none of their install scripts runs, and the build has no network.
    Npm {
        /// The npm project's folder, relative to the source tree.
        project: InnerPath,
        /// The folder that the build writes, relative to `project`.
        output: InnerPath,
        /// Environment variables for the build.
        #[serde(default)]
        env: BTreeMap<Variable, Template>,
        /// Other folders of the source tree that the build reads.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        reads: Vec<InnerPath>,
        /// The conda-forge packages of the Node.js to build with on x86-64 Linux, as in `conda`.
        /// Default, and on other systems: the machine's own Node.js.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        node: BTreeMap<String, Sha256>,
    },
}

/// Selects the npm packages whose licences are shipped: those that the project's code imports, and
/// all their dependencies.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NpmLicenses {
    /// The folder that holds `package-lock.json`, relative to the source tree.
    pub project: InnerPath,
    /// The folder whose code is shipped, relative to `project`. It is searched for imports.
    pub code: InnerPath,
    /// Further folders whose code is shipped, relative to the source tree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_code: Vec<InnerPath>,
    /// Further packages that the build tools add to the output, although no code imports them. `*`
    /// matches any text.
    #[serde(default)]
    pub also: Vec<PackagePattern>,
}
