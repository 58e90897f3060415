//! What is known of the systems that releases are built on and land on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::PackageName;
use crate::types::{Glob, Name, Version};

#[derive(Debug, Clone, Serialize)]
pub struct Policy {
    pub libraries: Libraries,
    pub packages: Packages,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Libraries {
    pub host: Vec<HostLibrary>,
}

/// Libraries that a user's system may provide, all from one project.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct HostLibrary {
    pub sonames: Vec<Name>,
    /// Every system has it, so no recipe needs to declare it.
    #[serde(default)]
    pub always: bool,
    /// Debian packages, any of which provides it.
    pub packages: Vec<PackageName>,
    /// Virtual packages that will do too; they have no version.
    #[serde(default)]
    pub virtual_packages: Vec<PackageName>,
    /// Symbol versions with this prefix are named after the release that added them.
    pub release_prefix: Option<String>,
    /// For other symbol versions, the release that added each.
    #[serde(default)]
    pub versions: BTreeMap<String, Version>,
}

impl Libraries {
    pub fn find(&self, soname: &str) -> Option<&HostLibrary> {
        self.host.iter().find(|library| library.has(soname))
    }

    pub fn is_on_every_host(&self, soname: &str) -> bool {
        self.find(soname).is_some_and(|library| library.always)
    }
}

impl HostLibrary {
    pub fn has(&self, soname: &str) -> bool {
        self.sonames.iter().any(|each| **each == *soname)
    }

    pub fn tracks_versions(&self) -> bool {
        self.release_prefix.is_some() || !self.versions.is_empty()
    }

    /// The first release that defines a symbol version, if it is known.
    pub fn release_with(&self, symbol_version: &str) -> Option<Version> {
        let named = || symbol_version.strip_prefix(self.release_prefix.as_ref()?)?.parse().ok();
        self.versions.get(symbol_version).cloned().or_else(named)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Packages {
    /// The Debian package of each tool whose package has another name.
    pub tools: BTreeMap<Name, PackageName>,
    /// Other people's packages, and the paths that they own.
    pub foreign: BTreeMap<PackageName, Vec<Glob>>,
}
