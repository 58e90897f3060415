//! The loader finds every library that a program or plug-in links.

use std::collections::BTreeMap;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Content, View, file_name, shown};
use crate::stages::audit::linkage::Fault;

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
    let finding = |(name, needers): (&str, BTreeMap<&str, &Vec<String>>)| {
        let chains =
            list(needers.values().map(|chain| format!("{} -> {name}", chain.join(" -> "))));
        let (state, remedy) = explain_missing(view, name);
        error(
            needers.keys().map(|path| (path, name)),
            format!("{name} {state}; needed by {chains}"),
            remedy,
        )
    };
    Ok(missing.into_iter().map(finding).collect())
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
        None => (
            "is not in the bundle".to_owned(),
            "ship it, or declare that the system provides it (--host-lib, or `bundle.host-libraries`)",
        ),
    }
}
