//! The loader finds every library that a program or plug-in links.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Content, Packaging, View, file_name, shown};

use crate::formats::types::Glob;
use crate::stages::audit::linkage::Fault;

const ABSENT: &str = "is not in the bundle";
pub const DECLARE: &str =
    "ship it, or declare that the system provides it (--host-lib, or `bundle.host-libraries`)";
/// More missing libraries than this are one finding.
const MAX_APART: usize = 3;

// auditwheel and delvewheel put a hash in the name of each library that they copy in.
crate::sys::pattern!(RENAMED = r"-[0-9a-f]{8,}\.");

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let view = subject.view;
    let mut missing: BTreeMap<&str, BTreeMap<&str, &Vec<String>>> = BTreeMap::new();
    for (path, fault) in &subject.linkage.faults {
        let Fault::MissingLibrary { name, chain, ended_on } = fault else { continue };
        // A damaged file, or one for another CPU, has a finding of its own.
        let is_reported = |path: &String| {
            view.file_at(path).is_some_and(|file| match &file.content {
                Content::Elf(binary) => !binary.elf.is_program(),
                other => matches!(other, Content::Malformed(_) | Content::Foreign(..)),
            })
        };
        if !ended_on.as_ref().is_some_and(is_reported) {
            missing.entry(name).or_default().entry(path).or_insert(chain);
        }
    }
    let is_absent = |(name, _): &(&str, _)| explain_missing(view, name).0 == ABSENT;
    let (absent, mut apart): (Vec<_>, Vec<_>) = missing.into_iter().partition(is_absent);
    let mut findings = Vec::new();
    // So many have one cause, such as an SDK that the user is to install.
    if absent.len() > MAX_APART {
        let concerns = || {
            absent.iter().flat_map(|(name, needers)| needers.keys().map(move |path| (*path, *name)))
        };
        let (names, paths) = (
            absent.iter().map(|(name, _)| name).join(", "),
            list(concerns().map(|(path, _)| path)),
        );
        let found =
            error(concerns(), format!("{names} are not in the bundle; needed by {paths}"), DECLARE);
        findings.push(
            found.error_if(absent.iter().any(|(name, _)| has_no_other_source(subject, name))),
        );
    } else {
        apart.splice(..0, absent);
    }
    for (name, needers) in apart {
        let chains =
            list(needers.values().map(|chain| format!("{} -> {name}", chain.join(" -> "))));
        let (state, remedy) = explain_missing(view, name);
        // A wheel's Python code may load a misplaced library in ways that the model does not know.
        let is_misplaced =
            state != ABSENT && !matches!(view.packaging, Packaging::Wheel | Packaging::LoneBinary);
        let found = error(
            needers.keys().map(|path| (path, name)),
            format!("{name} {state}; needed by {chains}"),
            remedy,
        );
        findings.push(found.error_if(is_misplaced || has_no_other_source(subject, name)));
    }
    Ok(findings)
}

/// Wheels and packages of npm and conda have no way to depend on a GPU's driver.
fn has_no_other_source(Subject { view, claims, policy, .. }: &Subject, name: &str) -> bool {
    let is_driver = Glob::any(&policy.libraries.drivers, name)
        && !matches!(view.packaging, Packaging::Bundle | Packaging::Deb);
    is_renamed(view, name) || !(claims.has_unknown_dependencies || is_driver)
}

/// No other package can have a library of this name.
pub fn is_renamed(view: &View, name: &str) -> bool {
    view.packaging == Packaging::Wheel && RENAMED.is_match(name)
}

fn explain_missing(view: &View, name: &str) -> (String, &'static str) {
    let mut same_name = view.entries.keys().filter(|path| file_name(path) == file_name(name));
    match same_name.next().map(|path| (shown(path), view.file_at(path))) {
        _ if name.contains('/') => (
            "is linked by a path of the build machine".to_owned(),
            "give that library a soname, and link again",
        ),
        Some((path, Some(file))) if file.binary().is_some() => (
            format!("is at {path}, where the loader does not look"),
            "give the file that needs it a RUNPATH from $ORIGIN; if a launcher sets LD_LIBRARY_PATH, say so with --library-path",
        ),
        Some((path, _)) => (
            format!("is not a library at {path}"),
            "ship the library itself; links must be stored as links",
        ),
        None => (ABSENT.to_owned(), DECLARE),
    }
}
