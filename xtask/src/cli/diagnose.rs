//! `diagnose`: looks for the reason why an installed build misbehaves on this machine.

use std::fmt;

use camino::Utf8PathBuf;
use serde::Serialize;

use super::options::{Json, Recipes};
use super::output;
use crate::delivery::client::{self, Installed, Wanted, wanted};
use crate::formats::manifest::{Check, Finding, Severity, Status};
use crate::formats::types::Name;
use crate::pipeline::bug_report::{self, BugReport};
use crate::sys::{Result, fault, files, json, platform};

/// Find out why an install does not use the GPU, or gives wrong results
///
/// Run this as the same user and with the same environment as the engine. Exits with 1 if it finds
/// an error.
#[derive(clap::Args)]
#[command(after_help = "Example: crossdock diagnose /usr/lib/llama.cpp-adreno --run")]
pub struct DiagnoseArgs {
    /// The folder of an install, or /usr/lib/<package> for a Debian package
    #[arg(value_name = "DIR")]
    folder: Utf8PathBuf,
    /// Also compare the GPU's results with the CPU's on small generated models, and write a report
    /// to attach to a bug
    #[arg(long)]
    run: bool,
    /// With --run: the file for the report
    #[arg(long, value_name = "FILE", default_value = "crossdock-diagnosis.json", requires = "run")]
    report: Utf8PathBuf,
    /// The folder of the installed ROCm [default: $ROCM_PATH, otherwise the standard locations]
    #[arg(long, value_name = "DIR")]
    rocm_path: Option<Utf8PathBuf>,
    #[command(flatten)]
    recipes: Recipes,
    #[command(flatten)]
    _json: Json,
}

#[derive(Serialize)]
struct Diagnosis<'a> {
    recipe: &'a Name,
    tag: &'a Name,
    gpu: Option<&'a str>,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    comparisons: Vec<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<Utf8PathBuf>,
}

impl Diagnosis<'_> {
    fn has_error(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }
}

impl fmt::Display for Diagnosis<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        self.comparisons.iter().try_for_each(|check| writeln!(f, "{check}"))?;
        if let Some(path) = &self.report {
            return write!(f, "to report a bug, attach {path}");
        }
        if self.has_error() {
            return Ok(());
        }
        let Self { recipe, tag, .. } = self;
        let gpu = self.gpu.unwrap_or_default();
        write!(f, "nothing was found that keeps {recipe} {tag} from this machine's {gpu}")
    }
}

impl DiagnoseArgs {
    pub fn run(self) -> Result<()> {
        let policy = self.recipes.policy()?;
        let installed = Installed::open(&self.folder)?;
        let rocm_path = self.rocm_path.as_deref();
        let wanted = Wanted {
            policy: &policy,
            gpu: wanted::detect_gpu(rocm_path, &policy),
            os: platform::OS,
            rocm: None,
            rocm_path,
            tag: None,
            prerelease: false,
            is_for_other_machine: false,
        };
        let Installed { recipe, tag, .. } = &installed;
        let mut diagnosis = Diagnosis {
            recipe,
            tag,
            gpu: wanted.gpu.as_deref(),
            findings: client::diagnose(&installed, &wanted),
            comparisons: Vec::new(),
            report: None,
        };
        if self.run {
            let context = self.recipes.context(self.rocm_path.clone())?;
            let tested =
                bug_report::test(&context, &installed, &self.folder, &mut diagnosis.findings)?;
            let report = BugReport::new(
                &installed,
                &self.folder,
                diagnosis.gpu,
                &diagnosis.findings,
                &tested,
            );
            files::write(&self.report, json::text(&report))?;
            diagnosis.comparisons = tested.checks;
            diagnosis.report = Some(self.report);
        }
        output::print(&diagnosis);
        let failed =
            diagnosis.comparisons.iter().filter(|check| check.status != Status::Passed).count();
        if failed > 0 {
            return Err(fault!(
                "{failed} of {} tests failed on this machine's GPU",
                diagnosis.comparisons.len()
            ));
        }
        if diagnosis.has_error() {
            return Err(fault!("{recipe} {tag} will not use a GPU on this machine"));
        }
        Ok(())
    }
}
