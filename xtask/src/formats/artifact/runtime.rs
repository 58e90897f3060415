//! Reads a package of ours together with that of its runtime, as they are once installed.

use std::collections::btree_map::Entry as Slot;

use camino::{Utf8Path, Utf8PathBuf};

use super::{Kind, MemberProblem, View, shown};
use crate::formats::archive::deb::{RUNTIME_SUFFIX, runtime_needed};
use crate::sys::files;

impl View {
    /// The package of its runtime, if it has one and that lies beside `path`.
    pub(super) fn runtime_beside(&self, path: &Utf8Path) -> Option<Utf8PathBuf> {
        runtime_needed(&self.control)?;
        let (name, rest) = path.file_name()?.split_once('_')?;
        Some(files::parent(path).join(format!("{name}{RUNTIME_SUFFIX}_{rest}")))
            .filter(|path| path.is_file())
    }

    pub(super) fn add_runtime(&mut self, runtime: Self) {
        let (wanted, offered) = (runtime_needed(&self.control), runtime.control_field("Provides"));
        if offered == wanted {
            self.runtime = wanted;
        } else if let Some((name, _)) = runtime.stored_as.first() {
            self.damage.push((
                name.clone(),
                format!("{name} is not the runtime that this package depends on"),
            ));
        }
        for (path, entry) in runtime.entries {
            match self.entries.entry(path) {
                Slot::Vacant(slot) => drop(slot.insert(entry)),
                Slot::Occupied(own)
                    if matches!((&own.get().kind, &entry.kind), (Kind::Folder, Kind::Folder)) => {}
                Slot::Occupied(own) => self
                    .member_problems
                    .push((shown(own.key()).to_owned(), MemberProblem::Repeated)),
            }
        }
        self.member_problems.extend(runtime.member_problems);
        self.damage.extend(runtime.damage);
        self.stored_as.extend(runtime.stored_as);
    }
}
