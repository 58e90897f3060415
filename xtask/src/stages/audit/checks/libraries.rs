//! The loader finds every library that a program or plug-in links.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{FileType, Packaging, View, file_name, shown};
use crate::formats::types::Glob;
use crate::stages::audit::linkage::Fault;

pub const DECLARE: &str =
    "ship it, or declare that the system provides it (--host-lib, or `bundle.host-libraries`)";
/// When more libraries than this are absent, they are reported in one finding.
const MAX_SEPARATE_FINDINGS: usize = 3;

// auditwheel and delvewheel put a hash in the name of each library that they copy in.
crate::sys::pattern!(RENAMED = r"-[0-9a-f]{8,}\.");

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let view = subject.view;
    let mut missing: BTreeMap<&str, BTreeMap<&str, &Vec<String>>> = BTreeMap::new();
    for (path, fault) in &subject.linkage.faults {
        let Fault::MissingLibrary { name, chain, ended_on } = fault else { continue };
        // Other checks report a file that is damaged or is for another CPU.
        let is_reported = |path: &String| {
            view.file_at(path).is_some_and(|file| match &file.content {
                FileType::Elf(binary) => !binary.elf.is_program(),
                other => matches!(other, FileType::Malformed(_) | FileType::Foreign(..)),
            })
        };
        if !ended_on.as_ref().is_some_and(is_reported) {
            missing.entry(name).or_default().entry(path).or_insert(chain);
        }
    }
    let (absent, mut separate): (Vec<_>, Vec<_>) =
        missing.into_iter().partition(|(name, _)| is_absent(view, name));
    let mut findings = Vec::new();
    // Many absent libraries usually have one cause, such as an SDK that the user must install.
    if absent.len() > MAX_SEPARATE_FINDINGS {
        let mut concerns = Vec::new();
        for (name, needers) in &absent {
            concerns.extend(needers.keys().map(|path| (*path, *name)));
        }
        let names = absent.iter().map(|(name, _)| name).join(", ");
        let paths = list(concerns.iter().map(|(path, _)| path));
        let message = format!("{names} are not in the bundle; needed by {paths}");
        let is_error = absent.iter().any(|(name, _)| has_no_other_source(subject, name));
        findings.push(error(concerns, message, DECLARE).error_if(is_error));
    } else {
        separate.splice(..0, absent);
    }
    for (name, needers) in separate {
        let chains =
            list(needers.values().map(|chain| format!("{} -> {name}", chain.join(" -> "))));
        let (state, remedy) = explain_missing(view, name);
        // A wheel's Python code may load a misplaced library in ways that the loader model misses.
        let is_misplaced = !is_absent(view, name)
            && !matches!(view.packaging, Packaging::Wheel | Packaging::LoneBinary);
        let found = error(
            needers.keys().map(|path| (path, name)),
            format!("{name} {state}; needed by {chains}"),
            remedy,
        );
        findings.push(found.error_if(is_misplaced || has_no_other_source(subject, name)));
    }
    Ok(findings)
}

/// Whether nothing outside the artifact could supply the library. Wheels and npm and conda packages
/// cannot declare a dependency on a GPU driver, so the driver is assumed to come from the system.
fn has_no_other_source(Subject { view, claims, policy, .. }: &Subject, name: &str) -> bool {
    let is_driver = Glob::any(&policy.libraries.drivers, name)
        && !matches!(view.packaging, Packaging::Bundle | Packaging::Deb);
    is_renamed(view, name) || !(claims.has_unknown_dependencies || is_driver)
}

/// Whether a wheel gave this library a unique name, so that no other package can supply it.
pub fn is_renamed(view: &View, name: &str) -> bool {
    view.packaging == Packaging::Wheel && RENAMED.is_match(name)
}

/// Whether the bundle has no file of this name at all, as opposed to a misplaced or unusable one.
fn is_absent(view: &View, name: &str) -> bool {
    !name.contains('/') && !view.entries.keys().any(|path| file_name(path) == name)
}

/// Why the loader does not find a library, and the remedy.
fn explain_missing(view: &View, name: &str) -> (String, &'static str) {
    if name.contains('/') {
        let state = "is linked by a path of the build machine".to_owned();
        return (state, "give that library a soname, and link again");
    }
    let Some(path) = view.entries.keys().find(|path| file_name(path) == name) else {
        return ("is not in the bundle".to_owned(), DECLARE);
    };
    if view.file_at(path).is_some_and(|file| file.binary().is_some()) {
        (
            format!("is at {}, where the loader does not look", shown(path)),
            "give the file that needs it a RUNPATH from $ORIGIN; if a launcher sets LD_LIBRARY_PATH, say so with --library-path",
        )
    } else {
        (
            format!("is not a library at {}", shown(path)),
            "ship the library itself; links must be stored as links",
        )
    }
}
