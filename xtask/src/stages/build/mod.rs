//! Compiles a job with CMake, or installs its Python packages.

pub mod child;
mod cmake;
mod context;
mod environment;
mod log;
mod output;
mod python;
mod settings;

use std::collections::BTreeSet;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;

use crate::formats::plan::{BuildPlan, PythonJob, Release, Target};
use crate::formats::recipe::{Folder, WheelLock};
use crate::formats::types::{Isa, Name};
use crate::stages::source::FetchedSource;
use crate::stages::toolchain::Toolchain;
use crate::sys::cache::Entry;
use crate::sys::{Cache, Error, Result, cannot_run, fault, files};

/// A finished build. No other run touches its tree until this is dropped.
pub struct Built {
    pub source: Utf8PathBuf,
    /// Holds every program and shared library, or the installed Python.
    pub binaries: Utf8PathBuf,
    /// The date of the source, which every packed file gets.
    pub date: Timestamp,
    /// The time spent in CMake and ninja, or in uv.
    pub compile_time: Duration,
    /// The ISAs whose device code went into the store, or came from it, in this run.
    stored_isas: BTreeSet<Isa>,
    _tree: Entry,
}

pub struct Inputs<'a> {
    pub release: &'a Release,
    /// The job's ID.
    pub id: &'a Name,
    pub target: &'a Target,
    pub plan: &'a BuildPlan,
    /// `None` if the job does not build it.
    pub source: Option<&'a FetchedSource>,
    pub recipes: &'a Folder,
    pub toolchain: &'a Toolchain,
    pub cache: &'a Cache,
    /// Where compiled device code is kept, if not in the cache.
    pub device_code: Option<&'a Utf8Path>,
    /// How many compilers run at once.
    pub parallel: usize,
}

/// `programs` are the CMake targets to build.
pub fn build(inputs: &Inputs, programs: &[Name]) -> Result<Built> {
    let Some(python) = &inputs.plan.python else {
        return cmake::build(inputs, programs);
    };
    python::install(inputs, python, &wheel_lock(python, inputs.recipes)?)
}

/// Downloads what `build` would.
pub fn fetch(plan: &BuildPlan, recipes: &Folder, cache: &Cache) -> Result<()> {
    plan.python.iter().try_for_each(|job| python::fetch(job, &wheel_lock(job, recipes)?, cache))
}

fn wheel_lock(job: &PythonJob, recipes: &Folder) -> Result<WheelLock> {
    let lock = recipes.wheel_lock(&job.lock)?;
    lock.ok_or_else(|| cannot_run!("{} is gone", job.lock).help("run `lock --resolve`"))
}

/// Compiles the job's device code into the store, and little else.
pub fn device_code(inputs: &Inputs) -> Result<()> {
    let Inputs { id, target, plan, .. } = inputs;
    let stored = cmake::build(inputs, &plan.device_targets)?.stored_isas;
    match target.isas.iter().find(|isa| !stored.contains(isa)) {
        None => Ok(()),
        Some(isa) => Err(fault!("{id} stored no device code for {isa}").help(
            "check that the recipe's `device-targets` names the targets with GPU sources; if it does, \
             crossdock cannot read the jobs of this SDK's clang, so use `release` alone",
        )),
    }
}

/// Lays the source out in the tree, unless it is there, and returns its date.
fn extract(source: &FetchedSource, tree: &Entry) -> Result<Timestamp> {
    let date_file = tree.path().join("source-date");
    if date_file.exists() && tree.path().join("source").exists() {
        source.refresh(&tree.path().join("source"))?;
    }
    tree.once("source", |folder| files::write(&date_file, source.extract(folder)?.to_string()))?;
    files::read_text(&date_file)?
        .parse()
        .map_err(|error| Error::cannot_run(error).within(&date_file))
}
