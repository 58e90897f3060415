//! What a test may use besides the archive.

use camino::Utf8PathBuf;

use super::simulation::Simulation;
use super::wine::{self, Wine};
use super::{runner, simulation, stubs};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::plan::Job;
use crate::recipe::Policy;
use crate::toolchain::rocm::Sdk;
use crate::toolchain::{self, sysroot};
use crate::types::Os;
use crate::{exec, platform};

#[derive(Default)]
pub struct Surroundings {
    /// Where native programs run, so that nothing of this machine can help them.
    pub(super) root: Option<Utf8PathBuf>,
    /// The libraries that emulated programs find, if there is no root.
    pub(super) sysroot: Option<Utf8PathBuf>,
    pub(super) library_path: Vec<Utf8PathBuf>,
    pub(super) wine: Option<Wine>,
    pub(super) simulation: Simulation,
    /// Only a build has the source tree at hand.
    pub source: Option<Utf8PathBuf>,
}

/// The programs that testing this job takes.
pub fn tools(job: &Job) -> impl Iterator<Item = String> {
    let emulators = job.smoke.emulated_cpus().map(|_| runner::emulator(job.toolchain.arch));
    emulators
        .chain(job.smoke.root.as_ref().map(|_| exec::root::TOOL.to_owned()))
        .chain(job.smoke.stubs.first().map(|_| stubs::COMPILER.to_owned()))
        .chain(toolchain::sysroot_tool(job))
        .chain(needs_wine(job).then(|| wine::TOOL.to_owned()))
        .chain(simulation::tools(job))
}

/// A test in which no program ran would pass anything.
pub fn require_a_runnable_cpu(job: &Job) -> Result<()> {
    if job.toolchain.arch.is_host() || job.smoke.emulated_cpus().next().is_some() {
        return Ok(());
    }
    Err(Error::cannot_run(format!(
        "no program of {} could be tested here: it is for {}, and `smoke.cpus` has only `native`",
        job.id, job.toolchain.arch
    ))
    .help("add a CPU for qemu to emulate, such as `max`, or use a machine of that architecture"))
}

fn needs_wine(job: &Job) -> bool {
    (job.os, platform::OS) == (Os::Windows, Os::Linux)
}

impl Surroundings {
    /// A bundle without ROCm of its own runs with `sdk`.
    pub fn prepare(job: &Job, sdk: Option<&Sdk>, policy: &Policy, cache: &Cache) -> Result<Self> {
        require_a_runnable_cpu(job)?;
        let sdk = sdk.filter(|_| !job.carries_rocm());
        let mut around = Self {
            sysroot: toolchain::sysroot(job, cache)?,
            root: sdk.and_then(|sdk| sdk.jail.clone()),
            wine: needs_wine(job).then(|| Wine::prepare(cache)).transpose()?,
            simulation: Simulation::prepare(job, policy, cache)?,
            ..Self::default()
        };
        if around.root.is_none() {
            around.library_path = sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default();
            around.root = job
                .smoke
                .root
                .as_ref()
                .map(|root| sysroot::extract(root, job.toolchain.arch, cache))
                .transpose()?;
        }
        around.root.as_deref().map(exec::root::check).transpose()?;
        Ok(around)
    }

    /// This machine as it is.
    pub fn device(sdk: Option<&Sdk>) -> Self {
        Self {
            library_path: sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default(),
            ..Self::default()
        }
    }
}
