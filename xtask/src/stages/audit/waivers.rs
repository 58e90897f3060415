//! Sets aside the findings that a recipe has accepted.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::formats::artifact::{Claims, finding};
use crate::formats::manifest::{AuditReport, Finding, Waived};
use crate::formats::types::{Glob, Name};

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
            let is_named =
                |(check, files): &(Name, Glob)| **check == found.check && files.matches(path);
            let is_waived = claims.broad_waivers.iter().any(is_named);
            reasons.extend(is_waived.then_some("It was named with --waive."));
            covering.is_empty() && !is_waived
        });
        if reasons.is_empty() {
            report.findings.push(found);
        } else if open.is_empty() {
            report.waived.push(Waived { finding: found, reason: reasons.into_iter().join(" ") });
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
        let is_stale = |subject: &&_| !used.contains(&(index, format!("{subject}")));
        let stale = Vec::from_iter(waiver.subjects.iter().filter(is_stale));
        if stale.is_empty() || waiver.optional {
            continue;
        }
        let message =
            format!("the waiver of {} for {} matches nothing", waiver.check, finding::list(&stale));
        let concerns = stale.iter().map(|each| (waiver.path.to_string(), each));
        let found = finding::error(concerns, message, "take it out of `audit.waivers`");
        report.findings.push(Finding { check: "waivers".to_owned(), ..found });
    }
}
