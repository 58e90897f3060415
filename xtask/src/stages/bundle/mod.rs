//! Chooses what to ship: the programs, their plug-ins, every library and kernel that those need,
//! and licences.

mod closure;
mod data;
mod python;
mod runtime;
mod search_path;
mod stub;
mod symbols;
mod unreached;
mod vendor;

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;
use jiff::Timestamp;
use rayon::prelude::*;

use self::closure::{Closure, Foreign};
use self::runtime::Runtime;
use self::search_path::relocated;
use self::symbols::Stripper;
use self::vendor::Vendor;
use super::build::Built;
use super::toolchain::{Toolchain, runtime_licenses};
use crate::context::Context;
use crate::formats::archive::{Node, Tree};
use crate::formats::binary::elf::VersionNeed;
use crate::formats::manifest::Component;
use crate::formats::notice::Notice;
use crate::formats::plan::Job;
use crate::formats::recipe::{BundleSpec, Compiler, License};
use crate::formats::types::{Glob, Os};
use crate::sys::{Result, fault, files, ui};

pub struct Bundle {
    /// Everything except the licences, which each package format puts in a different folder.
    pub files: Tree,
    /// The test programs, the libraries that only they need, and the samples. They are unpacked over
    /// `files`.
    pub tests: Tree,
    /// The debug symbols of each file that was built, by its build ID.
    pub symbols: BTreeMap<String, Node>,
    pub notices: Vec<Notice>,
    pub runtime: Runtime,
    pub components: Vec<Component>,
    pub host_needs: HostNeeds,
    pub date: Timestamp,
}

/// What the bundle needs from the system that it is installed on.
#[derive(Debug, Default)]
pub struct HostNeeds {
    pub libraries: BTreeSet<String>,
    pub versions: Vec<VersionNeed>,
    /// The libraries that come from an installed SDK: each soname, with its path in the build's
    /// SDK.
    pub from_sdk: BTreeMap<String, Utf8PathBuf>,
    /// The folders of the bundle that its launcher adds to the library search path.
    pub library_path: Vec<String>,
}

/// Fails early if the source lacks a file that `assemble` will need.
pub fn require_sources(job: &Job, source: &Utf8Path) -> Result<()> {
    // The licences of a Python bundle are in its wheels.
    if job.build.python.is_none() {
        collect_licenses(&job.bundle.licenses, source)?;
        data::add_shipped(&mut Tree::default(), &job.bundle, source)?;
        data::add_samples(&mut Tree::default(), &job.smoke, source)?;
    }
    Ok(())
}

/// Stripped copies are written to `staging`, which must outlive the bundle.
pub fn assemble(
    job: &Job,
    built: &Built,
    toolchain: &Toolchain,
    context: &Context,
    staging: &Utf8Path,
) -> Result<Bundle> {
    let policy = &context.policy;
    let Job { bundle: spec, target, build: plan, .. } = job;
    if let Some(python) = &plan.python {
        return python::assemble(python, built, toolchain, policy, staging);
    }
    let sdk = toolchain.rocm.as_ref();
    let foreign = Foreign {
        input_folders: plan.library_folders(&built.source),
        sysroot_libraries: &spec.sysroot_libraries,
        toolchain,
    };
    let closure_of = |spec, is_stub: &dyn Fn(&str) -> bool| {
        Closure::of(spec, &built.binaries, &foreign, toolchain, policy, is_stub)
    };
    let mut closure = closure_of(spec, &|_| false)?;
    let with_tests = job.bundle_with_tests();
    let test_closure = job.archive.tests.as_ref().map(|_| closure_of(&with_tests, &|_| false));
    let test_closure = test_closure.transpose()?;
    warn_of_other_programs(&with_tests, target.os, built);

    let mut vendor = Vendor { context, toolchain, target, verdicts: BTreeMap::new(), staging };
    // The libraries of an installed ROCm could call anything.
    if plan.toolchain.bundles_rocm()
        && (target.os, toolchain.compiler) == (Os::Linux, Compiler::Gnu)
    {
        let closures: Vec<_> = [&closure].into_iter().chain(&test_closure).collect();
        vendor.verdicts = unreached::verdicts(&closures, policy)?;
    }
    if closure.vendor.keys().any(|name| vendor.is_stub(name)) {
        closure = closure_of(spec, &|name| vendor.is_stub(name))?;
    }
    let planned = plan.toolchain.rocm.as_ref();
    closure.leave_to_installed_sdk(|name| {
        !planned.is_some_and(|sdk| sdk.bundled || Glob::any(&sdk.always_bundled, name))
    });
    let programs = Utf8Path::new(spec.folder.as_deref().unwrap_or_default());
    let libraries = Utf8Path::new(spec.libraries_in());
    let runtime = Runtime::of(&closure, &foreign, libraries, &vendor)?;

    let mut files = runtime.files.clone();
    let stripper = Stripper { toolchain, date: built.date, staging };
    let is_relocated =
        sdk.is_some() || !closure.foreign.is_empty() || spec.library_folder.is_some();
    let add_built = |tree: &mut Tree, closure: &Closure, spec: &BundleSpec, skip: &Tree| {
        let is_program = |name: &str| spec.program_files(target.os).any(|program| program == name);
        let place = |name: &str| if is_program(name) { programs } else { libraries };
        let is_new = |name: &str| skip.get(&place(name).join(name)).is_none();
        for (name, path) in closure.built.iter().chain(&closure.from_compiler) {
            if is_new(name) {
                let path = stripper.stripped(name, path)?;
                let search_path = if is_program(name) { &spec.search_path() } else { "$ORIGIN" };
                let node = if is_relocated {
                    relocated(&path, search_path, target.os)
                } else {
                    Node::on_disk(&path)
                };
                // Debian policy: shared libraries are not executable.
                tree.insert(place(name).join(name), node?.executable(is_program(name)));
            }
        }
        for (name, target) in closure.links.iter().filter(|(name, _)| is_new(name)) {
            tree.insert(place(name).join(name), Node::Symlink { target: target.clone() });
        }
        Result::<()>::Ok(())
    };
    let mut tests = Tree::default();
    add_built(&mut files, &closure, spec, &tests)?;
    if let Some(closure) = &test_closure {
        add_built(&mut tests, closure, &with_tests, &files)?;
    }
    data::add_shipped(&mut files, spec, &built.source)?;
    data::add_samples(&mut tests, &job.smoke, &built.source)?;
    let mut symbols = BTreeMap::new();
    if plan.debug_symbols {
        let built = closure.built.par_iter();
        symbols = built.map(|(name, path)| stripper.symbols(name, path)).collect::<Result<_>>()?;
    }

    let mut notices = collect_licenses(&spec.licenses, &built.source)?;
    notices.extend(built.notices.iter().cloned());
    notices.extend(runtime_licenses(closure.from_compiler.values())?);
    notices.extend(runtime.notices.iter().cloned());
    let libraries = runtime.libraries.iter().cloned();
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

/// Warns of programs that the recipe neither ships nor declines, so that a new one is noticed.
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

/// Reads the licence texts from the source tree.
pub fn collect_licenses(licenses: &[License], source: &Utf8Path) -> Result<Vec<Notice>> {
    let mut notices = Vec::new();
    for license in licenses {
        let path = source.join(license.file.as_str());
        let missing = |what: &str| {
            fault!("the licence of {}: {what} {}", license.component, license.file)
                .help("correct its entry in `bundle.licenses`")
        };
        if !path.is_file() {
            if license.optional {
                continue;
            }
            return Err(missing("the source has no"));
        }
        let mut text = files::read_lossy(&path)?;
        if let Some((first, last)) = &license.between {
            text = excerpt(&text, first, last).ok_or_else(|| missing("the notice is not in"))?;
        }
        notices.push(Notice {
            component: license.component.to_string(),
            spdx: Some(license.spdx.to_string()),
            text,
            ..Notice::default()
        });
    }
    Ok(notices)
}

/// The lines from the first that contains `first` to the next that contains `last`, without C
/// comment markers.
fn excerpt(text: &str, first: &str, last: &str) -> Option<String> {
    let lines: Vec<&str> = text.lines().skip_while(|line| !line.contains(first)).collect();
    let end = 1 + lines.iter().skip(1).position(|line| line.contains(last))?;
    let mut bare = lines[..=end]
        .iter()
        .map(|line| line.trim_start_matches("//").trim_end_matches("*/").trim());
    Some(bare.join("\n").trim_end().to_owned() + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_a_notice_out_of_a_header() {
        let header = "int a;\n//  Copyright X\r\n//\n// MIT License\nint b; // MIT License\n";
        assert_eq!(excerpt(header, "Copyright", "MIT").unwrap(), "Copyright X\n\nMIT License\n");
        assert_eq!(excerpt(header, "Copyright", "Apache"), None);
    }
}
