//! `audit`: checks any folder, archive, package or binary.

use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use super::options::{Json, Recipes};
use super::output::{self, Rows};
use crate::formats::artifact::Claims;
use crate::formats::manifest::{AuditReport, Finding, Severity, Status, Waived};
use crate::formats::recipe::Policy;
use crate::formats::types::{Arch, CpuLevel, Glob, Name, Os, Version};
use crate::stages::audit;
use crate::sys::error::choices;
use crate::sys::{Result, cannot_run, fault, ui, variable};

/// Find defects in any folder, archive, package or binary
///
/// The files need not come from Crossdock. Nothing in them is run.
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock audit llama-b1324-ubuntu-rocm-gfx120X-x64.zip --gpu gfx120X --glibc 2.35"
)]
pub struct AuditArgs {
    /// The folders, archives, packages or binaries to check
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<Utf8PathBuf>,
    /// The target operating system [default: that of most of the programs and libraries]
    #[arg(long, ignore_case = true)]
    os: Option<Os>,
    /// The target CPU architecture [default: that of the package or board, otherwise that of most
    /// of the files]
    #[arg(long, ignore_case = true)]
    arch: Option<Arch>,
    /// The oldest CPU to support, such as x86-64-v2 or armv8.2-a+dotprod [default: the level that
    /// the package declares, otherwise x86-64-v3]
    #[arg(long, value_name = "LEVEL")]
    cpu: Option<CpuLevel>,
    /// A GPU family, ISA or board that must be supported; may be repeated
    #[arg(long = "gpu", value_name = "G")]
    gpus: Vec<String>,
    /// The oldest glibc to support
    #[arg(long, value_name = "V")]
    glibc: Option<Version>,
    /// The newest OpenCL version that may be used [default: the board's]
    #[arg(long, value_name = "V")]
    opencl: Option<Version>,
    /// A library that the target system provides, besides glibc, libstdc++ and libgcc_s; may be
    /// repeated
    #[arg(long = "host-lib", value_name = "SONAME")]
    host_libraries: Vec<String>,
    /// A folder in the bundle that its launcher adds to LD_LIBRARY_PATH; may be repeated
    #[arg(long, value_name = "DIR")]
    library_path: Vec<String>,
    /// Accept the findings of a check in the matching files, as in `libraries:**/librdma.so`; may
    /// be repeated
    #[arg(long = "waive", value_name = "CHECK:GLOB", value_parser = parse_waiver)]
    waivers: Vec<(Name, Glob)>,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    _json: Json,
}

fn parse_waiver(text: &str) -> Result<(Name, Glob), String> {
    let (check, files) =
        text.split_once(':').ok_or("write it as CHECK:GLOB, such as `modes:**`")?;
    let known = audit::check_names();
    if !known.contains(&check) {
        return Err(format!("there is no check `{check}`; {}", choices(check, known)));
    }
    Ok((check.parse()?, files.parse().map_err(|error| format!("{error}"))?))
}

/// The result for one path. With only one path, this is the whole JSON document.
#[derive(Serialize)]
struct Artifact<'a> {
    path: &'a Utf8Path,
    /// `None` if the path could not be audited.
    #[serde(flatten)]
    report: Option<AuditReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Unreadable>,
    /// Whether the text starts with the path, to tell it from the other paths.
    #[serde(skip)]
    has_heading: bool,
}

#[derive(Serialize)]
struct Unreadable {
    message: String,
}

/// The JSON document for several paths.
#[derive(Serialize)]
struct Artifacts<'a> {
    /// The findings of all the artifacts.
    findings: Vec<&'a Finding>,
    artifacts: &'a [Artifact<'a>],
}

impl fmt::Display for Artifact<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_heading {
            writeln!(f, "{}:", ui::escape(self.path.as_str()))?;
        }
        let Some(report) = &self.report else { return Ok(()) };
        for finding in &report.findings {
            writeln!(f, "{finding}")?;
        }
        for Waived { finding, .. } in &report.waived {
            writeln!(f, "waived[{}] {}", finding.check, ui::escape(&finding.path))?;
        }
        for check in &report.checks {
            if let Some(reason) = &check.detail {
                writeln!(f, "not run[{}]: {reason}", check.check)?;
            }
        }
        let count = |status| report.checks.iter().filter(|check| check.status == status).count();
        let [passed, failed, not_run] = [Status::Passed, Status::Failed, Status::NotRun].map(count);
        write!(f, "{passed} checks passed, {failed} failed, {not_run} did not run")
    }
}

impl AuditArgs {
    pub fn run(self) -> Result<()> {
        let policy = self.recipes.policy()?;
        let claims = self.claims(&policy)?;
        let has_heading = self.paths.len() > 1;
        let mut artifacts = Rows::new();
        let mut failures = Vec::new();
        for path in &self.paths {
            match audit::audit(path, &claims, &policy) {
                Ok(report) => {
                    let name = ui::escape(path.as_str());
                    for finding in &report.findings {
                        annotate(&name, finding);
                    }
                    let errors = report.errors().count();
                    if errors > 0 {
                        failures.push(fault!("{name} has {errors} error finding(s)"));
                    }
                    let report = Some(report);
                    artifacts.push(Artifact { path, report, error: None, has_heading });
                }
                Err(failure) => {
                    let error = Some(Unreadable { message: failure.cause().to_owned() });
                    artifacts.push(Artifact { path, report: None, error, has_heading });
                    failures.push(failure);
                }
            }
        }
        match artifacts.as_slice() {
            // The document has only the command's error.
            [Artifact { report: None, .. }] => {}
            [only] => output::set_json(only),
            artifacts => {
                let reports = artifacts.iter().flat_map(|artifact| &artifact.report);
                let findings = reports.flat_map(|report| &report.findings).collect();
                output::set_json(&Artifacts { findings, artifacts });
            }
        }

        // The last failure sets the exit code, and an unreadable path (2) outranks a finding (1).
        failures.sort_by_key(|error| !error.is_fault());
        let Some(last) = failures.pop() else { return Ok(()) };
        for error in failures {
            ui::log(format!("error: {}", error.cause()));
        }
        Err(last)
    }

    fn claims(&self, policy: &Policy) -> Result<Claims> {
        let mut claims = Claims {
            os: self.os,
            arch: self.arch,
            glibc: self.glibc.clone(),
            cpu: self.cpu.clone(),
            broad_waivers: self.waivers.clone(),
            opencl: self.opencl.clone(),
            host_libraries: self.host_libraries.iter().cloned().collect(),
            library_path: self.library_path.clone(),
            ..Claims::default()
        };
        for name in &self.gpus {
            claims.add_gpu(policy.gpus.find(name)?);
        }
        if let (Some(cpu), Some(arch)) = (&claims.cpu, claims.arch)
            && cpu.arch != arch
        {
            return Err(
                cannot_run!("{cpu} is not a level of {arch}").help("correct --cpu or --arch")
            );
        }
        Ok(claims)
    }
}

/// In GitHub Actions, shows the finding as an annotation on the run's page.
fn annotate(artifact: &str, finding: &Finding) {
    if variable("GITHUB_ACTIONS").as_deref() != Some("true") {
        return;
    }
    let Finding { check, severity, path, message, remedy, .. } = finding;
    let escape = |text: &str| ui::escape(text).replace('%', "%25");
    let level = if *severity == Severity::Error { "error" } else { "warning" };
    let title = escape(&format!("{check} in {artifact}")).replace(':', "%3A").replace(',', "%2C");
    let text = escape(&format!("{path}: {message}"));
    ui::workflow_command(&format!("{level} title={title}::{text}%0A{}", escape(remedy)));
}
