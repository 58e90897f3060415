//! The Windows versions of the checks whose rules differ from Linux's.

use std::collections::BTreeMap;

use super::libraries::{DECLARE, missing_library};
use super::{Outcome, Subject, ctypes, members, require_binaries};
use crate::formats::artifact::finding::{Causes, demangled, error, list};
use crate::formats::artifact::{Defect, EntryKind, file_name, shown};
use crate::formats::manifest::Severity;
use crate::formats::types::Glob;
use crate::stages::audit::dlls::Provider;
use crate::stages::opens::Wanted;
use crate::sys::pattern;

/// Every DLL that a file imports is where Windows looks for it.
pub fn libraries(subject: &Subject) -> Outcome {
    require_binaries(subject)?;
    let view = subject.view;
    let mut causes = Causes::default();
    let known = &subject.policy.windows;
    let is_driver =
        |name: &str| Glob::any(&known.drivers, name) || Glob::any(&known.driver_loaders, name);
    for (path, image) in view.images().filter(|(_, image)| image.pe.arch() == subject.claims.arch) {
        for library in &image.pe.libraries {
            let name = &library.name;
            let when = if library.delayed { " at its first call" } else { "" };
            let same_name =
                || view.entries.keys().find(|path| file_name(path).eq_ignore_ascii_case(name));
            let (severity, state, remedy) = match subject.dlls.find(path, name) {
                Provider::Missing => match same_name() {
                    Some(other) => (
                        subject.severity(Defect::Missing),
                        format!("is at {}, where Windows does not look", shown(other)),
                        "put it beside the program; if a launcher sets PATH, say so with --library-path",
                    ),
                    None if subject.claims.python.is_some()
                        && name.to_lowercase().starts_with("python3") =>
                    {
                        (
                            Severity::Error,
                            "belongs to a Python version that the wheel is not for".to_owned(),
                            "build it with the Python that the wheel's tag names",
                        )
                    }
                    None if is_driver(name) => (
                        missing_library(subject, name),
                        "comes with a GPU driver".to_owned(),
                        DECLARE,
                    ),
                    None => {
                        (missing_library(subject, name), "is not in the bundle".to_owned(), DECLARE)
                    }
                },
                Provider::Redistributable => {
                    let severity = subject.severity(Defect::NeedsRedistributable);
                    let state = "comes with the Visual C++ Redistributable, and not with Windows";
                    (severity, state.to_owned(), DECLARE)
                }
                _ => continue,
            };
            causes.add(severity, path, name, format!("{name} {state}; needed{when} by"), remedy);
        }
    }
    Ok(causes.findings())
}

/// Every symbol that a file imports is exported by its DLL.
pub fn symbols(subject: &Subject) -> Outcome {
    require_binaries(subject)?;
    let mut absent = BTreeMap::<_, Vec<_>>::new();
    for (path, image) in subject.view.images() {
        for library in &image.pe.libraries {
            for symbol in library
                .symbols
                .iter()
                .filter(|symbol| subject.dlls.lacks(path, &library.name, symbol))
            {
                let name = demangled(symbol.to_string().as_bytes());
                absent.entry(library.name.to_lowercase()).or_default().push((path, name));
            }
        }
    }
    let finding = |(library, concerns): (String, Vec<(&str, String)>)| {
        let names = list(concerns.iter().map(|(_, name)| name));
        let paths = list(concerns.iter().map(|(path, _)| path));
        let message = format!("{library} does not export {names}; needed by {paths}");
        error(concerns, message, "build it against the same DLLs that the bundle ships")
    };
    Ok(absent.into_iter().map(finding).collect())
}

/// The DLLs that `policy/runtime.toml` says are opened with LoadLibrary can be found.
pub fn run_time(subject: &Subject) -> Outcome {
    require_binaries(subject)?;
    let mut causes = Causes::default();
    for (path, image) in subject.view.images() {
        for rule in &subject.policy.runtime.opens {
            if !rule.caller.matches(file_name(path)) {
                continue;
            }
            let Some(wanted) = Wanted::of(rule, &image.strings) else { continue };
            let is_found = match &wanted {
                Wanted::Named(names) => names
                    .iter()
                    .any(|name| !matches!(subject.dlls.find(path, name), Provider::Missing)),
                Wanted::AnyVersion => is_any_version_reachable(subject, path, &rule.library),
            };
            if !is_found {
                let name = wanted.name(rule);
                let cause = format!(
                    "LoadLibrary would not find {name}, which is needed because {}; opened by",
                    rule.why
                );
                causes.add(
                    missing_library(subject, &name),
                    path,
                    &name,
                    cause,
                    "ship it beside the program",
                );
            }
        }
    }
    ctypes::add_lost_names(subject, &mut causes);
    Ok(causes.findings())
}

/// Whether a matching DLL is in a folder that `caller` searches, or is declared to be on the
/// system.
fn is_any_version_reachable(subject: &Subject, caller: &str, library: &Glob) -> bool {
    let folders = subject.dlls.folders(caller);
    let bundled = folders.iter().flat_map(|folder| subject.view.children(folder)).map(file_name);
    let declared = subject.claims.host_libraries.iter().map(String::as_str);
    bundled.chain(declared).any(|name| library.matches(name))
}

pub fn system_libraries(subject: &Subject) -> Outcome {
    require_binaries(subject)?;
    let known = &subject.policy.windows;
    let mut causes = Causes::default();
    for (path, _) in subject.view.images() {
        if [&known.core, &known.drivers].iter().any(|names| Glob::any(names, file_name(path))) {
            let remedy = "leave it out; the system provides it";
            causes.error(path, "part of Windows or of a GPU driver", remedy);
        }
    }
    Ok(causes.findings())
}

// Matches a device name with any extension, a final character that Windows drops, or a character
// that Windows forbids.
pattern!(
    RESERVED = r#"(?i)^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\.|$)|[. ]$|[<>:"|?*\x00-\x1f]"#
);

/// Windows can unpack every member under its own name.
pub fn members(subject: &Subject) -> Outcome {
    let mut causes = Causes::default();
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for path in subject.view.entries.keys().filter(|path| *path != subject.view.root) {
        // Windows's own tools treat a backslash as a path separator.
        if file_name(path).split('\\').any(|part| RESERVED.is_match(part)) {
            causes.error(path, "a name that Windows reserves or forbids", "rename it");
        }
        alike.entry(path.to_lowercase()).or_default().push(path);
    }
    let mut findings = [members::check(subject)?, causes.findings()].concat();
    for paths in alike.values().filter(|paths| paths.len() > 1) {
        let names = list(paths.iter().map(|path| shown(path)));
        let message = format!("these differ only in case, so one would replace the other: {names}");
        let concerns = paths.iter().map(|path| (path, file_name(path)));
        findings.push(error(concerns, message, "keep one, or rename it"));
    }
    Ok(findings)
}

pub fn symlinks(Subject { view, .. }: &Subject) -> Outcome {
    let mut causes = Causes::default();
    for (path, _) in
        view.entries.iter().filter(|(_, entry)| matches!(entry.kind, EntryKind::Symlink(_)))
    {
        let cause = "a symlink, which most users of Windows may not create";
        causes.error(path, cause, "store the file itself");
    }
    Ok(causes.findings())
}
