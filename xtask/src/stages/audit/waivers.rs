//! Sets aside the findings that a recipe has accepted.

use std::collections::BTreeSet;

use crate::formats::artifact::{Claims, finding};
use crate::formats::manifest::{AuditReport, Finding, Waived};

/// A finding is waived only if each of its files and subjects is, so a waiver never hides news.
pub fn apply(report: &mut AuditReport, claims: &Claims) {
    let folder =
        claims.package_folder.as_ref().map(|folder| format!("{folder}/")).unwrap_or_default();
    let mut used = BTreeSet::new();
    for mut found in std::mem::take(&mut report.findings) {
        let mut reasons = BTreeSet::new();
        let mut open = found.concerns.clone();
        open.retain(|(path, subject)| {
            let path = path.strip_prefix(&folder).unwrap_or(path);
            let covering = claims.waivers.iter().enumerate().filter(|(_, waiver)| {
                *waiver.check == found.check
                    && waiver.path.matches(path)
                    && waiver.subjects.iter().any(|each| **each == **subject)
            });
            let covering: Vec<_> = covering.collect();
            used.extend(covering.iter().map(|(index, _)| (*index, subject.clone())));
            reasons.extend(covering.iter().map(|(_, waiver)| &*waiver.reason));
            covering.is_empty()
        });
        if reasons.is_empty() {
            report.findings.push(found);
        } else if open.is_empty() {
            report
                .waived
                .push(Waived { finding: found, reason: Vec::from_iter(reasons).join(" ") });
        } else {
            let rest =
                finding::list(open.iter().map(|(path, subject)| format!("{subject} in {path}")));
            found.message += &format!("; no waiver covers {rest}");
            report.findings.push(Finding { path: open[0].0.clone(), concerns: open, ..found });
        }
    }

    // A package has fewer checks to waive than its archive, which answers for stale waivers.
    for (index, waiver) in
        claims.waivers.iter().enumerate().filter(|_| claims.package_folder.is_none())
    {
        let stale: Vec<_> = waiver
            .subjects
            .iter()
            .filter(|each| !used.contains(&(index, each.to_string())))
            .collect();
        if stale.is_empty() || waiver.optional {
            continue;
        }
        let message =
            format!("the waiver of {} for {} matches nothing", waiver.check, finding::list(&stale));
        let found = finding::error(
            stale.iter().map(|each| (waiver.path.to_string(), each)),
            message,
            "take it out of `audit.waivers`",
        );
        report.findings.push(Finding { check: "waivers".to_owned(), ..found });
    }
}
