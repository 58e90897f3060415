//! Tests an installed build on this machine's GPU, and makes the report that a user attaches to a
//! bug. The report will be public, so it has no paths of the user's and no values of variables.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::smoke::Tester;
use crate::context::Context;
use crate::delivery::client::{Installed, wanted};
use crate::formats::binary::{Bytes, Sections};
use crate::formats::manifest::{self, Check, Finding, Severity, Status};
use crate::formats::plan::Job;
use crate::formats::types::{GpuKind, Name, Version};
use crate::stages::smoke::Report;
use crate::sys::{Result, cannot_run, files, pattern};

/// Runs the build's GPU tests. If they pass, they disprove the `findings` about the driver.
pub fn test(
    context: &Context,
    installed: &Installed,
    folder: &Utf8Path,
    findings: &mut [Finding],
) -> Result<Report> {
    let Installed { recipe, tag, .. } = installed;
    let Some(job) = &installed.job else {
        return Err(
            cannot_run!("this install has no record of its tests").help(&installed.reinstall)
        );
    };
    let job = &Job::deserialize(job).map_err(|error| {
        cannot_run!("the tests of this install: {error}").help("upgrade crossdock")
    })?;
    if job.target.gpu_kind == GpuKind::None || job.smoke.on_device.is_none() {
        return Err(cannot_run!("{recipe} {tag} has no test for a GPU").help("leave out --run"));
    }
    let tester = Tester { context, on_device: true, install_tools: false };
    // A report is most useful when nothing works, so an error is one more failed test.
    let report = tester.test_install(job, folder).unwrap_or_else(|error| {
        let name = "start the tests".to_owned();
        let detail = error.cause().to_owned();
        let check =
            Check { name, runner: "on the device".to_owned(), status: Status::Failed, detail };
        Report { checks: vec![check], ..Report::default() }
    });
    if !report.gpu_runs.is_empty() {
        for finding in
            findings.iter_mut().filter(|each| ["driver", "access"].contains(&each.check.as_str()))
        {
            finding.severity = Severity::Warning;
        }
    }
    Ok(report)
}

#[derive(Serialize)]
pub struct BugReport<'a> {
    schema: u64,
    crossdock: &'static str,
    recipe: &'a Name,
    tag: &'a Name,
    /// The board or ISA that the kernel reports.
    gpu: Option<&'a str>,
    device: Option<&'a str>,
    driver: Option<&'a str>,
    kernel: Option<String>,
    /// The version of the amdgpu module, if it is not the kernel's own.
    amdgpu: Option<String>,
    rocm: Option<&'a Version>,
    findings: Vec<String>,
    comparisons: Vec<Check>,
    build_ids: BTreeMap<&'a Utf8PathBuf, String>,
}

impl<'a> BugReport<'a> {
    pub fn new(
        installed: &'a Installed,
        folder: &Utf8Path,
        gpu: Option<&'a str>,
        findings: &[Finding],
        tested: &'a Report,
    ) -> Self {
        let line_of = |path: &Utf8Path| Some(files::read_text(path).ok()?.trim().to_owned());
        let describe = |Finding { check, path, message, .. }: &Finding| match check.as_str() {
            "environment" => format!("{check}: {path} is set"),
            _ => without_paths(&format!("{check}: {path}: {message}")),
        };
        let clean = |check: &Check| Check { detail: without_paths(&check.detail), ..check.clone() };
        let with_id = |name: &'a Utf8PathBuf| Some((name, build_id(&folder.join(name))?));
        Self {
            schema: manifest::SCHEMA,
            crossdock: env!("CARGO_PKG_VERSION"),
            recipe: &installed.recipe,
            tag: &installed.tag,
            gpu,
            device: tested.device.as_deref(),
            driver: tested.driver.as_deref(),
            kernel: line_of("/proc/sys/kernel/osrelease".into()),
            amdgpu: line_of(&wanted::sysfs().join("module/amdgpu/version")),
            rocm: installed.asset.rocm.as_ref(),
            findings: findings.iter().map(describe).collect(),
            comparisons: tested.checks.iter().map(clean).collect(),
            build_ids: installed.files.iter().filter_map(with_id).collect(),
        }
    }
}

fn build_id(path: &Utf8Path) -> Option<String> {
    let file = std::fs::File::open(path).ok().filter(|_| !path.is_symlink())?;
    Sections::read(Bytes::of(&file).ok()?)?.build_id()
}

/// Cuts each path in the user's folders down to its last part. A path may contain spaces, so it is
/// taken to last until the last separator before a quote or the end of the line.
fn without_paths(text: &str) -> String {
    pattern!(
        PATH = r#"(?m)(?<before>^|[\s"'`=(\[,])(?<folder>(?:/[^\s/]+/|[A-Za-z]:[\\/])(?:[^\n"`]*[/\\])?)"#
    );
    pattern!(SYSTEM = r"^/(usr|lib|etc|dev|sys|proc)/[^\s]*$");
    let shorten = |found: &regex::Captures| {
        let folder = if SYSTEM.is_match(&found["folder"]) { &found["folder"] } else { ".../" };
        format!("{}{folder}", &found["before"])
    };
    PATH.replace_all(text, shorten).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_paths_of_the_system_stay() {
        for (text, public) in [
            ("loaded /home/jo doe/o'neil/lib.so: 3", "loaded .../lib.so: 3"),
            ("in '/srv/jo/a.so'\nand /usr/lib/b.so", "in '.../a.so'\nand /usr/lib/b.so"),
            ("/usr/lib/b.so needs /home/jo/c.so", ".../c.so"),
            (r"from C:\Users\Jo\a.dll", "from .../a.dll"),
            ("/completion gave 3/4", "/completion gave 3/4"),
        ] {
            assert_eq!(without_paths(text), public);
        }
    }
}
