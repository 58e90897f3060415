//! Compiles a job with CMake, or installs its Python packages.

pub mod child;
mod cmake;
mod environment;
mod licenses;
mod log;
mod optimisation;
mod outputs;
mod python;
mod settings;

use std::collections::BTreeSet;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;

use self::cmake::Extent;
use super::inputs;
use super::source::{self, FetchedSource};
use super::toolchain::Toolchain;
use crate::context::Context;
use crate::formats::archive::Tree;
use crate::formats::notice::Notice;
use crate::formats::plan::{Job, PythonJob, Release};
use crate::formats::recipe::{Folder, WheelLock};
use crate::formats::types::Isa;
use crate::sys::cache::Entry;
use crate::sys::{Error, Result, Scratch, cannot_run, fault, files};

/// A finished build. No other run touches its tree until this is dropped.
pub struct Built {
    pub source: Utf8PathBuf,
    /// The folder with every program and shared library, or with the installed Python.
    pub binaries: Utf8PathBuf,
    /// The file name of every program that the project can build, whether or not it was built.
    pub known_programs: BTreeSet<String>,
    /// The licences of the inputs' npm packages. Other licences are files in the source tree.
    pub notices: Vec<Notice>,
    /// The date of the source, which every packed file gets.
    pub date: Timestamp,
    /// The time spent in CMake and ninja, or in uv.
    pub compile_time: Duration,
    /// The ISAs whose device code this run wrote to the cache or read from it.
    stored_isas: BTreeSet<Isa>,
    _tree: Entry,
}

/// A job, with everything that is needed to build it.
pub struct Build<'a> {
    pub context: &'a Context,
    pub release: &'a Release,
    pub job: &'a Job,
    /// `None` if the job only installs wheels.
    pub source: Option<&'a FetchedSource>,
    pub toolchain: &'a Toolchain,
}

/// Builds the job's programs and test programs. Before anything is compiled, `check_source` is
/// called with the source tree, which includes the job's inputs.
pub fn build(build: &Build, check_source: impl FnOnce(&Utf8Path) -> Result<()>) -> Result<Built> {
    match &build.job.build.python {
        Some(python) => {
            let lock = wheel_lock(python, &build.context.recipes)?;
            python::install(build, python, &lock, check_source)
        }
        None => {
            let targets = build.job.bundle_with_tests().cmake_targets();
            cmake::build(build, &targets, Extent::Whole, check_source)
        }
    }
}

/// Downloads everything that [`build`] would download.
pub fn fetch(context: &Context, job: &Job, source: Option<&FetchedSource>) -> Result<()> {
    let Context { recipes, cache, .. } = context;
    let plan = &job.build;
    if let Some(source) = source
        && !plan.inputs.is_empty()
    {
        let scratch = Scratch::new_in(cache.root())?;
        let tree = scratch.path().join("source");
        source.extract(&tree)?;
        inputs::lay_out(context, &plan.inputs, &tree)?;
        inputs::notices(&plan.inputs, &tree, cache)?;
    }
    if let Some(python) = &plan.python {
        python::fetch(python, &wheel_lock(python, recipes)?, cache)?;
    }
    Ok(())
}

fn wheel_lock(job: &PythonJob, recipes: &Folder) -> Result<WheelLock> {
    let lock = recipes.wheel_lock(&job.lock)?;
    lock.ok_or_else(|| cannot_run!("{} is missing", job.lock).help("run `lock --resolve`"))
}

/// Compiles only the targets with GPU sources, to fill the cache of device code.
pub fn device_code(build: &Build) -> Result<()> {
    let job = build.job;
    let built = cmake::build(build, &job.build.device_targets, Extent::DeviceCode, |_| Ok(()))?;
    if let Some(isa) = job.target.isas.iter().find(|isa| !built.stored_isas.contains(*isa)) {
        return Err(fault!("{} stored no device code for {isa}", job.id).help(
            "check that the recipe's `device-targets` names the targets with GPU sources; if it \
             does, `compile` does not support this SDK's clang, so use only `release`",
        ));
    }
    Ok(())
}

/// Fills ccache with the host code that all jobs for one system and SDK share.
pub fn host_code(build: &Build) -> Result<()> {
    if build.toolchain.ccache.is_none() {
        return Err(cannot_run!("{} has no ccache to keep its host code in", build.job.id)
            .help("install ccache, or add it to the packages of the SDK's Debian root"));
    }
    cmake::build(build, &build.job.bundle.cmake_targets(), Extent::HostObjects, |_| Ok(()))?;
    Ok(())
}

/// Writes the source and its inputs into the build tree, unless they are already there. Returns the
/// date of the source.
fn extract(build: &Build, source: &FetchedSource, tree: &Entry) -> Result<Timestamp> {
    let folder = tree.path().join("source");
    let date_file = tree.path().join("source-date");
    let write = |folder: &Utf8Path| {
        files::write(&date_file, source.extract(folder)?.to_string())?;
        inputs::lay_out(build.context, &build.job.build.inputs, folder)
    };
    // A local checkout may have been edited since the last run.
    if source.is_local() && folder.exists() {
        let scratch = Scratch::beside(&folder)?;
        let new = scratch.path().join("new");
        write(&new)?;
        source::update(&Tree::scan(&new)?, &folder)?;
    }
    tree.once("source", write)?;
    files::read_text(&date_file)?
        .parse()
        .map_err(|error| Error::cannot_run(error).within(&date_file))
}
