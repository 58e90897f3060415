//! Finds what would break a bundle on the machine that it is installed on. The audit runs nothing
//! in the bundle, and looks at none of this machine's libraries. `checks` has the table of checks.

mod checks;
mod dlls;
mod linkage;
mod profile;
mod promises;
mod shell;
#[cfg(test)]
mod tests;
mod waivers;

use camino::Utf8Path;
use itertools::Itertools;

use self::linkage::{Linkage, Role, Root, is_addon};
pub use self::profile::Profile;
use crate::formats::artifact::{Artifact, Claims, Defect, Platform, View, file_name};
use crate::formats::manifest::{AuditReport, CheckResult, Finding, Severity, Status};
use crate::formats::recipe::Policy;
use crate::formats::types::Os;
use crate::sys::{Result, cannot_run};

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

    fn severity(&self, defect: Defect) -> Severity {
        self.artifact().severity(defect)
    }

    /// The programs that open `plug_in`, or `None` if nothing shows that it is a plug-in.
    fn openers(&self, plug_in: &Root) -> Option<Vec<&Root<'a>>> {
        let programs = self.linkage.roots.iter().filter(|root| root.role == Role::Program);
        let files = |root: &Root| -> Vec<_> {
            root.files.iter().filter_map(|path| self.view.compiled_at(path)).collect()
        };
        if plug_in.role == Role::Program {
            return None;
        }
        if plug_in.role == Role::Extension {
            let host = if is_addon(plug_in.path) { "node" } else { "python" };
            return Some(programs.filter(|root| file_name(root.path).starts_with(host)).collect());
        }
        let own = self.view.compiled_at(plug_in.path)?;
        if let Some(rule) =
            self.policy.runtime.plug_ins.iter().find(|rule| own.defines(&rule.entry))
        {
            let calls_loader =
                |root: &&Root| files(root).iter().any(|file| file.imports(&rule.loader));
            return Some(programs.filter(calls_loader).collect());
        }
        let name = file_name(plug_in.path);
        let names_it = |root: &&Root| files(root).iter().any(|file| file.strings().contains(name));
        let openers: Vec<_> = programs.filter(names_it).collect();
        if openers.is_empty() { None } else { Some(openers) }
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
    let mut platforms = promises::platforms(&view);
    // `--os` and `--arch` override what the package states.
    let is_overridden = |platform: &Platform| {
        (claims.os.is_some() && claims.os != platform.os)
            || (claims.arch.is_some() && claims.arch != platform.arch)
    };
    platforms.retain(|platform| !is_overridden(platform));
    require_supported(path, &view, &platforms)?;
    let os = claims.os.or(promises::only(platforms.iter().map(|platform| platform.os)));
    if let Some(os) = os {
        view.set_os(os);
    }
    let claims = &promises::complete(&view, &Claims { os, platforms, ..claims.clone() }, policy);
    examine(Artifact { view: &view, claims, policy }, run_checks)
}

/// A package for another platform can be neither passed nor failed, unless it has no compiled code.
fn require_supported(path: &Utf8Path, view: &View, platforms: &[Platform]) -> Result<()> {
    if view.has_compiled_files()
        && view.damage.is_empty()
        && !platforms.is_empty()
        && platforms.iter().all(|each| each.is_unsupported)
    {
        let names = platforms.iter().map(|platform| &platform.name).join(", ");
        return Err(cannot_run!("{path} is unsupported: it says that it is for {names:?}")
            .help("the audit reads packages for Linux and Windows, on amd64 and arm64; if this is one, correct its metadata"));
    }
    Ok(())
}

/// Resolves the artifact's libraries, and passes the result to `inspect`.
fn examine<T>(artifact: Artifact, inspect: impl FnOnce(&Subject) -> T) -> Result<T> {
    let Artifact { view, claims, policy } = artifact;
    let (sdk, sdk_dlls) = match view.os {
        Os::Linux => (linkage::read_sdk(&claims.sdk_libraries)?, dlls::SdkDlls::new()),
        Os::Windows => (linkage::SdkLibraries::new(), dlls::read_sdk(&claims.sdk_libraries)?),
    };
    let mut linkage = Linkage::of(artifact, &sdk);
    let dlls = dlls::Loader::new(artifact, &sdk_dlls);
    if view.os == Os::Windows {
        linkage.roots = dlls.roots();
    }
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
