//! The policy files: facts about the systems that releases are built on and installed on.
//!
//! A recipes folder's own policy file is merged over the built-in one, and does not replace it.
//! Otherwise a copy from an earlier `init` would disable everything that was added since.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::{Gpus, PackageName, RocmLocations};
use crate::formats::types::{Glob, Line, Name, Os, Regex, Size, Template, Values, Version};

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

/// Which baseline limits the symbol versions that may be used from a library.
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
    /// Whether every system has it, so that no recipe needs to declare it.
    #[serde(default)]
    pub always: bool,
    pub baseline: Option<Baseline>,
    /// Host libraries that it loads, besides the C library.
    #[serde(default)]
    pub needs: Vec<Name>,
    /// A pattern for the symbols that it defines, if `policy/symbols/` has no list.
    pub symbols: Option<Regex>,
    /// Debian packages, any of which provides it.
    pub packages: Vec<PackageName>,
    /// Virtual packages that also provide it. They have no version.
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
        self.sonames.iter().any(|each| each == soname)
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
    /// The Debian package of each tool whose package has a different name.
    pub tools: BTreeMap<Name, PackageName>,
    /// Tools that Debian lacks, and how to get each.
    #[serde(default)]
    pub elsewhere: BTreeMap<Name, String>,
    /// Third-party packages, and the paths that they own.
    pub foreign: BTreeMap<PackageName, Vec<Glob>>,
}

/// The DLLs that Windows provides. The comments in `policy/windows.toml` explain each list.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SystemDlls {
    pub core: Vec<Glob>,
    pub api_sets: Vec<Glob>,
    pub others: Vec<Glob>,
    pub drivers: Vec<Glob>,
    #[serde(default)]
    pub driver_loaders: Vec<Glob>,
    pub redistributable: Vec<Glob>,
}

impl SystemDlls {
    pub fn provides(&self, name: &str) -> bool {
        [&self.core, &self.api_sets, &self.others].iter().any(|names| Glob::any(names, name))
    }
}

/// What programs need at run time besides the libraries that they link. The comments in
/// `policy/runtime.toml` explain each table.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Runtime {
    pub python_preloads: Vec<Glob>,
    pub vendor_libraries: Vec<Glob>,
    pub engines: Vec<Glob>,
    pub opens: Vec<Opens>,
    #[serde(default)]
    pub plug_ins: Vec<PlugIns>,
    pub files: Vec<NeededFile>,
    pub drivers: Vec<CompilerDriver>,
    pub kernel_data: Vec<KernelData>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Opens {
    pub caller: Glob,
    pub library: Glob,
    #[serde(default)]
    pub always: bool,
    pub why: Line,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PlugIns {
    pub name: Line,
    pub files: Glob,
    pub entry: String,
    pub loader: String,
    pub loader_with_folder: String,
    pub variants: Glob,
    pub score: String,
    pub linked: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NeededFile {
    pub with: Vec<Glob>,
    pub needs: Glob,
    pub why: Line,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct CompilerDriver {
    pub programs: Vec<String>,
    pub versions: String,
    pub compiler: Template,
    pub whole: Glob,
    pub largest: Size,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KernelData {
    pub name: String,
    pub library: Glob,
    folders: Vec<Template>,
}

impl KernelData {
    /// The folders in which a library looks for its kernel data. The version in them comes from one
    /// of the library's `strings`, such as `/rocblas/4.4.1/library`.
    pub fn folders<'a>(&self, strings: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let version =
            strings.into_iter().find_map(|text| text.strip_suffix("/library")?.rsplit('/').next());
        let values = version
            .map_or_else(Values::default, |version| Values::default().with("version", version));
        self.folders.iter().filter_map(|folder| folder.fill(&values).ok()).collect()
    }
}

/// For each list of tables, the keys that identify an entry. Other lists use `name`.
const IDENTITIES: [(&str, &[&str]); 6] = [
    ("families", &["target"]),
    ("host", &["sonames"]),
    ("opens", &["caller", "library"]),
    ("files", &["needs"]),
    ("drivers", &["programs"]),
    ("lines", &["from", "nightly"]),
];
/// This list is replaced and not merged, because it describes one repository's CI runners.
const REPLACED_LIST: &str = "runners";

/// Replaces `built_in` with the merged table. The values of `own` win, and it gains the keys and
/// list entries that only `built_in` has.
pub fn merge_with_built_in<'a>(built_in: &mut DeTable<'a>, mut own: DeTable<'a>) {
    for (key, value) in std::mem::take(built_in) {
        let name = key.get_ref().to_string();
        match (own.get_mut(name.as_str()).map(Spanned::get_mut), value.get_ref()) {
            (Some(DeValue::Array(list)), DeValue::Array(more)) if name != REPLACED_LIST => {
                complete_list(&name, list, more)
            }
            _ => complete_key(&mut own, &key, &value),
        }
    }
    *built_in = own;
}

fn complete_list<'a>(name: &str, own: &mut DeArray<'a>, built_in: &DeArray<'a>) {
    let identity = IDENTITIES.iter().find(|(list, _)| *list == name);
    let keys = identity.map_or(&["name"][..], |(_, keys)| keys);
    for entry in built_in.iter() {
        let existing = own.iter_mut().find(|other| is_same(other.get_ref(), entry.get_ref(), keys));
        match (existing.map(Spanned::get_mut), entry.get_ref()) {
            // Add only the missing keys. Existing ones are not merged, so that a family can be
            // given fewer ISAs.
            (Some(DeValue::Table(own)), DeValue::Table(more)) => {
                for (key, value) in more {
                    own.entry(key.clone()).or_insert_with(|| value.clone());
                }
            }
            (Some(_), _) => {}
            (None, _) => own.push(entry.clone()),
        }
    }
}

fn complete_table<'a>(own: &mut DeTable<'a>, built_in: &DeTable<'a>) {
    for (key, value) in built_in {
        complete_key(own, key, value);
    }
}

fn complete_key<'a>(
    own: &mut DeTable<'a>,
    key: &Spanned<std::borrow::Cow<'a, str>>,
    value: &Spanned<DeValue<'a>>,
) {
    match (own.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut), value.get_ref()) {
        (Some(DeValue::Table(own)), DeValue::Table(more)) => complete_table(own, more),
        (Some(_), _) => {}
        (None, _) => drop(own.insert(key.clone(), value.clone())),
    }
}

/// Whether two list entries describe the same thing: tables if their `keys` match, and lists if
/// they share an item.
fn is_same(one: &DeValue, other: &DeValue, keys: &[&str]) -> bool {
    match (one, other) {
        (DeValue::String(one), DeValue::String(other)) => one == other,
        (DeValue::Boolean(one), DeValue::Boolean(other)) => one == other,
        (DeValue::Array(one), DeValue::Array(other)) => one
            .iter()
            .any(|item| other.iter().any(|each| is_same(item.get_ref(), each.get_ref(), keys))),
        (DeValue::Table(one), DeValue::Table(other)) => {
            keys.iter().all(|key| match (one.get(*key), other.get(*key)) {
                (Some(one), Some(other)) => is_same(one.get_ref(), other.get_ref(), keys),
                (one, other) => one.is_none() && other.is_none(),
            })
        }
        _ => false,
    }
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
