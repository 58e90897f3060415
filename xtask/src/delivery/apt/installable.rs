//! The checks that run before an index is published: every package's file exists, and `apt install`
//! can resolve every dependency on another package of the repository.

use std::collections::BTreeSet;

use super::current::Stored;
use super::index::Entry;
use super::update::Update;
use crate::formats::archive::deb::{self, Dependency};
use crate::sys::{Result, fault};

/// Checks each file's size, and its digest if the store reports one. With `reads_files`, it also
/// hashes the files for which the store reports none.
pub fn require_files(update: &Update, stored: &Stored, reads_files: bool) -> Result<()> {
    for entry in
        update.index.entries().filter(|entry| !update.local_files.contains_key(&entry.filename))
    {
        let Some(file) = stored.files.get(&entry.filename) else {
            return Err(entry.fault("is missing"));
        };
        let checks_digest = reads_files || file.sha256.is_some();
        if file.size != Some(entry.size)
            || (checks_digest && stored.store.digest(file)? != entry.sha256)
        {
            return Err(entry.fault("has different contents"));
        }
    }
    Ok(())
}

pub fn require_dependencies(update: &Update) -> Result<()> {
    let index = &update.index;
    let formers = update.history.0.iter().map(|former| &former.package);
    let ours: BTreeSet<_> = index.entries().map(|entry| &entry.package).chain(formers).collect();
    for entry in index.entries() {
        let refuse = |need: &str| {
            Err(fault!("apt could not install {entry}, which needs {need}")
                .help(format!("add the release folder that has it, or use `--remove {entry}`")))
        };
        let may_be_met = |need: &Dependency| {
            !ours.contains(&need.package) || index.entries().any(|other| meets(other, need, entry))
        };
        for alternatives in deb::relations(&entry.field("Depends").unwrap_or_default()) {
            if !alternatives.iter().any(may_be_met) {
                return refuse(&format!(
                    "a version of {} that is not in the repository",
                    alternatives[0].package
                ));
            }
        }
        if entry.runtime_needed().is_none() {
            continue;
        }
        // apt considers only the highest version of a runtime, and later removals can make any
        // engine the highest one.
        let Some(runtime) = index.runtime_of(entry) else {
            return refuse("a runtime that is not in the repository");
        };
        let is_between = |other: &&Entry| {
            other.compare_version(runtime).is_gt() && other.compare_version(entry).is_le()
        };
        if let Some(other) = index.versions_of(&runtime.package, &runtime.arch).find(is_between) {
            return refuse(&format!("{runtime}, but apt would choose the later {other}"));
        }
    }
    Ok(())
}

fn meets(other: &Entry, need: &Dependency, dependent: &Entry) -> bool {
    let is_for_arch =
        other.arch == dependent.arch || other.arch == "all" || dependent.arch == "all";
    other.package == need.package && is_for_arch && need.allows(&other.version)
}
