//! Symbol lookup.

use std::collections::{HashMap, HashSet};

use super::{Object, Process, Provider};
use crate::formats::binary::elf::{Import, VersionNeed};

/// Imports, by the path of the file that defined them in the first process that had them.
type ByDefiner<'a> = HashMap<Option<&'a str>, Vec<Import<'a>>>;

/// Remembers what each file's direct needs leave unbound, since hundreds of plug-ins may each
/// load the same large libraries.
#[derive(Default)]
pub struct Binder<'a> {
    definitions: Definitions<'a>,
    /// By the paths of the file and of its direct needs.
    left_by_needs: HashMap<Vec<&'a str>, ByDefiner<'a>>,
}

impl<'a> Binder<'a> {
    /// The strong imports of an object that no file in `scope` defines. Those that name a version
    /// of a host library are left to the host.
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
            let (mut direct, mut left) = (Scope::of(process, needs), ByDefiner::new());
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
        let mut hosts =
            HashSet::<&String>::from_iter(dynamic.version_needs.values().map(|need| &need.library));
        hosts.retain(|library| matches!(self.provider_for(index, library), Some(Provider::Host)));
        let is_hosts = |need: &VersionNeed| hosts.contains(&need.library);
        dynamic
            .imports()
            .filter(|import| !import.weak && !import.version.is_some_and(is_hosts))
            .collect()
    }

    /// The versions that an object needs from a file which has versions, but not those.
    pub fn absent_versions(&self, index: usize) -> Vec<(&'a VersionNeed, Object<'a>)> {
        let needs = self
            .object(index)
            .into_iter()
            .flat_map(|object| object.elf.dynamic.version_needs.values());
        let absent = needs.filter(|need| !need.weak).filter_map(|need| {
            let Some(Provider::File(library)) = self.provider_for(index, &need.library) else {
                return None;
            };
            let defined = &library.elf.dynamic.version_definitions;
            (!defined.is_empty() && defined.values().all(|name| *name != need.name))
                .then_some((need, library))
        });
        absent.collect()
    }
}

// Finds which file defines a symbol, in time that does not grow with the number of files.
//
// An index of every name would cost much for libraries as large as torch's, which few lookups
// reach. So a file is searched by itself until that has cost as much as indexing it would.

#[derive(Default)]
pub struct Definitions<'a> {
    /// The files that define each name, among those that have been indexed.
    by_name: HashMap<&'a [u8], Vec<Object<'a>>>,
    /// By path: how many more searches there may be before it is indexed.
    searches_left: HashMap<&'a str, usize>,
}

/// The files in which a symbol is looked for.
pub struct Scope<'a> {
    members: HashMap<&'a str, Object<'a>>,
    /// Includes each member that is not indexed.
    to_search: Vec<Object<'a>>,
}

impl<'a> Scope<'a> {
    pub fn of(process: &Process<'a>, indexes: &[usize]) -> Self {
        let to_search = Vec::from_iter(indexes.iter().filter_map(|index| process.object(*index)));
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

    /// Returns whether the file is in the index now.
    fn count_search(&mut self, object: Object<'a>) -> bool {
        let names = object.elf.dynamic.defined_names();
        let left = self.searches_left.entry(object.path).or_insert(names.len() + 1);
        if *left == 1 {
            names.for_each(|name| self.by_name.entry(name).or_default().push(object));
        }
        *left = left.saturating_sub(1);
        *left == 0
    }
}
