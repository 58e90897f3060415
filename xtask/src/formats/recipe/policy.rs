//! What is known of the systems that releases are built on and land on.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Gpus, PackageName, RocmLocations, Runtime, SystemDlls};
use crate::formats::types::{Glob, Name, Os, Regex, Size, Version};

#[derive(Debug, Clone, Serialize)]
pub struct Policy {
    pub libraries: Libraries,
    pub packages: Packages,
    pub gpus: Gpus,
    pub runtime: Runtime,
    pub rocm: RocmLocations,
    pub runners: Runners,
    pub windows: SystemDlls,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runners {
    pub runners: Vec<Runner>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runner {
    pub label: Name,
    #[serde(default)]
    pub os: Os,
    pub cores: u32,
    pub disk: Size,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Libraries {
    pub drivers: Vec<Glob>,
    pub gcc_with_glibc: BTreeMap<Version, Version>,
    pub host: Vec<HostLibrary>,
    #[serde(default)]
    pub manylinux: Vec<Name>,
    /// For each symbol of CPython's stable ABI, the minor version that added it.
    #[serde(skip)]
    pub stable_abi: BTreeMap<String, u32>,
    /// The symbols that each soname defines, from `policy/symbols/`.
    #[serde(skip_deserializing)]
    pub symbol_lists: BTreeMap<String, BTreeSet<String>>,
}

/// Whose version a library's symbol versions are held to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Baseline {
    Glibc,
    Gcc,
}

/// Libraries that a user's system may provide, all from one project.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct HostLibrary {
    pub sonames: Vec<Name>,
    /// Every system has it, so no recipe needs to declare it.
    #[serde(default)]
    pub always: bool,
    pub baseline: Option<Baseline>,
    /// Host libraries that it loads, besides the C library.
    #[serde(default)]
    pub needs: Vec<Name>,
    /// The names that it defines, where `policy/symbols/` has no list.
    pub symbols: Option<Regex>,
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
    /// Whether a host library defines a symbol; `None` if that is not known.
    pub fn defines(&self, soname: &str, symbol: &str) -> Option<bool> {
        if let Some(list) = self.symbol_lists.get(soname) {
            return Some(list.contains(symbol));
        }
        let library = self.find(soname)?;
        // The rest of glibc's libraries have been part of libc.so.6 since 2.34, or are versioned.
        let matched = library.symbols.as_ref().map(|pattern| pattern.0.is_match(symbol));
        matched.or(library.always.then_some(false))
    }

    /// The GCC whose run-time libraries a system with this glibc has.
    pub fn gcc_with(&self, glibc: &Version) -> Option<&Version> {
        let mut older = self.gcc_with_glibc.range(..=glibc);
        older.next_back().or(self.gcc_with_glibc.first_key_value()).map(|(_, gcc)| gcc)
    }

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
    /// Tools that Debian lacks, and how to get each.
    #[serde(default)]
    pub elsewhere: BTreeMap<Name, String>,
    /// Other people's packages, and the paths that they own.
    pub foreign: BTreeMap<PackageName, Vec<Glob>>,
}

#[cfg(test)]
mod tests {
    use crate::formats::recipe::Folder;

    /// The newest version of libstdc++ that auditwheel's policy allows with each manylinux tag.
    #[test]
    fn a_manylinux_wheel_may_use_the_libstdcxx_of_its_tag() {
        let libraries = Folder::BuiltIn.policy().unwrap().libraries;
        let libstdcxx = libraries.find("libstdc++.so.6").unwrap();
        for (glibc, newest) in
            [(17, 19), (24, 22), (26, 22), (27, 24), (31, 28), (34, 29), (35, 30), (39, 33)]
        {
            let needed = libstdcxx.release_with(&format!("GLIBCXX_3.4.{newest}")).unwrap();
            let offered = libraries.gcc_with(&format!("2.{glibc}").parse().unwrap()).unwrap();
            assert!(
                needed <= *offered,
                "manylinux_2_{glibc} has GCC {offered}, and needs {needed}"
            );
        }
    }
}
