//! Finds what would break a bundle on the machine that it is installed on. The audit runs nothing
//! in the bundle, and looks at none of this machine's libraries. `checks` has the table of checks.

mod checks;
mod dlls;
mod linkage;
mod profile;
mod promises;
#[cfg(test)]
mod tests;
mod waivers;

use camino::Utf8Path;
use itertools::Itertools;

use self::linkage::Linkage;
pub use self::profile::Profile;
use crate::formats::artifact::{Artifact, Claims, View};
use crate::formats::manifest::{AuditReport, CheckResult, Finding, Severity, Status};
use crate::formats::recipe::Policy;
use crate::formats::types::Os;
use crate::sys::Result;

/// Everything that a check may look at.
struct Subject<'a> {
    view: &'a View,
    claims: &'a Claims,
    policy: &'a Policy,
    linkage: Linkage<'a>,
    dlls: dlls::Loader<'a>,
}

impl<'a> Subject<'a> {
    fn artifact(&self) -> Artifact<'a> {
        Artifact { view: self.view, claims: self.claims, policy: self.policy }
    }

    /// An error, or only a warning if the artifact has unknown dependencies that may supply what is
    /// missing.
    fn severity_if_self_contained(&self) -> Severity {
        if self.claims.has_unknown_dependencies { Severity::Warning } else { Severity::Error }
    }

    fn host_libraries(&self) -> impl Iterator<Item = String> {
        let dlls =
            self.dlls.imports().filter(|(_, provider)| provider.is_outside()).map(|(name, _)| name);
        self.linkage.host_libraries.keys().cloned().chain(dlls)
    }
}

pub fn check_names() -> Vec<&'static str> {
    checks::all().map(|check| check.name).collect()
}

/// The name and the summary of each check, in the order of the report.
pub fn check_summaries() -> Vec<(&'static str, &'static str)> {
    checks::all().map(|check| (check.name, check.summary)).collect()
}

pub fn audit(path: &Utf8Path, claims: &Claims, policy: &Policy) -> Result<AuditReport> {
    let mut view = View::open(path, claims.os)?;
    let os = claims.os.or(promises::os(&view));
    if let Some(os) = os {
        view.set_os(os);
    }
    let claims = &promises::complete(&view, &Claims { os, ..claims.clone() }, policy);
    examine(Artifact { view: &view, claims, policy }, run_checks)
}

/// Resolves the artifact's libraries, and passes the result to `inspect`.
fn examine<T>(artifact: Artifact, inspect: impl FnOnce(&Subject) -> T) -> Result<T> {
    let Artifact { view, claims, policy } = artifact;
    let (sdk, sdk_dlls) = match view.os {
        Os::Linux => (linkage::read_sdk(&claims.sdk_libraries)?, dlls::SdkDlls::new()),
        Os::Windows => (linkage::SdkLibraries::new(), dlls::read_sdk(&claims.sdk_libraries)?),
    };
    let linkage = Linkage::of(artifact, &sdk);
    let dlls = dlls::Loader::new(artifact, &sdk_dlls);
    Ok(inspect(&Subject { view, claims, policy, linkage, dlls }))
}

fn run_checks(subject: &Subject) -> AuditReport {
    let Subject { view, claims, .. } = subject;
    let mut report = AuditReport {
        host_libraries: subject.host_libraries().sorted().dedup().collect(),
        shares: profile::shares(view),
        glibc_floor: checks::glibc_floor(subject),
        ..AuditReport::default()
    };
    for check in checks::all() {
        let name = check.name;
        // In a damaged archive, other checks would report files that only seem to be missing.
        let outcome = if view.damage.is_empty() || name == checks::INTEGRITY {
            check.run(subject)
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
