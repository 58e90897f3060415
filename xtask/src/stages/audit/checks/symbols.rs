//! Every strong symbol, and every symbol version, is defined in the file's load scope.

use std::collections::{BTreeMap, BTreeSet};

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, error, list};
use crate::formats::artifact::{Packaging, shown};
use crate::formats::manifest::Severity;
use crate::stages::audit::linkage::{Fault, Role};

const REMEDY: &str = "build it against the same libraries that the bundle ships";

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let mut causes = Causes::default();
    let mut undefined: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (path, fault) in &subject.linkage.faults {
        match fault {
            Fault::UndefinedSymbol { name } => {
                undefined.entry(path).or_default().insert(name);
            }
            Fault::AbsentVersion { library, version } => {
                let cause = format!("{library} lacks the version {version}, needed by");
                causes.add(Severity::Error, path, version, cause, REMEDY);
            }
            _ => {}
        }
    }
    let mut findings = causes.findings();
    // Files that lack the same symbol have the same cause.
    while let Some((path, mut symbols)) = undefined.pop_first() {
        let mut group = vec![(path, symbols.clone())];
        while let Some(next) = undefined
            .iter()
            .find(|(_, others)| !others.is_disjoint(&symbols))
            .map(|(path, _)| *path)
        {
            let others = undefined.remove(next).unwrap_or_default();
            symbols.extend(&others);
            group.push((next, others));
        }
        let paths = list(group.iter().map(|(path, _)| shown(path)));
        let message = format!("undefined in {paths}: {}", list(&symbols));
        let concerns = group
            .iter()
            .flat_map(|(path, symbols)| symbols.iter().map(move |symbol| (path, symbol)));
        // In a package, a library's symbols may come from another package: from the program that
        // opens it, or from a library that was opened earlier.
        let is_program = |path: &str| {
            subject
                .view
                .file_at(path)
                .and_then(|file| file.binary())
                .is_some_and(|binary| binary.elf.is_program())
        };
        let is_extension = |path: &str| {
            subject
                .linkage
                .roots
                .iter()
                .any(|root| root.role == Role::Extension && root.files.contains(&path))
        };
        let is_self_contained = !subject.claims.has_unknown_dependencies;
        let is_error = |path: &str| match subject.view.packaging {
            Packaging::Deb | Packaging::Conda => {
                is_self_contained && (is_program(path) || is_extension(path))
            }
            Packaging::Npm => is_self_contained || is_extension(path),
            _ => is_self_contained,
        };
        findings.push(
            error(concerns, message, REMEDY).error_if(group.iter().any(|(path, _)| is_error(path))),
        );
    }
    Ok(findings)
}
