//! Resolves the imports of a Windows bundle as its loader would: beside the program, then from the
//! system, and in any letter case.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;

use super::linkage::{Role, Root, is_addon};
use crate::formats::artifact::{Artifact, Claims, Packaging, View, folder_of};
use crate::formats::binary::pe::{Export, Pe, Symbol};
use crate::formats::recipe::Policy;
use crate::formats::types::Glob;
use crate::sys::Result;

/// Longer chains of forwarded exports are loops.
const MAX_FORWARDS: usize = 16;

/// The DLLs of an SDK that the user installs separately, by their names in lower case.
pub type SdkDlls = BTreeMap<String, Pe>;

pub fn read_sdk(libraries: &BTreeMap<String, Utf8PathBuf>) -> Result<SdkDlls> {
    libraries.iter().map(|(name, path)| Ok((name.to_lowercase(), Pe::open(path)?))).collect()
}

pub struct Loader<'a> {
    view: &'a View,
    sdk: &'a SdkDlls,
    claims: &'a Claims,
    policy: &'a Policy,
    program_folders: BTreeSet<&'a str>,
    /// The program folders, and any folders that a package adds to the search.
    shared_folders: BTreeSet<&'a str>,
}

pub enum Provider<'a> {
    /// With its path.
    Bundle(&'a str, &'a Pe),
    Sdk(&'a Pe),
    Host,
    /// The Visual C++ runtime. It is not part of Windows, and has not been declared as a host
    /// library.
    Redistributable,
    /// The DLL is present, but is damaged or for another CPU. Another check reports that.
    Unusable,
    Missing,
}

impl Provider<'_> {
    pub fn is_outside(&self) -> bool {
        matches!(self, Self::Sdk(_) | Self::Host | Self::Redistributable)
    }
}

impl<'a> Loader<'a> {
    pub fn new(Artifact { view, claims, policy }: Artifact<'a>, sdk: &'a SdkDlls) -> Self {
        // Python code may add any folder to the search.
        let mut texts = view
            .files()
            .filter(|(path, _)| path.ends_with(".py"))
            .filter_map(|(_, file)| file.text());
        let is_any_folder = texts.any(|text| {
            ["add_dll_directory", "CDLL(", "LoadLibrary("].iter().any(|call| text.contains(call))
        });
        let is_searched = |path: &str| match view.packaging {
            Packaging::Conda => path.to_lowercase().contains("/library/bin/"),
            _ => is_any_folder && !path.contains(".data/"),
        };
        let programs = view.images().filter(|(_, image)| image.pe.is_program);
        let program_folders: BTreeSet<_> = programs.map(|(path, _)| folder_of(path)).collect();
        let added =
            view.images().filter(|(path, _)| is_searched(path)).map(|(path, _)| folder_of(path));
        let shared_folders = added.chain(program_folders.iter().copied()).collect();
        Self { view, sdk, claims, policy, program_folders, shared_folders }
    }

    /// The folders that are searched for a file's imports. A DLL that is not beside any program may
    /// be loaded by any of them.
    pub fn folders(&self, importer: &str) -> Vec<String> {
        let own = folder_of(importer);
        let mut folders = vec![own.to_owned()];
        if self.view.packaging.is_installed_with_other_files()
            || !self.program_folders.contains(own)
        {
            folders.extend(self.shared_folders.iter().map(ToString::to_string));
        }
        for folder in &self.claims.library_path {
            folders.push(format!("{}/{folder}", self.view.root));
        }
        folders
    }

    pub fn find(&self, importer: &str, name: &str) -> Provider<'a> {
        let known = &self.policy.windows;
        let name = name.to_lowercase();
        if Glob::any(&known.core, &name) || Glob::any(&known.api_sets, &name) {
            return Provider::Host;
        }
        let found = self.folders(importer).into_iter().find_map(|folder| {
            let (path, entry) = self.view.resolve(&format!("{folder}/{name}"))?;
            Some((path, entry.file()?))
        });
        let arch = Some(self.claims.arch_of(self.view));
        match (found, self.sdk.get(&name)) {
            (Some((path, file)), _) => {
                let usable = file.image().filter(|image| image.pe.arch() == arch);
                usable.map_or(Provider::Unusable, |image| Provider::Bundle(path, &image.pe))
            }
            (None, Some(pe)) => Provider::Sdk(pe),
            _ if known.provides(&name) || self.is_declared(&name) => Provider::Host,
            _ if name == "node.exe" => Provider::Host,
            _ if Glob::any(&known.redistributable, &name) => Provider::Redistributable,
            _ => Provider::Missing,
        }
    }

    /// Whether `library` fails to export `symbol`. A missing DLL counts only if an export is
    /// forwarded to it, because the `libraries` check reports the others.
    pub fn lacks(&self, importer: &str, library: &str, symbol: &Symbol) -> bool {
        let mut provider = self.find(importer, library);
        let mut symbol = symbol;
        for hop in 0..MAX_FORWARDS {
            let (Provider::Bundle(_, pe) | Provider::Sdk(pe)) = provider else {
                return hop > 0 && matches!(provider, Provider::Missing);
            };
            match pe.exports.get(symbol) {
                None => break,
                Some(Export::Own(_)) => return false,
                Some(Export::Forwarded(library, other)) => {
                    provider = self.find(importer, library);
                    symbol = other;
                }
            }
        }
        true
    }

    /// Each program, and each DLL that nothing imports or that is delay-loaded, with the files that
    /// are loaded along with it.
    pub fn roots(&self) -> Vec<Root<'a>> {
        let mut imported = BTreeMap::<&str, Vec<&str>>::new();
        for (path, image) in self.view.images() {
            let at_once = image.pe.libraries.iter().filter(|library| !library.delayed);
            let bundled = at_once.filter_map(|library| match self.find(path, &library.name) {
                Provider::Bundle(found, _) => Some(found),
                _ => None,
            });
            imported.insert(path, bundled.collect());
        }
        let linked: BTreeSet<_> = imported.values().flatten().collect();
        let mut roots = Vec::new();
        for (path, image) in self.view.images() {
            let role = if image.pe.is_program {
                Role::Program
            } else if is_addon(path) || path.to_lowercase().ends_with(".pyd") {
                Role::Extension
            } else if linked.contains(&path) {
                continue;
            } else {
                Role::Library
            };
            let mut files = vec![path];
            let mut next = 0;
            while let Some(file) = files.get(next) {
                for other in imported.get(file).into_iter().flatten() {
                    if !files.contains(other) {
                        files.push(other);
                    }
                }
                next += 1;
            }
            roots.push(Root { path, role, files });
        }
        roots
    }

    /// Each DLL that a file imports, in lower case.
    pub fn imports(&self) -> impl Iterator<Item = (String, Provider<'a>)> {
        self.view.images().flat_map(move |(path, image)| {
            let names = image.pe.libraries.iter().map(|library| &library.name);
            names.map(move |name| (name.to_lowercase(), self.find(path, name)))
        })
    }

    fn is_declared(&self, name: &str) -> bool {
        self.claims.host_libraries.iter().any(|declared| declared.eq_ignore_ascii_case(name))
    }
}
