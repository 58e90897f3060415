//! Every strong symbol, and every symbol version, is defined in the file's load scope.

use std::collections::{BTreeMap, BTreeSet};

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, error, list};
use crate::formats::artifact::shown;
use crate::formats::manifest::Severity;
use crate::stages::audit::linkage::Fault;

const REMEDY: &str = "build it against the very libraries that the bundle ships";

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let mut causes = Causes::default();
    let mut undefined: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (path, fault) in &subject.linkage.faults {
        match fault {
            Fault::UndefinedSymbol { name } => {
                undefined.entry(path).or_default().insert(name);
            }
            Fault::AbsentVersion { library, version } => causes.add(
                Severity::Error,
                path,
                version,
                format!("{library} lacks the version {version}, needed by"),
                REMEDY,
            ),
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
        let message = format!(
            "undefined in {}: {}",
            list(group.iter().map(|(path, _)| shown(path))),
            list(&symbols)
        );
        let concerns = group
            .iter()
            .flat_map(|(path, symbols)| symbols.iter().map(move |symbol| (path, symbol)));
        findings.push(error(concerns, message, REMEDY));
    }
    Ok(findings)
}
