//! Finds what would break a bundle where it lands. Nothing in the bundle is run, and none of this
//! machine's libraries is looked at. `docs/checks.md` describes each check.

mod checks;
mod claims;
mod dlls;
mod finding;
mod linkage;
mod profile;
mod view;
mod waivers;

use std::collections::BTreeSet;

use camino::Utf8Path;

pub use self::claims::Claims;
use self::linkage::Linkage;
pub use self::profile::{Profile, Stored, profile};
use self::view::View;
use crate::error::Result;
use crate::manifest::{AuditReport, CheckResult, Finding, Status};
use crate::recipe::Policy;
use crate::types::Os;

/// All that a check may look at.
struct Subject<'a> {
    view: &'a View,
    claims: &'a Claims,
    policy: &'a Policy,
    linkage: Linkage<'a>,
    dlls: dlls::Loader<'a>,
}

impl Subject<'_> {
    fn host_libraries(&self) -> impl Iterator<Item = String> {
        let dlls =
            self.dlls.imports().filter(|(_, provider)| provider.is_outside()).map(|(name, _)| name);
        self.linkage.host_libraries.keys().cloned().chain(dlls)
    }
}

pub fn audit(path: &Utf8Path, claims: &Claims, policy: &Policy) -> Result<AuditReport> {
    let view = View::open(path, claims.os)?;
    examine(&view, claims, policy, |subject| Ok(judge(subject)))
}

fn examine<T>(
    view: &View,
    claims: &Claims,
    policy: &Policy,
    look: impl FnOnce(&Subject) -> Result<T>,
) -> Result<T> {
    let (sdk, sdk_dlls) = match view.os {
        Os::Linux => (linkage::read_sdk(&claims.sdk_libraries)?, dlls::Sdk::new()),
        Os::Windows => (linkage::Sdk::new(), dlls::read_sdk(&claims.sdk_libraries)?),
    };
    let subject = Subject {
        view,
        claims,
        policy,
        linkage: Linkage::of(view, &sdk, claims, policy),
        dlls: dlls::Loader::new(view, &sdk_dlls, claims, policy),
    };
    look(&subject)
}

fn judge(subject: &Subject) -> AuditReport {
    let Subject { view, claims, .. } = subject;
    let mut report = AuditReport {
        host_libraries: BTreeSet::from_iter(subject.host_libraries()).into_iter().collect(),
        shares: profile::shares(view),
        glibc_floor: checks::glibc_floor(subject),
        ..AuditReport::default()
    };
    for (name, on_linux, on_windows) in checks::ALL {
        let check = if view.os == Os::Windows { on_windows } else { on_linux };
        // What is absent from half an archive says nothing about the whole.
        let outcome = if view.damage.is_empty() || name == checks::INTEGRITY {
            check(subject)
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
    report
}
