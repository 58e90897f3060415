//! The bundle has the files that are opened, started or compiled against only at run time. `ldd`
//! shows none of them.

use std::collections::BTreeSet;

use itertools::chain;

use super::libraries::missing_library;
use super::{Outcome, Subject, ctypes};
use crate::formats::artifact::finding::{Causes, error};
use crate::formats::artifact::{View, file_name, folder_of, shown};
use crate::formats::manifest::{Finding, Severity};
use crate::formats::recipe::CompilerDriver;
use crate::formats::types::{Glob, Values, Version};
use crate::stages::audit::linkage::Fault;

pub fn check(subject: &Subject) -> Outcome {
    let view = subject.view;
    let table = &subject.policy.runtime;
    let mut causes = Causes::default();
    for (path, fault) in &subject.linkage.faults {
        if let Fault::Unopened { name, why } = fault {
            let cause =
                format!("dlopen would not find {name}, which is needed because {why}; opened by");
            causes.add(
                missing_library(subject, name),
                path,
                name,
                cause,
                "add it to the bundle, in a folder of the RPATH or RUNPATH of the file that opens it",
            );
        }
    }
    let first = |pattern: &Glob| {
        view.entries
            .keys()
            .find(|path| pattern.matches(shown(path)) && view.file_at(path).is_some())
    };
    for rule in &table.files {
        let with: Option<Vec<_>> = rule.with.iter().map(first).collect();
        if let Some(path) = with.and_then(|paths| paths.first().copied())
            && first(&rule.needs).is_none()
        {
            let needs = rule.needs.to_string();
            causes.add(
                Severity::Error,
                path,
                file_name(&needs),
                format!("the bundle has no {needs}, which is needed because {}; needed by", rule.why),
                "add it to the bundle; if a pattern of `python.trim` removes it, narrow that pattern",
            );
        }
    }
    unversioned_names(view, &mut causes);
    ctypes::add_lost_names(subject, &mut causes);
    let mut findings = causes.findings();
    findings.extend(table.drivers.iter().flat_map(|rule| missing_compilers(view, rule)));
    if findings.is_empty() {
        super::require_binaries(subject)?;
    }
    Ok(findings)
}

/// Warns of a file that contains a name such as `libfoo.so` when the bundle has only `libfoo.so.1`.
/// It is not an error, because the string may never be used.
fn unversioned_names(view: &View, causes: &mut Causes) {
    let names = view.entries.keys().map(|path| file_name(path));
    let names: BTreeSet<_> = names.filter(|name| name.contains(".so")).collect();
    for (path, binary) in view.binaries() {
        for name in binary
            .strings
            .iter()
            .filter(|name| name.ends_with(".so") && !names.contains(name.as_str()))
        {
            let versioned = format!("{name}.");
            let dynamic = &binary.elf.dynamic;
            let mut known = chain!(&binary.strings, &dynamic.needed, &dynamic.soname);
            let is_number = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
            let has_sibling = names
                .range(versioned.as_str()..)
                .next()
                .is_some_and(|next| next.strip_prefix(&versioned).is_some_and(is_number));
            // A library that opens its own parts, as cuDNN does, adds its version to their names.
            let family = |name: &str| name.split(['_', '.']).next().map(str::to_owned);
            let is_own_part = binary.elf.dynamic.soname.as_deref().and_then(family) == family(name);
            if has_sibling && !is_own_part && !known.any(|other| other.starts_with(&versioned)) {
                let cause = format!(
                    "the bundle has {name}.N but no {name}, and these files may open it by that name"
                );
                let remedy = "if they do, add a symlink with that name beside the library";
                causes.add(Severity::Warning, path, name, cause, remedy);
            }
        }
    }
}

/// Reports compiler drivers, such as `clang`, that lack the real compiler that they start.
fn missing_compilers(view: &View, rule: &CompilerDriver) -> Vec<Finding> {
    let mut drivers: Vec<&str> = view
        .binaries()
        .filter(|(path, binary)| {
            rule.programs.iter().any(|name| name == file_name(path))
                && view.file_at(path).is_some_and(|file| file.size <= rule.largest.0)
                && !binary.elf.dynamic.needed.iter().any(|name| rule.whole.matches(name))
        })
        .map(|(path, _)| path)
        .collect();
    drivers.dedup_by_key(|path| folder_of(path));
    let check_driver = |driver: &str| {
        let folder = folder_of(driver);
        let versions = view.children(&format!("{folder}/{}", rule.versions));
        let newest =
            versions.iter().filter_map(|path| file_name(path).parse::<Version>().ok()).max();
        let major = newest.map_or("*".to_owned(), |version| version.major().to_string());
        let compiler: Glob = rule.compiler.fill(&Values::default().with("major", major)).ok()?;
        let runs = |path: &str| {
            view.resolve(path).is_some_and(|(real, entry)| {
                real != driver && entry.may_run() && entry.file().is_some_and(|file| file.size > 0)
            })
        };
        let is_there = view
            .children(folder)
            .iter()
            .any(|path| compiler.matches(file_name(path)) && runs(path));
        if is_there {
            return None;
        }
        let message = format!(
            "{} only starts {compiler}, which is the real compiler, and its folder has no such program",
            shown(driver)
        );
        let remedy = "keep that program when you trim the bundle; the number in its name changes with the SDK";
        Some(error([(driver, &compiler)], message, remedy))
    };
    drivers.into_iter().filter_map(check_driver).collect()
}
