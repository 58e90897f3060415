//! The loader finds every library that a program or plug-in links.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Defect, FileType, Packaging, View, file_name, shown};
use crate::formats::manifest::Severity;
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
        let severity = absent.iter().map(|(name, _)| missing_library(subject, name)).min();
        findings.push(error(concerns, message, DECLARE).with(severity.unwrap_or(Severity::Error)));
    } else {
        separate.splice(..0, absent);
    }
    for (name, needers) in separate {
        let chains =
            list(needers.values().map(|chain| format!("{} -> {name}", chain.join(" -> "))));
        let (state, remedy) = explain_missing(subject, name);
        let mut severity = missing_library(subject, name);
        if !is_absent(view, name) && !Glob::any(&subject.policy.libraries.drivers, name) {
            severity = severity.min(subject.severity(Defect::Misplaced));
        }
        let found = error(
            needers.keys().map(|path| (path, name)),
            format!("{name} {state}; needed by {chains}"),
            remedy,
        );
        findings.push(found.with(severity));
    }
    Ok(findings)
}

/// How serious it is that a library or DLL is neither in the artifact nor declared.
pub fn missing_library(subject: &Subject, name: &str) -> Severity {
    let Subject { view, claims, policy, .. } = subject;
    let drivers =
        [&policy.libraries.drivers, &policy.windows.drivers, &policy.windows.driver_loaders];
    if is_renamed(view, name) || claims.other_versions.contains_key(name) {
        Severity::Error
    } else if drivers.iter().any(|names| Glob::any(names, name)) {
        subject.severity(Defect::MissingDriver)
    } else {
        subject.severity(Defect::Missing)
    }
}

/// Whether a wheel gave this library a unique name, so that no other package can supply it.
fn is_renamed(view: &View, name: &str) -> bool {
    view.packaging == Packaging::Wheel && RENAMED.is_match(name)
}

/// Whether the bundle has no file of this name at all, as opposed to a misplaced or unusable one.
fn is_absent(view: &View, name: &str) -> bool {
    !name.contains('/') && !view.entries.keys().any(|path| file_name(path) == name)
}

/// Why the loader does not find a library, and the remedy.
fn explain_missing(Subject { view, claims, .. }: &Subject, name: &str) -> (String, &'static str) {
    if let Some(package) = claims.other_versions.get(name) {
        let state = format!("is not in {package}, which holds another version of the library");
        return (state, "depend on the package of the version that the files were linked with");
    }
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
