//! RPATH and RUNPATH lead only into the bundle, wherever it is put and whatever the working folder.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{Container, folder_of};
use crate::formats::binary::loader::expand_origin;
use crate::formats::manifest::Severity;

const REMEDY: &str = "make every entry start with $ORIGIN and stay inside the bundle";

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let view = subject.view;
    let mut causes = Causes::default();
    for (path, binary) in view.binaries() {
        for entry in binary.elf.dynamic.search_path() {
            let is_in_package =
                || view.container == Container::Deb && !view.children(entry).is_empty();
            let cause = match expand_origin(entry, folder_of(path)) {
                None if entry.is_empty() => {
                    "the search path has an empty entry, which means the working folder".to_owned()
                }
                None => format!("the search path has {entry}, which depends on the working folder"),
                Some(_) if entry.starts_with('/') && !is_in_package() => {
                    format!("the search path has {entry}, a folder of the build machine")
                }
                Some(folder) if view.is_outside(&folder) => {
                    format!("the search path has {entry}, which leaves the bundle")
                }
                Some(_) => continue,
            };
            causes.add(
                Severity::Error,
                path,
                if entry.is_empty() { "(empty)" } else { entry },
                cause,
                REMEDY,
            );
        }
    }
    Ok(causes.findings())
}
