//! The system that a smoke test runs on: its root, its libraries, Wine and the simulated GPU.

use camino::Utf8PathBuf;

use super::simulation::Simulation;
use super::wine::Wine;
use super::{runner, simulation, stubs, wine};
use crate::formats::debian_root;
use crate::formats::plan::Job;
use crate::formats::recipe::Policy;
use crate::formats::types::Os;
use crate::sys::cache::Cache;
use crate::sys::error::{Error, Result};
use crate::sys::{exec, platform};
use crate::vendor::SdkInfo;

#[derive(Default)]
pub struct TestHost {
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
    let emulators = job.smoke.emulated_cpus().map(|_| runner::emulator(job.build.toolchain.arch));
    emulators
        .chain(job.smoke.root.as_ref().map(|_| exec::root::TOOL.to_owned()))
        .chain(job.smoke.stubs.first().map(|_| stubs::COMPILER.to_owned()))
        .chain(
            job.smoke
                .root
                .iter()
                .chain(&job.build.toolchain.sysroot)
                .map(|_| debian_root::TOOL.to_owned()),
        )
        .chain(needs_wine(job).then(|| wine::TOOL.to_owned()))
        .chain(simulation::tools(job))
}

/// A test in which no program ran would pass anything.
pub fn require_a_runnable_cpu(job: &Job) -> Result<()> {
    if job.build.toolchain.arch.is_host() || job.smoke.emulated_cpus().next().is_some() {
        return Ok(());
    }
    Err(Error::cannot_run(format!(
        "no program of {} could be tested here: it is for {}, and `smoke.cpus` has only `native`",
        job.id, job.build.toolchain.arch
    ))
    .help("add a CPU for qemu to emulate, such as `max`, or use a machine of that architecture"))
}

fn needs_wine(job: &Job) -> bool {
    (job.target.os, platform::OS) == (Os::Windows, Os::Linux)
}

impl TestHost {
    /// A bundle that lacks its SDK's libraries runs with those of `sdk`.
    pub fn prepare(
        job: &Job,
        sdk: Option<&SdkInfo>,
        policy: &Policy,
        cache: &Cache,
    ) -> Result<Self> {
        require_a_runnable_cpu(job)?;
        let sdk = sdk.filter(|_| !job.carries_sdk());
        let mut host = Self {
            sysroot: job.build.toolchain.extract_sysroot(cache)?,
            root: sdk.and_then(|sdk| sdk.debian_root.clone()),
            wine: needs_wine(job).then(|| Wine::prepare(cache)).transpose()?,
            simulation: Simulation::prepare(job, policy, cache)?,
            ..Self::default()
        };
        if host.root.is_none() {
            host.library_path = sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default();
            host.root = job
                .smoke
                .root
                .as_ref()
                .map(|root| debian_root::extract(root, job.build.toolchain.arch, cache))
                .transpose()?;
        }
        host.root.as_deref().map(exec::root::check).transpose()?;
        Ok(host)
    }

    /// This machine as it is.
    pub fn device(sdk: Option<&SdkInfo>) -> Self {
        Self {
            library_path: sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default(),
            ..Self::default()
        }
    }
}
