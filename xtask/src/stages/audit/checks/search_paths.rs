//! RPATH and RUNPATH lead only into the bundle, wherever it is put and whatever the working folder.

use std::collections::BTreeMap;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Container, Packaging, folder_of};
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
            let is_shared = view.packaging.has_neighbours();
            let cause = match expand_origin(entry, folder_of(path)) {
                None if entry.is_empty() => "an empty entry, which means the working folder",
                None => "an entry that depends on the working folder",
                Some(_) if entry.starts_with('/') && is_in_package() => continue,
                // Another package may own it; or it is rewritten as the package is installed.
                Some(_)
                    if entry.starts_with("/usr/lib")
                        && view.packaging == Packaging::Deb
                        && !claims.is_own =>
                {
                    continue;
                }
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
    // A package still loads. Whether it finds its libraries is for another check to say.
    let finding = |(cause, concerns): (&str, Vec<(&str, &str)>)| {
        let (entries, paths) =
            (list(concerns.iter().map(|each| each.1)), list(concerns.iter().map(|each| each.0)));
        let message = format!("the search path has {cause}: {entries}; in {paths}");
        error(concerns, message, REMEDY).error_if(
            claims.is_own || !view.packaging.has_neighbours() || view.packaging == Packaging::Deb,
        )
    };
    Ok(by_cause.into_iter().map(finding).collect())
}
