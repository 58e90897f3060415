use camino::Utf8PathBuf;

use super::options::Recipes;
use crate::formats::artifact::Claims;
use crate::formats::manifest::{AuditReport, Status};
use crate::formats::types::{Arch, Os, Version};
use crate::stages::audit;
use crate::sys::error::{Error, Result};
use crate::sys::ui;

/// Find defects in anyone's folder, archive, .partcount or .deb, without running anything in it
#[derive(clap::Args)]
#[command(
    after_help = "Example: crossdock audit llama-b1324-ubuntu-rocm-gfx120X-x64.zip --gpu gfx120X --glibc 2.35"
)]
pub struct Args {
    path: Utf8PathBuf,
    /// The system that it is for [default: that of most of its programs and libraries]
    #[arg(long, ignore_case = true)]
    os: Option<Os>,
    /// The CPU that it is for [default: that of the package or board, else amd64]
    #[arg(long, ignore_case = true)]
    arch: Option<Arch>,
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
    #[command(flatten)]
    recipes: Recipes,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let policy = self.recipes.folder()?.policy()?;
        let mut claims = Claims {
            os: self.os,
            arch: self.arch,
            glibc: self.glibc,
            opencl: self.opencl,
            host_libraries: self.host_libraries.into_iter().collect(),
            library_path: self.library_path,
            ..Claims::default()
        };
        for name in &self.gpus {
            claims.add_gpu(policy.gpus.find(name)?);
        }
        let report = audit::audit(&self.path, &claims, &policy)?;
        if self.json {
            ui::json(&report)
        } else {
            describe(&report)
        }
        match report.errors().count() {
            0 => Ok(()),
            errors => Err(Error::fault(format!(
                "{} has {errors} error finding(s)",
                ui::escape(self.path.as_str())
            ))),
        }
    }
}

fn describe(report: &AuditReport) {
    report.findings.iter().for_each(ui::out);
    for check in &report.checks {
        if let Some(reason) = &check.detail {
            ui::out(format!("not run[{}]: {reason}", check.check));
        }
    }
    let count = |status| report.checks.iter().filter(|check| check.status == status).count();
    ui::out(format!(
        "{} checks passed, {} failed, {} did not run",
        count(Status::Passed),
        count(Status::Failed),
        count(Status::NotRun)
    ));
}
