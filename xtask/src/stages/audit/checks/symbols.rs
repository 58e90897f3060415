//! Every strong symbol, and every symbol version, is defined in the file's load scope.

use std::collections::{BTreeMap, BTreeSet};

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, error, list};
use crate::formats::artifact::{Defect, shown};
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
        let severity = group.iter().map(|(path, _)| subject.severity(defect(subject, path))).min();
        findings.push(error(concerns, message, REMEDY).with(severity.unwrap_or(Severity::Error)));
    }
    Ok(findings)
}

fn defect(Subject { view, linkage, .. }: &Subject, path: &str) -> Defect {
    let binary = view.file_at(path).and_then(|file| file.binary());
    if linkage.roots.iter().any(|root| root.role == Role::Extension && root.files.contains(&path)) {
        Defect::UndefinedInExtension
    } else if binary.is_some_and(|binary| binary.elf.is_program()) {
        Defect::Missing
    } else {
        Defect::UndefinedInLibrary
    }
}
