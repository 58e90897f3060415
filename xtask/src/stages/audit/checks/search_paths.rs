//! RPATH and RUNPATH lead only into the bundle, wherever it is put and whatever the working folder.

use std::collections::BTreeMap;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Container, Defect, Packaging, folder_of};
use crate::formats::binary::loader::expand_origin;

const REMEDY: &str = "make every entry start with $ORIGIN and stay inside the bundle";

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let Subject { view, claims, .. } = subject;
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for (path, binary) in view.binaries() {
        for entry in binary.elf.dynamic.search_path() {
            let is_in_package =
                || view.container == Container::Deb && !view.children(entry).is_empty();
            let is_shared = view.packaging.is_installed_with_other_files();
            let cause = match expand_origin(entry, folder_of(path)) {
                None if entry.is_empty() => "an empty entry, which means the working folder",
                None => "an entry that depends on the working folder",
                Some(_) if entry.starts_with('/') && is_in_package() => continue,
                // Another Debian package may own this folder.
                Some(_)
                    if entry.starts_with("/usr/lib")
                        && view.packaging == Packaging::Deb
                        && !claims.is_own =>
                {
                    continue;
                }
                // conda rewrites its placeholder when it installs the package.
                Some(_) if entry.contains("_placehold") && view.packaging == Packaging::Conda => {
                    continue;
                }
                Some(_) if entry.starts_with('/') => "a folder of the build machine",
                Some(folder) if view.is_outside(&folder) && !is_shared => {
                    "an entry that leaves the bundle"
                }
                Some(_) => continue,
            };
            let entry = if entry.is_empty() { "(empty)" } else { entry };
            by_cause.entry(cause).or_default().push((path, entry));
        }
    }
    let mut findings = Vec::new();
    for (cause, concerns) in by_cause {
        let entries = list(concerns.iter().map(|(_, entry)| entry));
        let paths = list(concerns.iter().map(|(path, _)| path));
        let message = format!("the search path has {cause}: {entries}; in {paths}");
        findings
            .push(error(concerns, message, REMEDY).with(subject.severity(Defect::StraySearchPath)));
    }
    Ok(findings)
}
