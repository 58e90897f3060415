//! Symbol lookup.

use std::collections::HashMap;

use super::{Object, Process, Provider};
use crate::binary::elf::{Import, VersionNeed};

/// Remembers what each file's direct needs leave unbound, since hundreds of plug-ins may each
/// load the same large libraries.
#[derive(Default)]
pub struct Binder<'a> {
    left_by_needs: HashMap<Vec<&'a str>, Vec<Import<'a>>>,
}

impl<'a> Binder<'a> {
    /// The strong imports of an object that no file in `scope` defines. Those that name a version
    /// of a host library are left to the host.
    pub fn unbound(
        &mut self,
        process: &Process<'a>,
        index: usize,
        scope: &[usize],
    ) -> Vec<Import<'a>> {
        let Some(object) = process.object(index) else { return Vec::new() };
        let objects = |indexes: &[usize]| -> Vec<Object<'a>> {
            indexes.iter().filter_map(|index| process.object(*index)).collect()
        };
        let defined_in = |providers: &[Object], import: &Import| {
            providers.iter().any(|provider| {
                !(import.copied && provider.path == object.path)
                    && provider.elf.dynamic.satisfies(import)
            })
        };
        let direct = objects(&process.loaded[index].needs);
        let key = [object.path].into_iter().chain(direct.iter().map(|need| need.path)).collect();
        let left = self.left_by_needs.entry(key).or_insert_with(|| {
            let from_host = |need: &VersionNeed| {
                matches!(process.provider_for(index, &need.library), Some(Provider::Host))
            };
            let strong = object
                .elf
                .dynamic
                .imports()
                .filter(|import| !import.weak && !import.version.is_some_and(from_host));
            strong.filter(|import| !defined_in(&direct, import)).collect()
        });
        let everything = objects(scope);
        left.iter().filter(|import| !defined_in(&everything, import)).copied().collect()
    }
}

impl<'a> Process<'a> {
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
