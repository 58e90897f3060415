//! Finds what would break a bundle where it lands. Nothing in the bundle is run, and none of this
//! machine's libraries is looked at. `docs/checks.md` describes each check.

mod checks;
mod claims;
mod finding;
mod linkage;
mod view;
mod waivers;

use camino::Utf8Path;

pub use self::claims::Claims;
use self::linkage::Linkage;
use self::view::View;
use crate::error::Result;
use crate::manifest::{AuditReport, CheckResult, Finding, Status};
use crate::recipe::Policy;

/// All that a check may look at.
struct Subject<'a> {
    view: &'a View,
    claims: &'a Claims,
    policy: &'a Policy,
    linkage: Linkage<'a>,
}

pub fn audit(path: &Utf8Path, claims: &Claims, policy: &Policy) -> Result<AuditReport> {
    let view = View::open(path)?;
    let sdk = linkage::read_sdk(&claims.sdk_libraries)?;
    let subject =
        Subject { view: &view, claims, policy, linkage: Linkage::of(&view, &sdk, claims, policy) };

    let mut report = AuditReport {
        host_libraries: subject.linkage.host_libraries.keys().cloned().collect(),
        glibc_floor: checks::glibc_floor(&subject),
        ..AuditReport::default()
    };
    for (name, check) in checks::ALL {
        // What is absent from half an archive says nothing about the whole.
        let outcome = if view.damage.is_empty() || name == checks::INTEGRITY {
            check(&subject)
        } else {
            Err("the archive is damaged")
        };
        let (status, detail) = match outcome {
            Ok(found) => {
                report.findings.extend(
                    found.into_iter().map(|each| Finding { check: name.to_owned(), ..each }),
                );
                (Status::Passed, None)
            }
            Err(reason) => (Status::NotRun, Some(reason.to_owned())),
        };
        report.checks.push(CheckResult { check: name.to_owned(), status, detail });
    }
    waivers::apply(&mut report, claims);
    report.findings.sort_by_key(|finding| finding.severity);
    let failed: Vec<String> = report.errors().map(|finding| finding.check.clone()).collect();
    for result in report.checks.iter_mut().filter(|result| failed.contains(&result.check)) {
        result.status = Status::Failed;
    }
    Ok(report)
}
