//! Runs GPU code on a machine that has no GPU: the interface, and what the simulators share.

/// Embeds files from a folder beside the calling source file, as pairs of name and text.
macro_rules! sources {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!($folder, "/", $name)))),*]
    };
}

pub(super) use sources;

pub(super) mod journal;

use std::collections::BTreeMap;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use derive_more::Display;
use serde::{Deserialize, Serialize};

pub use self::journal::{Journal, readable};
use crate::context::Context;
use crate::formats::manifest::{Evidence, KernelResources};
use crate::formats::plan::TestPlan;
use crate::formats::recipe::Policy;
use crate::formats::types::Sha256;
use crate::sys::cache::CacheDir;
use crate::sys::{Cache, Result, files};

/// The last resort in the remedy of an error about a simulator.
pub const OR_SKIP: &str = "to release without the simulator, give `smoke.skip-simulator` a reason";

/// The time limit for compiling a part of a simulator, which takes seconds.
pub(super) const COMPILE_LIMIT: Duration = Duration::from_secs(600);

/// Some compilers turn on `_FORTIFY_SOURCE` by default, which defines functions that a simulator
/// replaces.
pub(super) const C_FLAGS: [&str; 4] = ["-O2", "-Wall", "-Werror", "-U_FORTIFY_SOURCE"];

/// The simulator of one kind of GPU, before it is compiled.
pub trait SimulatorBuilder: Sync {
    /// Why this system has no simulator for the job, whatever the recipe says.
    fn unavailable(&self, plan: TestPlan) -> Option<&'static str>;

    /// Describes something that the simulator needs and the recipe does not provide.
    fn unmet_need(&self, _: TestPlan) -> Option<&'static str> {
        None
    }

    /// The programs needed to build the simulator.
    fn tools(&self, plan: TestPlan) -> Vec<String>;

    /// A device for each board or ISA that the job claims.
    fn devices(&self, plan: TestPlan, policy: &Policy) -> Vec<Device>;

    /// Whether kernels are compiled ahead of time. A device that computes then has a second mode,
    /// with the evidence `loaded`, in which it loads every kernel and executes none.
    fn loads_kernels(&self) -> bool {
        false
    }

    /// Builds the simulator, unless the cache has it.
    fn build(&self, plan: TestPlan, context: &Context) -> Result<Box<dyn Simulator>>;

    /// The variables that make the GPU runtime use something other than this machine's real GPU.
    fn simulator_variables(&self) -> &'static [&'static str];

    /// The variables and values that hide this machine's GPU from the runtime.
    fn hiding_variables(&self) -> &'static [(&'static str, &'static str)];
}

pub trait Simulator: Sync {
    /// Sets the device up in `folder` for one run of one program, which leaves a [`Journal`] there.
    fn attach(
        &self,
        device: &Device,
        folder: &Utf8Path,
        mutation: Option<&Mutation>,
    ) -> Result<DeviceEnvironment>;

    /// Whether its devices look the same to a program, except for their names.
    fn devices_differ_in_name_only(&self) -> bool {
        false
    }

    /// What each kernel that a run has loaded needs of the GPU, if the code says.
    fn resources(&self, _: &Journal) -> Result<BTreeMap<String, KernelResources>> {
        Ok(BTreeMap::new())
    }

    /// The faults that it can inject into a kernel.
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Skip, Fault::Skew]
    }

    /// Sets the device up for a probe, a program that succeeds only if the vendor's runtime starts.
    /// Returns `None` if the simulator does not use a vendor's runtime.
    fn probe(&self, _: &Device, _folder: &Utf8Path, _bundle: &Utf8Path) -> Result<Option<Probe>> {
        Ok(None)
    }
}

pub struct Probe {
    pub program: Utf8PathBuf,
    pub arguments: Vec<String>,
    pub environment: DeviceEnvironment,
}

/// A GPU that is simulated.
#[derive(Debug, Clone)]
pub struct Device {
    /// The board or ISA, as `--gpu` names it.
    pub target: String,
    pub name: String,
    /// What a run on it proves.
    pub evidence: Evidence,
}

/// What a program must be started with to find the simulated GPU.
#[derive(Default)]
pub struct DeviceEnvironment {
    pub variables: Vec<(&'static str, String)>,
    pub library_path: Vec<Utf8PathBuf>,
    /// A library for LD_PRELOAD. It is a bare name, because the loader splits a path at spaces.
    pub preload: Option<&'static str>,
}

/// A fault that the simulator injects into one kernel, to show that the tests would notice it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mutation {
    pub kernel: String,
    pub fault: Fault,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// The kernel does nothing.
    #[display("skipped")]
    Skip,
    /// Each real number that it stores is a quarter too large, and each integer has wrong bits.
    #[display("storing wrong values")]
    Skew,
}

/// Returns a cached folder that holds these sources and what `compile` made from them. `inputs` is
/// everything else that the cache key must cover.
pub(super) fn build_once(
    cache: &Cache,
    name: &str,
    sources: &[(&str, &str)],
    inputs: &impl Serialize,
    compile: impl FnOnce(&Utf8Path) -> Result<()>,
) -> Result<Utf8PathBuf> {
    let key = Sha256::key(&(sources, inputs));
    cache.lock(CacheDir::Builds, &format!("{name}-{key}"))?.once("built", |folder| {
        for (name, text) in sources {
            files::write(&folder.join(name), text)?;
        }
        compile(folder).map_err(|error| {
            error
                .within(format!("cannot build the {name}"))
                .or_help(format!("run `doctor`; {OR_SKIP}"))
        })
    })
}
