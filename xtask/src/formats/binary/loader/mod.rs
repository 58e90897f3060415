//! A model of glibc's dynamic loader, following ld.so(8). It reads files through a [`FileSystem`]
//! and runs nothing. The real loader stops at the first error, but this one records it and
//! continues.

mod bind;

use std::collections::{HashMap, HashSet};

pub use self::bind::{Binder, Scope};
use super::elf::Elf;

/// The files that a process can see.
pub trait FileSystem<'a> {
    fn open(&self, path: &str) -> Found<'a>;
    /// The folders of LD_LIBRARY_PATH.
    fn library_path(&self) -> &[String];
    /// The system's own folders, where a package may put libraries too.
    fn system_folders(&self) -> &[String];
    /// If the host system has this library, the sonames that it depends on.
    fn host_library(&self, soname: &str) -> Option<Vec<String>>;
}

pub enum Found<'a> {
    Nothing,
    /// A library for another CPU. The search skips it.
    Foreign(&'a str),
    /// A file that is not a library. The search stops with an error.
    Unusable(&'a str),
    File(Object<'a>),
}

#[derive(Debug, Clone, Copy)]
pub struct Object<'a> {
    /// Its path, with all symlinks resolved.
    pub path: &'a str,
    pub elf: &'a Elf,
}

#[derive(Debug, Clone, Copy)]
pub enum Provider<'a> {
    File(Object<'a>),
    Host,
    /// Not found. Holds the unusable or foreign file that the search met, if any.
    Missing(Option<&'a str>),
}

#[derive(Debug, Clone)]
pub struct Loaded<'a> {
    /// The name by which it was requested.
    pub name: String,
    pub provider: Provider<'a>,
    /// What `$ORIGIN` means for it.
    origin: String,
    /// The object whose DT_NEEDED brought it in.
    pub parent: Option<usize>,
    /// What each of its DT_NEEDED entries resolved to.
    pub needs: Vec<usize>,
}

/// Given a file's path and a library that it needs, returns the library's path if it is preloaded.
pub type Preloads<'a> = &'a dyn Fn(&str, &str) -> Option<&'a str>;

#[derive(Clone)]
pub struct Process<'a> {
    file_system: &'a dyn FileSystem<'a>,
    preloads: Option<Preloads<'a>>,
    /// The program comes first.
    pub loaded: Vec<Loaded<'a>>,
    by_name: HashMap<String, usize>,
    by_path: HashMap<&'a str, usize>,
    /// The global scope, which every object searches first for a symbol.
    pub global: Vec<usize>,
}

impl<'a> Process<'a> {
    /// Loads a program and its dependencies. Without one, models a host process that has loaded
    /// only the C library.
    pub fn start(file_system: &'a dyn FileSystem<'a>, program: Option<Object<'a>>) -> Self {
        let mut process = Self {
            file_system,
            preloads: None,
            loaded: Vec::new(),
            by_name: HashMap::new(),
            by_path: HashMap::new(),
            global: Vec::new(),
        };
        let main = match program {
            // The kernel tells a program its real path, whichever link started it.
            Some(object) => process.add(object.path, Provider::File(object), object.path, None),
            None => process.add("libc.so.6", Provider::Host, "", None),
        };
        process.global = process.load_needs(main);
        process
    }

    pub fn with_preloads(self, preloads: Preloads<'a>) -> Self {
        Self { preloads: Some(preloads), ..self }
    }

    /// Models `dlopen(name, RTLD_LOCAL)` from the object `caller`. Returns the local scope: the
    /// library and all its dependencies, which are searched after the global scope.
    pub fn open(&mut self, caller: usize, name: &str) -> Vec<usize> {
        let opened = self.request(caller, name, None);
        self.load_needs(opened)
    }

    /// Like `open`, for a plug-in that is opened by its full path.
    pub fn open_file(&mut self, object: Object<'a>) -> Vec<usize> {
        let opened = self.add_once(object.path, object, object.path, None);
        self.load_needs(opened)
    }

    /// Loads dependencies breadth first, as the loader does. The order decides which object's
    /// search path finds a library.
    fn load_needs(&mut self, root: usize) -> Vec<usize> {
        let mut scope = vec![root];
        let mut seen = HashSet::from([root]);
        let mut next = 0;
        while let Some(&index) = scope.get(next) {
            next += 1;
            if self.loaded[index].needs.is_empty() {
                let names = match self.loaded[index].provider {
                    Provider::File(object) => object.elf.dynamic.needed.clone(),
                    Provider::Host => {
                        self.file_system.host_library(&self.loaded[index].name).unwrap_or_default()
                    }
                    Provider::Missing(_) => Vec::new(),
                };
                self.loaded[index].needs =
                    names.iter().map(|name| self.request(index, name, Some(index))).collect();
            }
            scope.extend(self.loaded[index].needs.iter().filter(|need| seen.insert(**need)));
        }
        scope
    }

    fn request(&mut self, requester: usize, name: &str, parent: Option<usize>) -> usize {
        if let Some(known) = self.by_name.get(name) {
            return *known;
        }
        let (provider, found_as) = self.search(requester, name);
        let Provider::File(object) = provider else { return self.add(name, provider, "", parent) };
        let index = self.add_once(name, object, &found_as, parent);
        self.by_name.insert(name.to_owned(), index);
        index
    }

    /// Adds a file, unless it is already loaded under another name.
    fn add_once(
        &mut self,
        name: &str,
        object: Object<'a>,
        found_as: &str,
        parent: Option<usize>,
    ) -> usize {
        let same = self.by_path.get(object.path).copied();
        same.unwrap_or_else(|| self.add(name, Provider::File(object), found_as, parent))
    }

    fn add(
        &mut self,
        name: &str,
        provider: Provider<'a>,
        found_as: &str,
        parent: Option<usize>,
    ) -> usize {
        let index = self.loaded.len();
        let origin = found_as.rsplit_once('/').map_or(".", |(folder, _)| folder).to_owned();
        self.loaded.push(Loaded {
            name: name.to_owned(),
            provider,
            origin,
            parent,
            needs: Vec::new(),
        });
        let known_as = match provider {
            Provider::File(object) => {
                self.by_path.insert(object.path, index);
                object.elf.dynamic.soname.as_deref()
            }
            Provider::Host => Some(name),
            // Another object's search path may yet find it.
            Provider::Missing(_) => None,
        };
        if let Some(name) = known_as {
            self.by_name.entry(name.to_owned()).or_insert(index);
        }
        index
    }

    pub fn object(&self, index: usize) -> Option<Object<'a>> {
        match self.loaded[index].provider {
            Provider::File(object) => Some(object),
            _ => None,
        }
    }

    /// The object, then the object that loaded it, and so on up to a program or plug-in.
    pub fn ancestry(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |index| self.loaded[*index].parent)
    }

    /// What provides a library that an object names in DT_NEEDED or in a version requirement.
    pub fn provider_for(&self, index: usize, name: &str) -> Option<Provider<'a>> {
        let position =
            self.object(index)?.elf.dynamic.needed.iter().position(|needed| needed == name);
        let found = position
            .map(|position| self.loaded[index].needs[position])
            .or_else(|| self.by_name.get(name).copied());
        Some(self.loaded[found?].provider)
    }

    /// Searches for `name` in the loader's order. Returns its provider, and the path by which it
    /// was found. A library's `$ORIGIN` comes from that path, and not from the target of a symlink.
    fn search(&self, requester: usize, name: &str) -> (Provider<'a>, String) {
        let Some(object) = self.object(requester) else { return self.on_host(name, None) };
        if name.contains('/') {
            return self.first_of(expand_origin(name, &self.loaded[requester].origin));
        }
        let found =
            self.first_of(self.folders(requester).iter().map(|folder| format!("{folder}/{name}")));
        let Provider::Missing(passed_over) = found.0 else { return found };
        if let Some(path) = self.preloads.and_then(|preloads| preloads(object.path, name)) {
            return self.first_of([path.to_owned()]);
        }
        let ended = passed_over
            .is_some_and(|path| matches!(self.file_system.open(path), Found::Unusable(_)));
        if ended || object.elf.dynamic.skips_system {
            found
        } else {
            self.on_host(name, passed_over)
        }
    }

    fn on_host(&self, name: &str, passed_over: Option<&'a str>) -> (Provider<'a>, String) {
        let provider = if self.file_system.host_library(name).is_some() {
            Provider::Host
        } else {
            Provider::Missing(passed_over)
        };
        (provider, String::new())
    }

    /// The folders that are searched for an object's dependencies and its `dlopen` calls, in order.
    pub fn folders(&self, requester: usize) -> Vec<String> {
        let Some(dynamic) = self.object(requester).map(|object| &object.elf.dynamic) else {
            return Vec::new();
        };
        let own = |index: usize| {
            let entries =
                self.object(index).into_iter().flat_map(|object| object.elf.dynamic.search_path());
            entries.filter_map(move |entry| expand_origin(entry, &self.loaded[index].origin))
        };
        let mut folders = Vec::new();
        // RPATH is inherited from the loading objects and the program. RUNPATH is not inherited,
        // and disables every RPATH.
        if dynamic.runpath.is_none() {
            let has_rpath = |index: &usize| {
                self.object(*index).is_some_and(|object| object.elf.dynamic.rpath.is_some())
            };
            folders.extend(self.ancestry(requester).chain([0]).filter(has_rpath).flat_map(own));
        }
        folders.extend_from_slice(self.file_system.library_path());
        if dynamic.runpath.is_some() {
            folders.extend(own(requester));
        }
        if !dynamic.skips_system {
            folders.extend_from_slice(self.file_system.system_folders());
        }
        folders
    }

    fn first_of(&self, paths: impl IntoIterator<Item = String>) -> (Provider<'a>, String) {
        let mut passed_over = None;
        for path in paths {
            match self.file_system.open(&path) {
                Found::Nothing => {}
                Found::Foreign(real) => passed_over = Some(real),
                Found::Unusable(real) => return (Provider::Missing(Some(real)), path),
                Found::File(object) => return (Provider::File(object), path),
            }
        }
        (Provider::Missing(passed_over), String::new())
    }
}

/// Expands `$ORIGIN` in a search path entry. `None` if the entry is relative to the working folder.
pub fn expand_origin(entry: &str, origin: &str) -> Option<String> {
    if entry.starts_with('/') {
        return Some(entry.to_owned());
    }
    let bare = entry
        .strip_prefix("$ORIGIN")
        .filter(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'));
    bare.or_else(|| entry.strip_prefix("${ORIGIN}")).map(|rest| format!("{origin}{rest}"))
}
