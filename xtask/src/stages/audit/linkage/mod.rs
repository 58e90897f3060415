//! Loads every program and plug-in of a bundle in a model of glibc's loader, and records what
//! fails. The modelled system has the bundle, the libraries that are declared, and nothing else.

mod load;
mod python;

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use itertools::chain;

pub use self::load::Fault;
use self::load::{Checker, Load};
use self::python::Python;
use crate::formats::artifact::{Artifact, Claims, Container, FileType, View, file_name};
use crate::formats::binary::elf::{Elf, VersionNeed};
use crate::formats::binary::loader::{FileSystem, Found, Object, Process};
use crate::formats::recipe::Policy;
use crate::formats::types::{Arch, Glob};
use crate::sys::Result;

/// If a plug-in cannot load on its own, it is tried in at most this many programs.
const MAX_HOSTS: usize = 16;

#[derive(Default)]
pub struct Linkage<'a> {
    /// Each fault, with the path of the file that has it.
    pub faults: BTreeSet<(&'a str, Fault)>,
    /// For each soname that comes from the system, the files that need it.
    pub host_libraries: BTreeMap<String, BTreeSet<&'a str>>,
    pub host_versions: BTreeMap<&'a str, Vec<&'a VersionNeed>>,
    pub roots: Vec<Root<'a>>,
}

/// A file that no other file links. `files` has everything that is loaded with it, and itself.
pub struct Root<'a> {
    pub path: &'a str,
    pub role: Role,
    pub files: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Program,
    /// A module that Python or Node.js opens.
    Extension,
    /// Any other library. Something outside the bundle may open or link it.
    Library,
}

/// Whether the file is a Node.js addon.
pub fn is_addon(path: &str) -> bool {
    path.ends_with(".node")
}

/// The libraries of an SDK that the user installs separately, by their path in the model.
pub type SdkLibraries = BTreeMap<String, Elf>;

pub fn read_sdk(libraries: &BTreeMap<String, Utf8PathBuf>) -> Result<SdkLibraries> {
    libraries
        .iter()
        .map(|(soname, path)| Ok((format!("{SDK}/{soname}"), Elf::open(path)?)))
        .collect()
}

impl<'v> Linkage<'v> {
    pub fn of(artifact: Artifact<'v>, sdk: &'v SdkLibraries) -> Self {
        let Artifact { view, claims, policy } = artifact;
        let arch = claims.arch_of(view);
        let file_system = BundleFiles::new(artifact, sdk);
        let objects = view.binaries().map(|(path, binary)| Object { path, elf: &binary.elf });
        let (programs, mut libraries): (Vec<_>, Vec<_>) = objects
            .filter(|object| object.elf.identity.arch() == Some(arch))
            .partition(|object| object.elf.is_program());
        let python = Python::new(view, policy, &programs, &libraries);
        let preloads = |asker: &str, name: &str| python.preloaded(asker, name);
        let mut checker = Checker::new(&file_system, &python);

        let mut loads = Vec::new();
        let mut hosts = Vec::new();
        for program in &programs {
            let process = Process::start(&file_system, Some(*program));
            loads.push(checker.run(process.clone(), process.global.clone()));
            let mut objects = process.global.iter().filter_map(|index| process.object(*index));
            if objects.any(|object| object.elf.dynamic.imports_any(&["dlopen"])) {
                hosts.push((program.path, process));
            }
        }

        // A library is checked in the process that loads it. One that nothing links is a plug-in.
        let needed = chain(&programs, &libraries).flat_map(|object| &object.elf.dynamic.needed);
        let needed: BTreeSet<_> = needed.map(String::as_str).collect();
        let name_of = |object: &Object<'v>| {
            object.elf.dynamic.soname.as_deref().unwrap_or(file_name(object.path))
        };
        libraries.sort_by_key(|library| needed.contains(name_of(library)));
        let mut reached: BTreeSet<&str> =
            loads.iter().flat_map(|load| load.reached.clone()).collect();
        for library in libraries {
            if reached.contains(library.path) {
                continue;
            }
            let is_python = python.loads(library);
            let mut alone = Process::start(&file_system, None);
            if is_addon(library.path) {
                // Node.js has already loaded libstdc++, and libm with it.
                let preloaded = alone.open(0, "libstdc++.so.6");
                alone.global.extend(preloaded);
            } else if is_python {
                alone = python.process(&file_system).with_preloads(&preloads);
            }
            let mut best = checker.plug_in(library, alone);
            hosts.sort_by_key(|(path, _)| {
                std::cmp::Reverse(common_prefix_length(path, library.path))
            });
            for (_, host) in hosts.iter().take(if is_python { 0 } else { MAX_HOSTS }) {
                if !best.faults.is_empty() {
                    let in_host = checker.plug_in(library, host.clone());
                    best = std::cmp::min_by_key(best, in_host, Load::severity);
                }
            }
            reached.extend(&best.reached);
            loads.push(best);
        }
        Self::gather(view, loads)
    }

    /// Keeps the results that concern the bundle's own files, with paths borrowed from the view.
    fn gather(view: &'v View, loads: Vec<Load>) -> Self {
        let mut linkage = Self::default();
        let own = |path: &str| {
            view.entries
                .get_key_value(path)
                .and_then(|(path, entry)| Some((path.as_str(), entry.file()?.binary()?)))
        };
        for load in loads {
            let files: Vec<_> = load.reached.iter().filter_map(|path| own(path)).collect();
            if let Some(&(path, first)) = files.first() {
                let is_extension = first.elf.dynamic.defines_any_with(b"PyInit_") || is_addon(path);
                let role = if first.elf.is_program() {
                    Role::Program
                } else if is_extension {
                    Role::Extension
                } else {
                    Role::Library
                };
                linkage.roots.push(Root {
                    path,
                    role,
                    files: files.iter().map(|(path, _)| *path).collect(),
                });
            }
            linkage.faults.extend(
                load.faults.into_iter().filter_map(|(path, fault)| Some((own(path)?.0, fault))),
            );
            for (path, soname) in load.from_host {
                let Some((path, binary)) = own(path) else { continue };
                if linkage.host_libraries.entry(soname.to_owned()).or_default().insert(path) {
                    let needs = binary.elf.dynamic.version_needs.values();
                    let needs = needs.filter(|need| need.library == soname && !need.weak);
                    linkage.host_versions.entry(path).or_default().extend(needs);
                }
            }
        }
        linkage
    }
}

/// The number of leading components that two paths share.
fn common_prefix_length(a: &str, b: &str) -> usize {
    a.split('/').zip(b.split('/')).take_while(|(a, b)| a == b).count()
}

/// The folder of the SDK's libraries in the model. The NUL keeps any search path from naming it.
pub const SDK: &str = "/sdk\0";

/// The file system that the loader model sees.
pub struct BundleFiles<'a> {
    pub view: &'a View,
    pub policy: &'a Policy,
    sdk: &'a SdkLibraries,
    claims: &'a Claims,
    arch: Arch,
    library_path: Vec<String>,
    system_folders: Vec<String>,
}

impl<'a> BundleFiles<'a> {
    pub fn new(Artifact { view, claims, policy }: Artifact<'a>, sdk: &'a SdkLibraries) -> Self {
        let arch = claims.arch_of(view);
        let mut system_folders = vec![SDK.to_owned()];
        if view.container == Container::Deb {
            let triple = arch.gnu_triple();
            for prefix in ["/usr/local", "", "/usr"] {
                system_folders.extend([format!("{prefix}/lib/{triple}"), format!("{prefix}/lib")]);
            }
        }
        let library_path =
            claims.library_path.iter().map(|folder| format!("{}/{folder}", view.root)).collect();
        Self { view, policy, sdk, claims, arch, library_path, system_folders }
    }

    /// Whether a library that matches is declared to come from the system.
    pub fn declares(&self, library: &Glob) -> bool {
        self.claims.host_libraries.iter().any(|soname| library.matches(soname))
    }
}

impl<'a, 'v: 'a> FileSystem<'a> for BundleFiles<'v> {
    fn open(&self, path: &str) -> Found<'a> {
        if let Some((path, elf)) = self.sdk.get_key_value(path) {
            return Found::File(Object { path, elf });
        }
        let Some((path, entry)) = self.view.resolve(path) else { return Found::Nothing };
        match entry.file().map(|file| &file.content) {
            Some(FileType::Elf(binary)) if binary.elf.identity.arch() != Some(self.arch) => {
                Found::Foreign(path)
            }
            Some(FileType::Elf(binary)) if !binary.elf.is_program() => {
                Found::File(Object { path, elf: &binary.elf })
            }
            Some(FileType::Foreign(..)) => Found::Foreign(path),
            _ => Found::Unusable(path),
        }
    }

    fn library_path(&self) -> &[String] {
        &self.library_path
    }

    fn system_folders(&self) -> &[String] {
        &self.system_folders
    }

    fn host_library(&self, soname: &str) -> Option<Vec<String>> {
        let known = self.policy.libraries.find(soname);
        let is_there = known.is_some_and(|library| library.always)
            || self.claims.host_libraries.contains(soname);
        if !is_there {
            return None;
        }
        let needs = known.into_iter().flat_map(|library| &library.needs).map(ToString::to_string);
        Some(needs.chain(["libc.so.6".to_owned()]).collect())
    }
}
