//! Checks one load in the loader model: a program with its libraries, or a plug-in in a process.

use std::collections::HashMap;

use super::python::Python;
use super::{BundleFiles, SDK};
use crate::formats::artifact::finding::demangled;
use crate::formats::artifact::{file_name, folder_of, shown};
use crate::formats::binary::elf::Import;
use crate::formats::binary::loader::{Binder, FileSystem, Found, Object, Process, Provider, Scope};
use crate::formats::recipe::Policy;
use crate::formats::types::Glob;
use crate::stages::opens::Wanted;

// What `node` exports: its own APIs, and those of the V8, libuv, zlib and OpenSSL built into it.
crate::sys::pattern!(
    NODE_EXPORTS = r"^(napi_|node_|uv_|_Z\w{0,4}(2v8|4node|5cppgc)|(in|de)flate|(crc|adler)32|(SSL|EVP|BIO|BN|EC|ERR|X509|RSA|RAND|PEM|HMAC|CRYPTO|OPENSSL)_)"
);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// `chain` runs from the program or plug-in to the file that needs it.
    MissingLibrary {
        name: String,
        chain: Vec<String>,
        /// The unusable file at which the loader's search ended, if there was one.
        ended_on: Option<String>,
    },
    /// A library listed in `policy/runtime.toml` that dlopen would not find.
    Unopened {
        name: String,
        why: String,
    },
    AbsentVersion {
        library: String,
        version: String,
    },
    /// `name` is demangled, and has its version if it asks for one.
    UndefinedSymbol {
        name: String,
    },
}

#[derive(Default)]
pub struct Load<'a> {
    pub reached: Vec<&'a str>,
    pub faults: Vec<(&'a str, Fault)>,
    /// Each pair is a file and a library that it takes from the system.
    pub from_host: Vec<(&'a str, &'a str)>,
}

impl Load<'_> {
    /// For choosing the best of several loads. A missing library hides the symbols that it would
    /// leave undefined, so it counts for more than any other fault.
    pub fn severity(&self) -> (usize, usize) {
        let missing =
            self.faults.iter().filter(|(_, fault)| matches!(fault, Fault::MissingLibrary { .. }));
        (missing.count(), self.faults.len())
    }
}

pub struct Checker<'a> {
    file_system: &'a BundleFiles<'a>,
    python: &'a Python<'a>,
    binder: Binder<'a>,
    /// For each library that some file opens by name: all the libraries which that file opens.
    companions: HashMap<&'a str, Vec<Vec<Object<'a>>>>,
}

impl<'a> Checker<'a> {
    pub fn new(file_system: &'a BundleFiles<'a>, python: &'a Python<'a>) -> Self {
        let mut companions: HashMap<&str, Vec<Vec<Object>>> = HashMap::new();
        for (opener, binary) in file_system.view.binaries() {
            let mut opened: Vec<Object> = Vec::new();
            for name in &binary.strings {
                if let Found::File(library) =
                    file_system.open(&format!("{}/{name}", folder_of(opener)))
                    && !binary.elf.dynamic.needed.contains(name)
                    && library.path != opener
                {
                    opened.push(library);
                }
            }
            for library in &opened {
                companions.entry(library.path).or_default().push(opened.clone());
            }
        }
        Self { file_system, python, binder: Binder::default(), companions }
    }

    /// A dispatcher such as MKL's opens its parts with RTLD_GLOBAL, so they can use each other's
    /// symbols.
    fn companion_defines(&self, path: &str, import: &Import) -> bool {
        let mut others = self.companions.get(path).into_iter().flatten().flatten();
        others.any(|other| other.elf.dynamic.satisfies(import))
    }

    pub fn plug_in(&mut self, library: Object<'a>, mut process: Process<'a>) -> Load<'a> {
        let loaded = process.open_file(library);
        self.run(process, loaded)
    }

    /// Checks the files in `loaded`, which have just entered the process, and then the libraries
    /// that they open at run time.
    pub fn run(&mut self, mut process: Process<'a>, loaded: Vec<usize>) -> Load<'a> {
        let mut load = Load::default();
        let is_python = process.object(loaded[0]).is_some_and(|root| self.python.loads(root));
        let is_addon = process.object(loaded[0]).is_some_and(|root| super::is_addon(root.path));
        let mut checked = std::collections::BTreeSet::new();
        if loaded[0] != 0 {
            checked.extend(process.global.iter().copied());
        }
        let mut pending = vec![loaded];
        while let Some(local) = pending.pop() {
            let visible = [&process.global[..], &local].concat();
            let mut scope = Scope::of(&process, &visible);
            let mut opaque = OpaqueLibraries::of(&process, &visible);
            for index in local.into_iter().filter(|index| checked.insert(*index)) {
                let Some(object) =
                    process.object(index).filter(|object| !object.path.starts_with(SDK))
                else {
                    continue;
                };
                load.reached.push(object.path);
                record_needed_libraries(&process, index, &mut load);
                let absent = process.absent_versions(index);
                for (need, library) in &absent {
                    let library = file_name(library.path).into();
                    let version = need.name.clone();
                    load.faults.push((object.path, Fault::AbsentVersion { library, version }));
                }
                // If a direct dependency is missing, it might have defined any of the symbols.
                let mut needs = process.loaded[index].needs.iter();
                let lacks_one = needs
                    .any(|need| matches!(process.loaded[*need].provider, Provider::Missing(_)));
                for import in self.binder.unbound(&process, index, &mut scope) {
                    let is_explained = import.version.is_some_and(|version| {
                        absent.iter().any(|(need, _)| need.name == version.name)
                    });
                    if !(is_explained
                        || lacks_one
                        || opaque.missing_may_define(object.path, &import)
                        || opaque.host_defines(self.file_system.policy, &import)
                        || (is_python && self.python.defines(object.path, &import))
                        || (is_addon
                            && NODE_EXPORTS.is_match(&String::from_utf8_lossy(import.name)))
                        || self.companion_defines(object.path, &import))
                    {
                        let version = import
                            .version
                            .map(|need| format!("@{}", need.name))
                            .unwrap_or_default();
                        load.faults.push((
                            object.path,
                            Fault::UndefinedSymbol { name: demangled(import.name) + &version },
                        ));
                    }
                }
                pending.extend(self.open_run_time_libraries(&mut process, index, &mut load));
            }
        }
        load
    }

    /// Simulates the dlopen calls that `policy/runtime.toml` lists for the file at `index`. Returns
    /// the scope of each library that was opened.
    fn open_run_time_libraries(
        &self,
        process: &mut Process<'a>,
        index: usize,
        load: &mut Load<'a>,
    ) -> Vec<Vec<usize>> {
        let mut opened = Vec::new();
        let Some(caller) = process.object(index) else { return opened };
        let binary = self.file_system.view.file_at(caller.path).and_then(|file| file.binary());
        for rule in &self.file_system.policy.runtime.opens {
            if !rule.caller.matches(file_name(caller.path)) {
                continue;
            }
            let is_linked = caller.elf.dynamic.needed.iter().any(|name| rule.library.matches(name));
            if is_linked {
                continue;
            }
            let strings = binary.into_iter().flat_map(|binary| &binary.strings);
            let Some(wanted) = Wanted::of(rule, strings) else { continue };
            let is_found = match &wanted {
                Wanted::Named(names) => {
                    let scopes: Vec<_> =
                        names.iter().map(|name| process.open(index, name)).collect();
                    let found = scopes.into_iter().find(|scope| {
                        !matches!(process.loaded[scope[0]].provider, Provider::Missing(_))
                    });
                    let is_found = found.is_some();
                    opened.extend(found);
                    is_found
                }
                Wanted::AnyVersion => {
                    let mut folders = process.folders(index);
                    folders.push(folder_of(caller.path).to_owned());
                    self.is_any_version_reachable(&folders, &rule.library)
                }
            };
            if !is_found {
                let fault = Fault::Unopened { name: wanted.name(rule), why: rule.why.to_string() };
                load.faults.push((caller.path, fault));
            }
        }
        opened
    }

    /// Whether a matching library is in one of `folders`, or is declared to be on the system.
    fn is_any_version_reachable(&self, folders: &[String], library: &Glob) -> bool {
        let view = self.file_system.view;
        let is_bundled = folders.iter().flat_map(|folder| view.children(folder)).any(|path| {
            library.matches(file_name(path)) && view.file_at(path).is_some_and(|file| file.size > 0)
        });
        is_bundled || self.file_system.declares(library)
    }
}

/// Records which direct dependencies of the file at `index` are missing or come from the system.
fn record_needed_libraries<'a>(process: &Process<'a>, index: usize, load: &mut Load<'a>) {
    let Some(object) = process.object(index) else { return };
    for (name, need) in object.elf.dynamic.needed.iter().zip(&process.loaded[index].needs) {
        match process.loaded[*need].provider {
            Provider::Missing(ended_on) => {
                let mut chain: Vec<String> = process
                    .ancestry(index)
                    .filter_map(|each| Some(shown(process.object(each)?.path).to_owned()))
                    .collect();
                chain.reverse();
                let name = name.clone();
                let ended_on = ended_on.map(str::to_owned);
                load.faults.push((object.path, Fault::MissingLibrary { name, chain, ended_on }));
            }
            Provider::File(library) if !library.path.starts_with(SDK) => {}
            _ => load.from_host.push((object.path, name)),
        }
    }
}

/// Decides whether a library whose symbols cannot be read, because it is the system's or is
/// missing, might define a symbol. It classifies the libraries of one scope once, for all of its
/// symbols.
#[derive(Default)]
pub struct OpaqueLibraries<'a> {
    hosts: Vec<String>,
    missing: Vec<String>,
    readable: Vec<Object<'a>>,
    /// A cache from a symbol prefix to the readable files that define symbols with that prefix.
    owners: HashMap<String, Vec<&'a str>>,
}

impl<'a> OpaqueLibraries<'a> {
    pub fn of(process: &Process<'a>, scope: &[usize]) -> Self {
        let mut sorted = Self::default();
        for loaded in scope.iter().map(|index| &process.loaded[*index]) {
            match loaded.provider {
                Provider::Host => sorted.hosts.push(loaded.name.clone()),
                Provider::Missing(_) => sorted.missing.push(loaded.name.clone()),
                Provider::File(object) => sorted.readable.push(object),
            }
        }
        sorted
    }

    /// If a system library's symbols are unknown, assumes that it defines any symbol, except those
    /// whose prefix belongs to one of the bundle's own libraries.
    fn host_defines(&mut self, policy: &Policy, import: &Import) -> bool {
        let name = String::from_utf8_lossy(import.name);
        let mut unknown = Vec::new();
        for host in &self.hosts {
            match policy.libraries.defines(host, &name) {
                // glibc has moved functions between its own libraries, so any GLIBC version is
                // accepted. It never defines another library's versions.
                Some(true) => {
                    return import.version.is_none_or(|need| need.name.starts_with("GLIBC"));
                }
                Some(false) => {}
                None => unknown.push(host),
            }
        }
        if import.version.is_some() || unknown.is_empty() {
            return false;
        }
        let Some((prefix, word)) = namespace(&name) else { return true };
        unknown.iter().any(|soname| soname.contains(word)) || self.owners(prefix).is_empty()
    }

    /// Whether a missing library could have defined the symbol. An unrelated one, such as a driver
    /// that torch links, must not hide that the file at `path` was built against another torch.
    fn missing_may_define(&mut self, path: &str, import: &Import) -> bool {
        if self.missing.is_empty() {
            return false;
        }
        let name = String::from_utf8_lossy(import.name);
        let Some((prefix, word)) = namespace(&name) else { return true };
        let family = |name| file_name(name).split(['_', '-', '.']).next();
        let others = self.owners(prefix).iter().copied().filter(|owner| *owner != path);
        let families: Vec<_> = others.map(family).collect();
        let is_related = |name| families.contains(&family(name));
        families.is_empty()
            || self.missing.iter().any(|name| name.contains(word) || is_related(name))
    }

    fn owners(&mut self, prefix: &str) -> &[&'a str] {
        self.owners.entry(prefix.to_owned()).or_insert_with(|| {
            let defines = |object: &&Object| object.elf.dynamic.defines_any_with(prefix.as_bytes());
            self.readable.iter().filter(defines).map(|object| object.path).collect()
        })
    }
}

/// A symbol's prefix, and the word in that prefix: `_ZN3c10` and `c10`, or `ssl_` and `ssl`.
fn namespace(symbol: &str) -> Option<(&str, &str)> {
    let Some(nested) = symbol.strip_prefix("_ZNK").or(symbol.strip_prefix("_ZN")) else {
        let (word, _) = symbol.split_once('_').filter(|(word, _)| word.len() > 2)?;
        return Some((&symbol[..=word.len()], word));
    };
    let digits = nested.find(|c: char| !c.is_ascii_digit())?;
    let word = nested[digits..].get(..nested[..digits].parse().ok()?)?;
    Some((&symbol[..symbol.len() - nested.len() + digits + word.len()], word))
}
