//! Chooses what to ship: the programs, their plug-ins, every library and kernel that those need,
//! and licences.

mod closure;
mod foreign;
mod licenses;
mod python;
mod runtime;
mod symbols;

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;
use jiff::Timestamp;
use rayon::prelude::*;

use self::closure::Closure;
use self::foreign::Foreign;
use self::runtime::{Runtime, relocated};
use self::symbols::Stripper;
use crate::formats::archive::{Node, Tree};
use crate::formats::binary::elf::VersionNeed;
use crate::formats::manifest::Component;
use crate::formats::notice::Notice;
use crate::formats::plan::{BuildPlan, Job};
use crate::formats::recipe::{BundleSpec, Policy};
use crate::formats::types::{Glob, Os};
use crate::stages::build::Built;
use crate::stages::toolchain::Toolchain;
use crate::stages::toolchain::compilers::runtime_licenses;
use crate::sys::{Result, ui};

pub struct Bundle {
    /// All but the licences, for which each package format has its own place.
    pub files: Tree,
    /// The test programs, with the libraries that only they need. They go over `files`.
    pub tests: Tree,
    /// The debug symbols of each file that was built, by its build ID.
    pub symbols: BTreeMap<String, Utf8PathBuf>,
    pub notices: Vec<Notice>,
    pub runtime: Runtime,
    pub components: Vec<Component>,
    pub host_needs: HostNeeds,
    pub date: Timestamp,
}

/// What the bundle takes from the system that it lands on.
#[derive(Debug, Default)]
pub struct HostNeeds {
    pub libraries: BTreeSet<String>,
    pub versions: Vec<VersionNeed>,
    /// From the SDK that the system has installed: each soname, and that library in the SDK.
    pub from_sdk: BTreeMap<String, Utf8PathBuf>,
    /// Folders of the bundle that its launcher tells the loader of.
    pub library_path: Vec<String>,
}

/// Refuses a source that lacks a licence which `assemble` would take from it.
pub fn require_licenses(spec: &BundleSpec, plan: &BuildPlan, source: &Utf8Path) -> Result<()> {
    // The licences of a Python bundle are in its wheels.
    if plan.python.is_none() {
        licenses::collect(&spec.licenses, source)?;
    }
    Ok(())
}

/// Stripped copies are written to `staging`, which must outlive the bundle.
pub fn assemble(
    job: &Job,
    built: &Built,
    toolchain: &Toolchain,
    policy: &Policy,
    staging: &Utf8Path,
) -> Result<Bundle> {
    let Job { bundle: spec, target, build: plan, .. } = job;
    if let Some(python) = &plan.python {
        return python::assemble(python, built, toolchain, policy, staging);
    }
    let sdk = toolchain.sdk.as_ref();
    let foreign = Foreign {
        input_folders: plan.library_folders(&built.source),
        of_sysroot: &spec.sysroot_libraries,
        toolchain,
    };
    let mut closure = Closure::of(spec, &built.binaries, &foreign, toolchain, policy)?;
    warn_of_other_programs(&job.bundle_with_tests(), target.os, built);
    let planned = plan.toolchain.sdk.as_ref();
    closure.leave_to_installed_sdk(|name| {
        !planned.is_some_and(|sdk| sdk.bundled || Glob::any(&sdk.always_bundled, name))
    });
    let folder = Utf8Path::new(spec.folder.as_deref().unwrap_or_default());
    let runtime = Runtime::of(&closure, &foreign, folder, target, policy)?;

    let mut files = runtime.files.clone();
    let stripper = Stripper { toolchain, date: built.date, staging };
    let loads_others = sdk.is_some() || !closure.foreign.is_empty();
    let add_built = |tree: &mut Tree, closure: &Closure, spec: &BundleSpec, skip: &Tree| {
        let is_new = |name: &str| skip.get(&folder.join(name)).is_none();
        for (name, path) in closure.built.iter().chain(&closure.of_compiler) {
            if is_new(name) {
                let path = stripper.stripped(name, path)?;
                let node =
                    if loads_others { relocated(&path, target.os) } else { Node::on_disk(&path) };
                // Debian policy: shared libraries are not executable.
                let is_program = spec.program_files(target.os).any(|program| program == *name);
                tree.insert(folder.join(name), node?.executable(is_program));
            }
        }
        for (name, target) in closure.links.iter().filter(|(name, _)| is_new(name)) {
            tree.insert(folder.join(name), Node::Symlink { target: target.clone() });
        }
        Result::<()>::Ok(())
    };
    let mut tests = Tree::default();
    add_built(&mut files, &closure, spec, &tests)?;
    if job.archive.tests.is_some() {
        let spec = job.bundle_with_tests();
        let closure = Closure::of(&spec, &built.binaries, &foreign, toolchain, policy)?;
        add_built(&mut tests, &closure, &spec, &files)?;
    }
    let with_symbols = closure.built.par_iter().filter(|_| plan.debug_symbols);
    let symbols =
        with_symbols.map(|(name, path)| stripper.symbols(name, path)).collect::<Result<_>>()?;

    let mut notices = licenses::collect(&spec.licenses, &built.source)?;
    notices.extend(built.notices.iter().cloned());
    notices.extend(runtime_licenses(closure.of_compiler.values())?);
    notices.extend(runtime.notices.iter().cloned());
    let version = sdk.map(|sdk| sdk.info().version.to_string());
    let libraries = closure.vendor.into_keys().map(|name| Component {
        name,
        version: version.clone(),
        ..Component::default()
    });
    let components = notices.iter().map(Notice::component).chain(libraries).collect();
    Ok(Bundle {
        files,
        tests,
        symbols,
        notices,
        runtime,
        components,
        host_needs: closure.host_needs,
        date: built.date,
    })
}

/// So that a program which upstream adds is noticed.
fn warn_of_other_programs(spec: &BundleSpec, os: Os, built: &Built) {
    let is_known = |file: &str| {
        let is_shipped =
            |program| [program, spec.target(program)].iter().any(|name| os.program(name) == file);
        spec.programs.iter().any(is_shipped)
            || Glob::any(&spec.declined, file.trim_end_matches(".exe"))
    };
    let others = built.known_programs.iter().filter(|file| !is_known(file)).join(", ");
    if !others.is_empty() {
        ui::warn(format!(
            "the project can also build {others}; add each to `bundle.programs`, or to `bundle.declined`"
        ));
    }
}
