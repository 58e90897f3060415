//! Symbol lookup.

use std::collections::{HashMap, HashSet};

use super::definitions::{Definitions, Scope};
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
