//! Compiles a job with CMake, or installs its Python packages.

pub mod child;
mod cmake;
mod context;
mod log;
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
use crate::formats::archive::Tree;
use crate::formats::notice::Notice;
use crate::formats::plan::{BuildPlan, PythonJob, Release, Target};
use crate::formats::recipe::{BundleSpec, Folder, WheelLock};
use crate::formats::types::{Isa, Name};
use crate::sys::cache::Entry;
use crate::sys::{Cache, Error, Result, Scratch, cannot_run, fault, files};

/// A finished build. No other run touches its tree until this is dropped.
pub struct Built {
    pub source: Utf8PathBuf,
    /// Holds every program and shared library, or the installed Python.
    pub binaries: Utf8PathBuf,
    /// The file name of every program that the project can make, asked for or not.
    pub known_programs: BTreeSet<String>,
    /// The licences of what the inputs brought, besides those that are files of the source.
    pub notices: Vec<Notice>,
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

/// `check_source` is given the source tree, with its inputs, before any of it is compiled.
pub fn build(
    inputs: &Inputs,
    bundle: &BundleSpec,
    check_source: impl FnOnce(&Utf8Path) -> Result<()>,
) -> Result<Built> {
    let Some(python) = &inputs.plan.python else {
        return cmake::build(inputs, &bundle.cmake_targets(), Extent::Whole, check_source);
    };
    python::install(inputs, python, &wheel_lock(python, inputs.recipes)?, check_source)
}

/// Downloads what `build` would.
pub fn fetch(
    plan: &BuildPlan,
    source: Option<&FetchedSource>,
    recipes: &Folder,
    cache: &Cache,
) -> Result<()> {
    if let Some(source) = source.filter(|_| !plan.inputs.is_empty()) {
        let scratch = Scratch::new_in(cache.root())?;
        let tree = scratch.path().join("source");
        source.extract(&tree)?;
        inputs::lay_out(&plan.inputs, &tree, recipes, cache)?;
        inputs::notices(&plan.inputs, &tree, cache)?;
    }
    plan.python.iter().try_for_each(|job| python::fetch(job, &wheel_lock(job, recipes)?, cache))
}

fn wheel_lock(job: &PythonJob, recipes: &Folder) -> Result<WheelLock> {
    let lock = recipes.wheel_lock(&job.lock)?;
    lock.ok_or_else(|| cannot_run!("{} is gone", job.lock).help("run `lock --resolve`"))
}

/// Compiles the job's device code into the store, and little else.
pub fn device_code(inputs: &Inputs) -> Result<()> {
    let Inputs { id, target, plan, .. } = inputs;
    let stored =
        cmake::build(inputs, &plan.device_targets, Extent::DeviceCode, |_| Ok(()))?.stored_isas;
    match target.isas.iter().find(|isa| !stored.contains(isa)) {
        None => Ok(()),
        Some(isa) => Err(fault!("{id} stored no device code for {isa}").help(
            "check that the recipe's `device-targets` names the targets with GPU sources; if it does, \
             crossdock cannot read the jobs of this SDK's clang, so use `release` alone",
        )),
    }
}

/// Compiles into ccache what all the jobs of one system and SDK have in common.
pub fn host_code(inputs: &Inputs, bundle: &BundleSpec) -> Result<()> {
    if inputs.toolchain.ccache.is_none() {
        return Err(cannot_run!("{} has no ccache to keep its host code in", inputs.id)
            .help("install it, or add it to the packages of the SDK's Debian root"));
    }
    cmake::build(inputs, &bundle.cmake_targets(), Extent::HostObjects, |_| Ok(())).map(drop)
}

/// Lays the source and its inputs out in the tree, unless they are there, and returns the source's
/// date.
fn extract(
    &Inputs { plan, recipes, cache, .. }: &Inputs,
    source: &FetchedSource,
    tree: &Entry,
) -> Result<Timestamp> {
    let (folder, date_file) = (tree.path().join("source"), tree.path().join("source-date"));
    let write = |folder: &Utf8Path| {
        files::write(&date_file, source.extract(folder)?.to_string())?;
        inputs::lay_out(&plan.inputs, folder, recipes, cache)
    };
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
