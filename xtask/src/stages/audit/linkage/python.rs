//! What a Python process has loaded by the time that it imports an extension.

use std::cell::RefCell;
use std::collections::HashMap;

use itertools::chain;

use crate::formats::artifact::{View, file_name, folder_of};
use crate::formats::binary::elf::Import;
use crate::formats::binary::loader::{FileSystem, Object, Process};
use crate::formats::recipe::Policy;
use crate::formats::types::Glob;

pub struct Python<'a> {
    policy: &'a Policy,
    /// The bundle's own interpreter, if it has one.
    interpreter: Option<Object<'a>>,
    /// Folders that packages are installed in.
    sites: Vec<&'a str>,
    /// The libraries in those folders, by soname and by file name.
    libraries: HashMap<&'a str, Vec<Object<'a>>>,
    /// The text of the Python files that call ctypes, by the folder of their package.
    loaders: HashMap<&'a str, Vec<&'a str>>,
    /// By package: the libraries that it loads with RTLD_GLOBAL.
    global: RefCell<HashMap<&'a str, Vec<Object<'a>>>>,
}

impl<'a> Python<'a> {
    pub fn new(
        view: &'a View,
        policy: &'a Policy,
        programs: &[Object<'a>],
        libraries: &[Object<'a>],
    ) -> Self {
        let site_of = |path: &'a String| match file_name(path) {
            "site-packages" | "dist-packages" => Some(path.as_str()),
            name if name.ends_with(".dist-info") => Some(folder_of(path)),
            _ => None,
        };
        let mut sites: Vec<&str> = view.entries.keys().filter_map(site_of).collect();
        if sites.is_empty() && libraries.iter().any(is_extension) {
            sites.push(view.root);
        }
        sites.sort();
        sites.dedup();
        let is_interpreter = |object: &&Object| {
            file_name(object.path).starts_with("python3")
                && folder_of(object.path).ends_with("/bin")
        };
        let interpreter = programs.iter().find(is_interpreter).copied();
        let mut python = Self {
            policy,
            interpreter,
            sites,
            libraries: HashMap::new(),
            loaders: HashMap::new(),
            global: RefCell::default(),
        };
        for library in libraries {
            if python.package_of(library.path).is_some() {
                let soname = library.elf.dynamic.soname.as_deref();
                for name in chain(soname, [file_name(library.path)]) {
                    python.libraries.entry(name).or_default().push(*library);
                }
            }
        }
        for (path, file) in view.files().filter(|(path, _)| path.ends_with(".py")) {
            if let Some(((_, package), text)) = python.package_of(path).zip(file.text()) {
                python.loaders.entry(package).or_default().push(text);
            }
        }
        python
    }

    /// The site-packages folder that holds a file, and the folder of its top-level package.
    fn package_of<'p>(&self, path: &'p str) -> Option<(&'a str, &'p str)> {
        let site = self
            .sites
            .iter()
            .find(|site| path.strip_prefix(**site).is_some_and(|rest| rest.starts_with('/')))?;
        let end =
            path[site.len() + 1..].find('/').map_or(path.len(), |slash| site.len() + 1 + slash);
        Some((site, &path[..end]))
    }

    /// Whether Python would be the program that loads this library.
    pub fn loads(&self, library: Object) -> bool {
        !library.elf.is_program()
            && (is_extension(&library) || self.package_of(library.path).is_some())
    }

    /// A process of the bundle's interpreter. If there is none, it is the system's, which links
    /// libm.
    pub fn process<'w>(&self, file_system: &'w dyn FileSystem<'w>) -> Process<'w>
    where
        'a: 'w,
    {
        let mut process = Process::start(file_system, self.interpreter);
        if self.interpreter.is_none() {
            let math = process.open(0, "libm.so.6");
            process.global.extend(math);
        }
        process
    }

    /// The path of a library that is already loaded when `asker` needs it, because the policy says
    /// so or because a package's Python code loads it.
    pub fn preloaded(&self, asker: &str, name: &str) -> Option<&'a str> {
        let (site, package) = self.package_of(asker)?;
        let is_loaded = |library: &&Object<'a>| {
            self.package_of(library.path).is_some_and(|(its_site, its_package)| {
                let preloads = &self.policy.runtime.python_preloads;
                let loads = |package| self.is_loaded_by(package, library.path, "");
                its_site == site
                    && (Glob::any(preloads, &library.path[site.len() + 1..])
                        || loads(package)
                        || loads(its_package))
            })
        };
        self.libraries.get(name)?.iter().find(is_loaded).map(|library| library.path)
    }

    /// Whether a Python file of `package` mentions `flag`, and either names this library or loads
    /// all the libraries of its package.
    fn is_loaded_by(&self, package: &str, library: &str, flag: &str) -> bool {
        let stem = file_name(library).split(".so").next().unwrap_or_default();
        let is_own = self.package_of(library).is_some_and(|(_, folder)| folder == package);
        let bare = stem.strip_prefix("lib").unwrap_or(stem);
        let mut texts =
            self.loaders.get(package).into_iter().flatten().filter(|text| text.contains(flag));
        texts.any(|text| {
            text.contains(stem)
                || (is_own && (text.contains("*.so") || text.contains(&format!("\"{bare}\""))))
        })
    }

    /// Whether the Python process defines a symbol that the file's own dependencies lack.
    pub fn defines(&self, path: &'a str, import: &Import) -> bool {
        if import.name.starts_with(b"Py") || import.name.starts_with(b"_Py") {
            // A wheel may carry extensions for several Python versions. Only one of them is
            // imported.
            let for_another = |interpreter: Object| {
                let tag =
                    file_name(interpreter.path).replace("python", "cpython-").replace('.', "");
                path.contains(".cpython-") && !file_name(path).contains(&tag)
            };
            return self.interpreter.is_none_or(for_another);
        }
        let Some((_, package)) = self.package_of(path) else { return false };
        let mut global = self.global.borrow_mut();
        let libraries = global.entry(package).or_insert_with(|| {
            let is_global = |library: &&Object<'a>| {
                let own = self.package_of(library.path).map(|(_, folder)| folder);
                own.into_iter()
                    .chain([package])
                    .any(|loader| self.is_loaded_by(loader, library.path, "RTLD_GLOBAL"))
            };
            self.libraries.values().flatten().filter(is_global).copied().collect()
        });
        libraries.iter().any(|library| library.elf.dynamic.satisfies(import))
    }
}

fn is_extension(library: &Object) -> bool {
    library.elf.dynamic.defines_any_with(b"PyInit_")
}
