//! What must hold before an index is signed: each file is there, and `apt install` can resolve what
//! each package needs of ours.

use std::collections::BTreeSet;

use super::current::Stored;
use super::index::Entry;
use super::update::Update;
use crate::formats::archive::deb::{self, Dependency};
use crate::sys::{Result, fault};

/// With `reads_files`, it takes no store's word for a digest.
pub fn require_files(update: &Update, stored: &Stored, reads_files: bool) -> Result<()> {
    for entry in update.index.entries().filter(|entry| !update.given.contains_key(&entry.place)) {
        let Some(file) = stored.files.get(&entry.place) else {
            return Err(entry.fault("is missing"));
        };
        let is_known = reads_files || file.sha256.is_some();
        if file.size != Some(entry.size) || (is_known && stored.store.digest(file)? != entry.sha256)
        {
            return Err(entry.fault("has other bytes"));
        }
    }
    Ok(())
}

pub fn require_dependencies(update: &Update) -> Result<()> {
    let index = &update.index;
    let formers = update.history.0.iter().map(|former| &former.package);
    let ours = BTreeSet::from_iter(index.entries().map(|entry| &entry.package).chain(formers));
    for entry in index.entries() {
        let refuse = |need: &str| {
            Err(fault!("apt could not install {entry}, which needs {need}")
                .help(format!("name its release folder too, or give `--remove {entry}`")))
        };
        let may_be_met = |need: &Dependency| {
            !ours.contains(&need.package) || index.entries().any(|other| meets(other, need, entry))
        };
        for alternatives in deb::relations(&entry.field("Depends").unwrap_or_default()) {
            if !alternatives.iter().any(may_be_met) {
                return refuse(&format!(
                    "a version of {} that is not there",
                    alternatives[0].package
                ));
            }
        }
        if entry.runtime_needed().is_none() {
            continue;
        }
        // apt considers only the highest version of a runtime, and removals can make any engine the highest.
        let Some(runtime) = index.runtime_of(entry) else {
            return refuse("a runtime that is not there");
        };
        let is_between = |other: &&Entry| {
            other.compare_version(runtime).is_gt() && other.compare_version(entry).is_le()
        };
        if let Some(other) = index.versions_of(&runtime.package, &runtime.arch).find(is_between) {
            return refuse(&format!("{runtime}, while {other} is a later one"));
        }
    }
    Ok(())
}

fn meets(other: &Entry, need: &Dependency, dependent: &Entry) -> bool {
    let is_for_arch =
        other.arch == dependent.arch || [&other.arch, &dependent.arch].contains(&&"all".to_owned());
    other.package == need.package && is_for_arch && need.allows(&other.version)
}
