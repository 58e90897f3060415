//! Chooses what to ship: the programs, their plug-ins, every library and kernel that those need,
//! and licences.

mod closure;
mod foreign;
mod licenses;
mod python;
mod symbols;

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;
use jiff::Timestamp;
use rayon::prelude::*;

use self::closure::Closure;
use self::foreign::Foreign;
use self::symbols::Stripper;
use crate::formats::archive::{Node, Tree};
use crate::formats::binary::elf::{Elf, VersionNeed};
use crate::formats::manifest::Component;
use crate::formats::notice::Notice;
use crate::formats::plan::{BuildPlan, Target};
use crate::formats::recipe::{BundleSpec, Policy};
use crate::formats::types::{Glob, Os};
use crate::stages::build::Built;
use crate::stages::toolchain::Toolchain;
use crate::stages::toolchain::compilers::runtime_licenses;
use crate::sys::{Result, fault, files, ui};

pub struct Bundle {
    /// All but the licences, for which each package format has its own place.
    pub files: Tree,
    /// The debug symbols of each file that was built, by its build ID.
    pub symbols: BTreeMap<String, Utf8PathBuf>,
    pub notices: Vec<Notice>,
    pub runtime: Runtime,
    pub components: Vec<Component>,
    pub host_needs: HostNeeds,
    pub date: Timestamp,
}

/// The part of a bundle that was not built here: the files of the SDK, the inputs and the sysroot.
#[derive(Default)]
pub struct Runtime {
    pub files: Tree,
    pub notices: Vec<Notice>,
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

/// Stripped copies are written to `staging`, which must outlive the bundle.
pub fn assemble(
    spec: &BundleSpec,
    target: &Target,
    plan: &BuildPlan,
    built: &Built,
    toolchain: &Toolchain,
    policy: &Policy,
    staging: &Utf8Path,
) -> Result<Bundle> {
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
    warn_of_other_programs(spec, target.os, built);
    let mut notices = licenses::collect(&spec.licenses, &built.source)?;
    notices.extend(built.notices.iter().cloned());
    let folder = Utf8Path::new(spec.folder.as_deref().unwrap_or_default());
    let mut files = Tree::default();

    let has_others_libraries = sdk.is_some() || !closure.foreign.is_empty();
    let placed = |path: &Utf8Path| {
        if has_others_libraries && target.os == Os::Linux {
            relocated(path)
        } else {
            Node::on_disk(path)
        }
    };
    let stripper = Stripper { toolchain, date: built.date, staging };
    for (name, path) in closure.built.iter().chain(&closure.runtime) {
        // Debian policy: shared libraries are not executable.
        let is_program = spec.program_files(target.os).any(|program| program == *name);
        files.insert(
            folder.join(name),
            placed(&stripper.stripped(name, path)?)?.executable(is_program),
        );
    }
    let with_symbols = closure.built.par_iter().filter(|_| plan.debug_symbols);
    let symbols =
        with_symbols.map(|(name, path)| stripper.symbols(name, path)).collect::<Result<_>>()?;
    notices.extend(runtime_licenses(closure.runtime.values())?);
    let mut runtime =
        Runtime { notices: foreign.licenses(closure.foreign.values())?, ..Runtime::default() };
    for (name, path) in &closure.foreign {
        runtime.files.insert(folder.join(name), placed(path)?.executable(false));
    }
    let planned = plan.toolchain.sdk.as_ref();
    let is_bundled = planned.is_some_and(|sdk| sdk.bundled);
    let is_shipped =
        |name: &str| is_bundled || planned.is_some_and(|sdk| Glob::any(&sdk.always_bundled, name));
    closure.leave_to_installed_sdk(|name| !is_shipped(name));
    if let Some(sdk) = sdk.filter(|_| is_bundled || !closure.vendor.is_empty()) {
        for (name, path) in &closure.vendor {
            runtime.files.insert(folder.join(name), placed(path)?.executable(false));
            for data in sdk.data_files(path, &target.isas, policy)? {
                add_data(&mut runtime.files, folder, path, &data)?;
            }
        }
        runtime
            .notices
            .extend(sdk.licenses(&Vec::from_iter(closure.vendor.values().cloned()), policy)?);
    }
    for (name, target) in closure.links {
        let is_foreign = runtime.files.get(&folder.join(&target)).is_some();
        let tree = if is_foreign { &mut runtime.files } else { &mut files };
        tree.insert(folder.join(name), Node::Symlink { target });
    }
    runtime.files.iter().for_each(|(name, node)| files.insert(name, node.clone()));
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

/// Adds the file that `library`, which the bundle has in `folder`, reads at the path `relative`.
fn add_data(
    tree: &mut Tree,
    folder: &Utf8Path,
    library: &Utf8Path,
    relative: &Utf8Path,
) -> Result<()> {
    let place = files::inside(&folder.join(relative)).ok_or_else(|| {
        fault!("{library} reads {relative}, which would lie outside the bundle")
            .help("set `bundle.folder`, so that the libraries are one level down")
    })?;
    let source = files::parent(library).join(relative).canonicalize_utf8()?;
    tree.insert(place, Node::on_disk(&source)?.executable(false));
    Ok(())
}

/// The file with `$ORIGIN` as its RPATH. Unlike a RUNPATH, that also serves vendor libraries which
/// have no search path, and wins over the LD_LIBRARY_PATH that a launcher may set.
fn relocated(path: &Utf8Path) -> Result<Node> {
    let dynamic = Elf::open(path)?.dynamic;
    if dynamic.search_path().next().is_none() {
        return Node::on_disk(path);
    }
    let edits = dynamic.replace_search_path("$ORIGIN", true).ok_or_else(|| {
        fault!("the search path of {path} is too short to be replaced")
            .help("use libraries that have none, or one from $ORIGIN")
    })?;
    Ok(Node::on_disk(path)?.edited(edits))
}
