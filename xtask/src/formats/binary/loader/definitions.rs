//! Finds which file defines a symbol, in time that does not grow with the number of files.
//!
//! An index of every name would cost much for libraries as large as torch's, which few lookups
//! reach. So a file is searched by itself until that has cost as much as indexing it would.

use std::collections::HashMap;

use super::{Object, Process};
use crate::formats::binary::elf::Import;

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
