use camino::Utf8PathBuf;
use serde_json::json;

use super::options::{Json, Recipes};
use crate::formats::artifact::Claims;
use crate::formats::manifest::{AuditReport, Finding, Severity, Status};
use crate::formats::types::{Arch, CpuLevel, Glob, Name, Os, Version};
use crate::stages::audit;
use crate::sys::error::choices;
use crate::sys::{Result, cannot_run, fault, ui, variable};

/// Find defects in anyone's folder, archive, package or binary, without running anything in it
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock audit llama-b1324-ubuntu-rocm-gfx120X-x64.zip --gpu gfx120X --glibc 2.35"
)]
pub struct Args {
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<Utf8PathBuf>,
    /// The system that it is for [default: that of most of its programs and libraries]
    #[arg(long, ignore_case = true)]
    os: Option<Os>,
    /// The CPU that it is for [default: that of the package or board, else that of most of its files]
    #[arg(long, ignore_case = true)]
    arch: Option<Arch>,
    /// The least CPU that it must run on, such as x86-64-v2 or armv8.2-a+dotprod [default: what the package promises, else x86-64-v3]
    #[arg(long, value_name = "LEVEL")]
    cpu: Option<CpuLevel>,
    /// A family, ISA or board that it must serve; may be repeated
    #[arg(long = "gpu", value_name = "G")]
    gpus: Vec<String>,
    /// The oldest glibc that it must run on
    #[arg(long, value_name = "V")]
    glibc: Option<Version>,
    /// The newest OpenCL that it may use [default: the board's]
    #[arg(long, value_name = "V")]
    opencl: Option<Version>,
    /// A library that the system provides, besides glibc, libstdc++ and libgcc_s; may be repeated
    #[arg(long = "host-lib", value_name = "SONAME")]
    host_libraries: Vec<String>,
    /// A folder of the bundle that its launcher puts in LD_LIBRARY_PATH; may be repeated
    #[arg(long, value_name = "DIR")]
    library_path: Vec<String>,
    /// Accept what this check finds in the files that match, such as `libraries:**/librdma.so`; may be repeated
    #[arg(long = "waive", value_name = "CHECK:GLOB", value_parser = waiver)]
    waivers: Vec<(Name, Glob)>,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    _json: Json,
}

fn waiver(text: &str) -> Result<(Name, Glob), String> {
    let (check, files) =
        text.split_once(':').ok_or("write it as CHECK:GLOB, such as `modes:**`")?;
    let known = audit::check_names();
    if !known.contains(&check) {
        return Err(format!("there is no check `{check}`; {}", choices(check, known)));
    }
    Ok((check.parse()?, files.parse().map_err(|error| format!("{error}"))?))
}

impl Args {
    pub fn run(self) -> Result<()> {
        let policy = self.recipes.folder()?.policy()?;
        let mut claims = Claims {
            os: self.os,
            arch: self.arch,
            glibc: self.glibc,
            cpu: self.cpu,
            broad_waivers: self.waivers,
            opencl: self.opencl,
            host_libraries: self.host_libraries.into_iter().collect(),
            library_path: self.library_path,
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
        let (mut artifacts, mut all, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for path in &self.paths {
            let name = ui::escape(path.as_str());
            if self.paths.len() > 1 {
                ui::out(format!("{name}:"));
            }
            let report = match audit::audit(path, &claims, &policy) {
                Ok(report) => report,
                Err(error) => {
                    artifacts.push(json!({ "path": path, "error": { "message": error.cause() } }));
                    failures.push(error);
                    continue;
                }
            };
            describe(&report);
            report.findings.iter().for_each(|finding| annotate(&name, finding));
            if let errors @ 1.. = report.errors().count() {
                failures.push(fault!("{name} has {errors} error finding(s)"));
            }
            all.extend(report.findings.iter().cloned());
            let mut row = json!(report);
            row["path"] = json!(path);
            artifacts.push(row);
        }
        match &artifacts[..] {
            [only] if only.get("error").is_some() => {}
            [only] => ui::json(only),
            _ => ui::json(&json!({ "findings": all, "artifacts": artifacts })),
        }
        // One that could not be read decides the exit code.
        failures.sort_by_key(|error| !error.is_fault());
        let last = failures.pop();
        failures.iter().for_each(|error| ui::log(format!("error: {}", error.cause())));
        last.map_or(Ok(()), Err)
    }
}

/// In GitHub Actions, shows the finding on the run's page. The runner reads such lines on stderr too.
fn annotate(artifact: &str, Finding { check, severity, path, message, remedy, .. }: &Finding) {
    if variable("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        let escape = |text: String| ui::escape(&text).replace('%', "%25");
        let title =
            escape(format!("{check} in {artifact}")).replace(':', "%3A").replace(',', "%2C");
        let level = if *severity == Severity::Error { "error" } else { "warning" };
        ui::workflow_command(&format!(
            "{level} title={title}::{}%0A{}",
            escape(format!("{path}: {message}")),
            escape(remedy.clone())
        ));
    }
}

fn describe(report: &AuditReport) {
    report.findings.iter().for_each(ui::out);
    for waived in &report.waived {
        ui::out(format!("waived[{}] {}", waived.finding.check, ui::escape(&waived.finding.path)));
    }
    for check in &report.checks {
        if let Some(reason) = &check.detail {
            ui::out(format!("not run[{}]: {reason}", check.check));
        }
    }
    let count = |status| report.checks.iter().filter(|check| check.status == status).count();
    let [passed, failed, not_run] = [Status::Passed, Status::Failed, Status::NotRun].map(count);
    ui::out(format!("{passed} checks passed, {failed} failed, {not_run} did not run"));
}
