//! The order in which the loader looks for a library.

use super::{Found, Process, Provider};

impl<'a> Process<'a> {
    /// Returns what provides `name`, and the path by which it was found. That path, not the
    /// target of a link, gives a library its `$ORIGIN`.
    pub(super) fn search(&self, asker: usize, name: &str) -> (Provider<'a>, String) {
        let Some(object) = self.object(asker) else { return self.on_host(name, None) };
        if name.contains('/') {
            return self.first_of(expand_origin(name, &self.loaded[asker].origin));
        }
        let found =
            self.first_of(self.folders(asker).iter().map(|folder| format!("{folder}/{name}")));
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

    /// The folders in which an object's needs, and its calls of dlopen, are sought.
    pub fn folders(&self, asker: usize) -> Vec<String> {
        let Some(dynamic) = self.object(asker).map(|object| &object.elf.dynamic) else {
            return Vec::new();
        };
        let own = |index: usize| {
            let entries =
                self.object(index).into_iter().flat_map(|object| object.elf.dynamic.search_path());
            entries.filter_map(move |entry| expand_origin(entry, &self.loaded[index].origin))
        };
        let mut folders = Vec::new();
        // RPATH is inherited, from the program too. A RUNPATH is not, and shuts every RPATH out.
        if dynamic.runpath.is_none() {
            let has_rpath = |index: &usize| {
                self.object(*index).is_some_and(|object| object.elf.dynamic.rpath.is_some())
            };
            folders.extend(self.ancestry(asker).chain([0]).filter(has_rpath).flat_map(own));
        }
        folders.extend_from_slice(self.file_system.library_path());
        if dynamic.runpath.is_some() {
            folders.extend(own(asker));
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

/// An entry of a search path as a path. `None` if it depends on the working folder.
pub fn expand_origin(entry: &str, origin: &str) -> Option<String> {
    if entry.starts_with('/') {
        return Some(entry.to_owned());
    }
    let bare = entry
        .strip_prefix("$ORIGIN")
        .filter(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'));
    bare.or_else(|| entry.strip_prefix("${ORIGIN}")).map(|rest| format!("{origin}{rest}"))
}
