//! Moves the findings that a recipe or `--waive` accepts from a report's findings to its waived
//! list.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::formats::artifact::{Claims, finding};
use crate::formats::manifest::{AuditReport, Finding, Waived};

/// A finding is waived only if all of its files and subjects are, so a waiver cannot hide a new
/// problem. A waiver that matches nothing becomes a finding itself.
pub fn apply(report: &mut AuditReport, claims: &Claims) {
    let folder =
        claims.package_folder.as_ref().map(|folder| format!("{folder}/")).unwrap_or_default();
    // The index of each waiver that matched, with the subject that it matched.
    let mut used = BTreeSet::new();
    for mut found in std::mem::take(&mut report.findings) {
        let mut reasons = BTreeSet::new();
        let mut uncovered = found.concerns.clone();
        uncovered.retain(|(path, subject)| {
            let path = path.strip_prefix(&folder).unwrap_or(path);
            let mut is_covered = false;
            for (index, waiver) in claims.waivers.iter().enumerate() {
                if waiver.check.as_str() == found.check
                    && waiver.path.matches(path)
                    && waiver.subjects.iter().any(|each| each.as_str() == subject)
                {
                    used.insert((index, subject.clone()));
                    reasons.insert(waiver.reason.as_str());
                    is_covered = true;
                }
            }
            for (check, files) in &claims.broad_waivers {
                if check.as_str() == found.check && files.matches(path) {
                    reasons.insert("It was named with --waive.");
                    is_covered = true;
                }
            }
            !is_covered
        });
        if reasons.is_empty() {
            report.findings.push(found);
        } else if uncovered.is_empty() {
            report.waived.push(Waived { finding: found, reason: reasons.into_iter().join(" ") });
        } else {
            let rest = uncovered.iter().map(|(path, subject)| format!("{subject} in {path}"));
            found.message += &format!("; no waiver covers {}", finding::list(rest));
            let path = uncovered[0].0.clone();
            report.findings.push(Finding { path, concerns: uncovered, ..found });
        }
    }

    // A package has fewer findings to waive than its archive, so only the archive's audit reports
    // stale waivers.
    if claims.package_folder.is_none() {
        report_stale(report, claims, &used);
    }
}

fn report_stale(report: &mut AuditReport, claims: &Claims, used: &BTreeSet<(usize, String)>) {
    for (index, waiver) in claims.waivers.iter().enumerate() {
        let subjects = waiver.subjects.iter();
        let stale: Vec<_> =
            subjects.filter(|subject| !used.contains(&(index, subject.to_string()))).collect();
        if stale.is_empty() || waiver.optional {
            continue;
        }
        let message =
            format!("the waiver of {} for {} matches nothing", waiver.check, finding::list(&stale));
        let concerns = stale.iter().map(|each| (waiver.path.to_string(), each));
        let found = finding::error(concerns, message, "remove it from `audit.waivers`");
        report.findings.push(Finding { check: "waivers".to_owned(), ..found });
    }
}
