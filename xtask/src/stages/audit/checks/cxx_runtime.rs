//! A C++ runtime in the bundle is at least as new as the files that are loaded with it need.

use super::Subject;
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{CheckOutcome, file_name, shown};
use crate::formats::manifest::{Finding, Severity};
use crate::stages::audit::dlls::Provider;
use crate::sys::pattern;

// A DLL of the Visual C++ runtime, which delvewheel may have renamed.
pattern!(VISUAL_CXX = r"(?i)^(msvcp|vcruntime|concrt|vcomp|vccorlib)140");
pattern!(STANDARD_LIBRARY = r"(?i)^msvcp140(-[0-9a-f]+)?\.dll$");

/// From this toolset on, a `std::mutex` is built without a call to the runtime, in a form on which
/// older runtimes crash.
const NEW_MUTEX: (u16, u16) = (14, 40);
/// A file that was compiled to keep the old form calls this.
const OLD_MUTEX_CONSTRUCTOR: &str = "_Mtx_init_in_situ";

/// Microsoft supports only a runtime that is as new as the newest toolset of any file.
pub fn on_windows(subject: &Subject) -> CheckOutcome {
    let mut causes = Causes::default();
    let mut seen = false;
    for (path, image) in
        subject.view.images().filter(|(path, _)| !VISUAL_CXX.is_match(file_name(path)))
    {
        for library in image.pe.libraries.iter().filter(|each| VISUAL_CXX.is_match(&each.name)) {
            let Provider::Bundle(runtime, pe) = subject.dlls.find(path, &library.name) else {
                continue;
            };
            seen = true;
            let has = pe.version.unwrap_or(pe.linker);
            let needs = image.pe.linker;
            if has.0 != needs.0 || has >= needs {
                continue;
            }
            let crashes = STANDARD_LIBRARY.is_match(&library.name)
                && has < NEW_MUTEX
                && needs >= NEW_MUTEX
                && !library.has(OLD_MUTEX_CONSTRUCTOR);
            let severity = if crashes { Severity::Error } else { Severity::Warning };
            let cause = format!(
                "{} has version {}.{}, which is older than the toolset {}.{} of",
                shown(runtime),
                has.0,
                has.1,
                needs.0,
                needs.1
            );
            let remedy = "ship the runtime of the newest toolset that built any of the files";
            causes.add(severity, path, file_name(runtime), cause, remedy);
        }
    }
    if seen { Ok(causes.findings()) } else { Err("it holds no Visual C++ runtime") }
}

/// A plug-in that would take libstdc++ from the system gets the bundle's copy, if its program has
/// loaded that. The `symbols` check covers the files that find the bundle's copy by themselves.
pub fn shadowing_the_system(subject: &Subject) -> Vec<Finding> {
    let Subject { view, linkage, .. } = subject;
    let runtimes: Vec<_> = view
        .binaries()
        .filter_map(|(path, binary)| {
            Some((path, binary.elf.dynamic.soname.as_ref()?, &binary.elf.dynamic))
        })
        .filter(|(_, soname, _)| {
            linkage.host_libraries.contains_key(*soname)
                && subject.policy.libraries.is_on_every_host(soname)
        })
        .collect();
    let mut causes = Causes::default();
    for (runtime, soname, dynamic) in runtimes {
        for root in &linkage.roots {
            let openers = subject.openers(root).unwrap_or_default();
            if !openers.iter().any(|program| program.files.contains(&runtime)) {
                continue;
            }
            for path in &root.files {
                for need in linkage.host_versions.get(path).into_iter().flatten() {
                    if need.library == *soname
                        && !dynamic.version_definitions.values().any(|name| *name == need.name)
                    {
                        let cause = format!(
                            "the program loads {}, which lacks the version {}, needed by",
                            shown(runtime),
                            need.name
                        );
                        let remedy = "ship the runtime of the newest compiler that built any of the files, or leave it out";
                        causes.add(Severity::Error, path, &need.name, cause, remedy);
                    }
                }
            }
        }
    }
    causes.findings()
}
