//! Symbol lookup: finds the file that defines each import.
//!
//! Searching every file for every import is slow, but so is indexing every name of libraries as
//! large as torch's, which few lookups reach. So a file is searched directly until the searches
//! have cost as much as indexing it would, and then it is added to a shared index.

use std::collections::{HashMap, HashSet};

use super::{Object, Process, Provider};
use crate::formats::binary::elf::{Import, VersionNeed};

/// Imports, grouped by the file that defined them in the first process that looked them up.
type ByDefiner<'a> = HashMap<Option<&'a str>, Vec<Import<'a>>>;

/// Caches the imports that a file's direct dependencies do not define, because hundreds of plug-ins
/// may each load the same large libraries.
#[derive(Default)]
pub struct Binder<'a> {
    definitions: Definitions<'a>,
    /// Keyed by the paths of the file and of its direct dependencies.
    left_by_needs: HashMap<Vec<&'a str>, ByDefiner<'a>>,
}

impl<'a> Binder<'a> {
    /// The non-weak imports of an object that no file in `scope` defines. Imports with a symbol
    /// version of a host library are not checked.
    pub fn unbound(
        &mut self,
        process: &Process<'a>,
        index: usize,
        scope: &mut Scope<'a>,
    ) -> Vec<Import<'a>> {
        let Some(object) = process.object(index) else { return Vec::new() };
        let needs = &process.loaded[index].needs;
        let key = [index].into_iter().chain(needs.iter().copied());
        let key = key.filter_map(|index| Some(process.object(index)?.path)).collect();
        let mut find = |scope: &mut Scope<'a>, import: &Import| {
            self.definitions.find(scope, object.path, import)
        };
        let left = self.left_by_needs.entry(key).or_insert_with(|| {
            let mut direct = Scope::of(process, needs);
            let mut left = ByDefiner::new();
            for import in process.imports_from_files(index, object) {
                if find(&mut direct, &import).is_none() {
                    left.entry(find(scope, &import)).or_default().push(import);
                }
            }
            left
        });
        let mut unbound = Vec::new();
        for (definer, imports) in left {
            if !definer.is_some_and(|path| scope.contains(path)) {
                unbound.extend(imports.iter().filter(|import| find(scope, import).is_none()));
            }
        }
        unbound
    }
}

impl<'a> Process<'a> {
    fn imports_from_files(&self, index: usize, object: Object<'a>) -> Vec<Import<'a>> {
        let dynamic = &object.elf.dynamic;
        let mut hosts: HashSet<&String> =
            dynamic.version_needs.values().map(|need| &need.library).collect();
        hosts.retain(|library| matches!(self.provider_for(index, library), Some(Provider::Host)));
        let is_from_host = |need: &VersionNeed| hosts.contains(&need.library);
        dynamic
            .imports()
            .filter(|import| !import.weak && !import.version.is_some_and(is_from_host))
            .collect()
    }

    /// The symbol versions that an object needs but its library does not define. Libraries with no
    /// versions at all are skipped.
    pub fn absent_versions(&self, index: usize) -> Vec<(&'a VersionNeed, Object<'a>)> {
        let Some(object) = self.object(index) else { return Vec::new() };
        let mut absent = Vec::new();
        for need in object.elf.dynamic.version_needs.values().filter(|need| !need.weak) {
            if let Some(Provider::File(library)) = self.provider_for(index, &need.library) {
                let defined = &library.elf.dynamic.version_definitions;
                if !defined.is_empty() && defined.values().all(|name| *name != need.name) {
                    absent.push((need, library));
                }
            }
        }
        absent
    }
}

/// The shared index of symbol definitions.
#[derive(Default)]
pub struct Definitions<'a> {
    /// The files that define each name, among those that have been indexed.
    by_name: HashMap<&'a [u8], Vec<Object<'a>>>,
    /// For each file's path, the number of direct searches left before the file is indexed.
    searches_left: HashMap<&'a str, usize>,
}

/// The files in which a symbol is looked for.
pub struct Scope<'a> {
    members: HashMap<&'a str, Object<'a>>,
    /// The members that must be searched directly. Indexed files are removed as they are noticed.
    to_search: Vec<Object<'a>>,
}

impl<'a> Scope<'a> {
    pub fn of(process: &Process<'a>, indexes: &[usize]) -> Self {
        let to_search: Vec<_> = indexes.iter().filter_map(|index| process.object(*index)).collect();
        Self { members: to_search.iter().map(|object| (object.path, *object)).collect(), to_search }
    }

    pub fn contains(&self, path: &str) -> bool {
        self.members.contains_key(path)
    }
}

impl<'a> Definitions<'a> {
    /// The path of some file of `scope` that satisfies this import of `importer`.
    pub fn find(
        &mut self,
        scope: &mut Scope<'a>,
        importer: &str,
        import: &Import,
    ) -> Option<&'a str> {
        let satisfies = |object: &Object| {
            !(import.copied && object.path == importer) && object.elf.dynamic.satisfies(import)
        };
        let mut next = 0;
        while let Some(&object) = scope.to_search.get(next) {
            if self.count_search(object) {
                scope.to_search.swap_remove(next);
            } else if satisfies(&object) {
                return Some(object.path);
            } else {
                next += 1;
            }
        }
        let named = self.by_name.get(import.name)?;
        let found = if named.len() < scope.members.len() {
            named.iter().find(|object| scope.contains(object.path) && satisfies(object))
        } else {
            scope.members.values().find(|object| satisfies(object))
        };
        found.map(|object| object.path)
    }

    /// Counts one search of a file, and indexes the file when its count runs out. Returns whether
    /// it is indexed.
    fn count_search(&mut self, object: Object<'a>) -> bool {
        let names = object.elf.dynamic.defined_names();
        let left = self.searches_left.entry(object.path).or_insert(names.len() + 1);
        if *left == 1 {
            for name in names {
                self.by_name.entry(name).or_default().push(object);
            }
        }
        *left = left.saturating_sub(1);
        *left == 0
    }
}
