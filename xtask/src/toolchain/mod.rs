//! The tools and the sysroot that a job is built with.

pub mod host;
mod sysroot;

use std::collections::BTreeMap;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::exec::{self, Command};
use crate::manifest::Tools;
use crate::plan::Job;
use crate::types::Arch;

pub struct Toolchain {
    pub arch: Arch,
    /// Where each program was found.
    pub programs: BTreeMap<String, Utf8PathBuf>,
    pub sysroot: Option<Utf8PathBuf>,
    pub ccache: Option<Utf8PathBuf>,
    /// Of everything that shapes the compiled bytes.
    pub versions: Tools,
}

/// The programs that building this job takes.
pub fn tools(job: &Job) -> impl Iterator<Item = String> {
    build_programs(job).chain(sysroot_tool(job))
}

pub fn sysroot_tool(job: &Job) -> Option<String> {
    job.toolchain.sysroot.as_ref().map(|_| sysroot::TOOL.to_owned())
}

fn build_programs(job: &Job) -> impl Iterator<Item = String> {
    let gnu = ["gcc", "g++", "strip"].map(|tool| gnu_name(job.toolchain.arch, tool));
    let others = ["cmake", "ninja"].into_iter().chain(job.tools.iter().map(|tool| &**tool));
    gnu.into_iter().chain(others.map(str::to_owned))
}

fn gnu_name(arch: Arch, tool: &str) -> String {
    format!("{}-{tool}", arch.gnu_triple())
}

impl Toolchain {
    pub fn prepare(job: &Job, cache: &Cache) -> Result<Self> {
        let arch = job.toolchain.arch;
        let mut programs = BTreeMap::new();
        for name in build_programs(job) {
            let path = exec::find(&name).ok_or_else(|| {
                Error::cannot_run(format!("{name} is not on PATH")).help("run `doctor`")
            })?;
            programs.insert(name, path);
        }
        let mut versions = Tools::new();
        for name in
            [gnu_name(arch, "g++"), gnu_name(arch, "strip"), "cmake".to_owned(), "ninja".to_owned()]
        {
            let said = Command::new(&programs[&name])
                .arg("--version")
                .env("LC_ALL", "C")
                .run(Duration::from_secs(60))?;
            versions.insert(name, said.lines().next().unwrap_or_default().to_owned());
        }
        let sysroot = sysroot(job, cache)?;
        if let Some(root) = &sysroot {
            versions.extend(sysroot::packages(root)?);
        }
        Ok(Self { arch, programs, sysroot, ccache: exec::find("ccache"), versions })
    }

    /// A program of the GNU toolchain, such as `strip`.
    pub fn gnu(&self, tool: &str) -> &Utf8Path {
        &self.programs[&gnu_name(self.arch, tool)]
    }
}

/// The libraries that a job is linked against, and that its programs are emulated with.
pub fn sysroot(job: &Job, cache: &Cache) -> Result<Option<Utf8PathBuf>> {
    job.toolchain
        .sysroot
        .as_ref()
        .map(|root| sysroot::extract(root, job.toolchain.arch, cache))
        .transpose()
}
