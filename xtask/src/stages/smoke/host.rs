//! The system that a smoke test runs on: its root, its libraries, Wine and the simulated GPU.

use camino::Utf8PathBuf;
use itertools::chain;

use super::simulation::{Setup, Simulation};
use super::wine::Wine;
use super::{runner, simulation, stubs, wine};
use crate::formats::debian_root;
use crate::formats::plan::TestPlan;
use crate::formats::recipe::Policy;
use crate::formats::types::Os;
use crate::sys::{Cache, Result, cannot_run, exec, platform};
use crate::vendor::{self, SdkInfo};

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
pub fn tools(plan: TestPlan) -> impl Iterator<Item = String> {
    let emulators = plan.smoke.emulated_cpus().map(|_| runner::emulator(plan.toolchain.arch));
    let extracts = plan.smoke.root.is_some() || plan.toolchain.sysroot.is_some();
    let others = [
        (exec::root::TOOL, plan.smoke.root.is_some()),
        (stubs::COMPILER, !plan.smoke.stubs.is_empty()),
        (debian_root::TOOL, extracts),
        (wine::TOOL, needs_wine(plan)),
    ];
    let others = others.into_iter().filter(|(_, is_needed)| *is_needed);
    chain!(emulators, others.map(|(tool, _)| tool.to_owned()), simulation::tools(plan))
}

/// A test in which no program ran would pass anything.
pub fn require_a_runnable_cpu(plan: TestPlan) -> Result<()> {
    if plan.toolchain.arch.is_host() || plan.smoke.emulated_cpus().next().is_some() {
        return Ok(());
    }
    Err(cannot_run!(
        "no program of {} could be tested here: it is for {}, and `smoke.cpus` has only `native`",
        plan.id,
        plan.toolchain.arch
    )
    .help("add a CPU for qemu to emulate, such as `max`, or use a machine of that architecture"))
}

fn needs_wine(plan: TestPlan) -> bool {
    (plan.target.os, platform::OS) == (Os::Windows, Os::Linux)
}

impl TestHost {
    /// A bundle that lacks its SDK's libraries runs with those of `sdk`.
    pub fn prepare(
        plan: TestPlan,
        sdk: Option<&SdkInfo>,
        policy: &Policy,
        cache: &Cache,
    ) -> Result<Self> {
        require_a_runnable_cpu(plan)?;
        let simulation = Simulation::prepare(plan, policy, cache)?;
        Ok(Self { simulation, ..Self::without_gpu(plan, sdk, cache)? })
    }

    pub fn without_gpu(plan: TestPlan, sdk: Option<&SdkInfo>, cache: &Cache) -> Result<Self> {
        let sdk = sdk.filter(|_| !plan.toolchain.carries_sdk());
        let mut host = Self {
            sysroot: plan.toolchain.extract_sysroot(cache)?,
            root: sdk.and_then(|sdk| sdk.debian_root.clone()),
            wine: needs_wine(plan).then(|| Wine::prepare(cache)).transpose()?,
            ..Self::default()
        };
        if host.root.is_none() {
            host.library_path = sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default();
            let extract = |root| debian_root::extract(root, plan.toolchain.arch, cache);
            host.root = plan.smoke.root.as_ref().map(extract).transpose()?;
        }
        host.root.as_deref().map(exec::root::check).transpose()?;
        Ok(host)
    }

    /// Gives it one simulated GPU, if the job has GPU code: the board or ISA `gpu`, or the first.
    pub fn simulate(
        &mut self,
        plan: TestPlan,
        gpu: Option<&str>,
        policy: &Policy,
        cache: &Cache,
    ) -> Result<()> {
        let Some(builder) = vendor::stack_of(plan.target, plan.audit).simulator() else {
            return Ok(());
        };
        if let Some(reason) = builder.unavailable(plan) {
            return Err(cannot_run!("{reason}").help("with --no-gpu, it runs on the CPU"));
        }
        let mut setup = Setup::build(builder, plan, policy, cache)?;
        setup
            .devices
            .sort_by_key(|device| gpu.is_none_or(|gpu| !device.target.eq_ignore_ascii_case(gpu)));
        setup.devices.truncate(1);
        self.simulation = Simulation::Ready(setup);
        Ok(())
    }

    /// This machine as it is.
    pub fn device(sdk: Option<&SdkInfo>) -> Self {
        Self {
            library_path: sdk.map(|sdk| sdk.library_folders.clone()).unwrap_or_default(),
            ..Self::default()
        }
    }
}
