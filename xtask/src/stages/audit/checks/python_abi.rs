//! Every Python that a wheel's tag allows, or the Python that a bundle holds, can import each
//! extension, and has the functions that the extension calls.

use std::collections::BTreeMap;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, error, list};
use crate::formats::artifact::{PythonAbi, View, folder_of, shown};
use crate::formats::manifest::Finding;
use crate::sys::pattern;

// Captures a module's path, and the CPython version in the file name, if there is one.
pattern!(
    EXTENSION = r"^(?<module>.*/[^/.]+)(?:\.(?:cpython-|cp)(?<version>\d+t?)[a-z]*-[\w-]+|\.abi3t?)?\.(?:so|pyd)$"
);

// A package may have a folder for each version of Python.
pattern!(VERSION_IN_PATH = r"(?:python|cp|py)3\.?\d+");
pattern!(VENDORED = r"/_?(vendor|third_?party)");
// The name of an interpreter, or on Windows of its DLL.
pattern!(INTERPRETER = r"(?i)/bin/python3\.(?<linux>\d+t?)$|/python3(?<windows>\d+t?)\.dll$");
pattern!(STANDARD_LIBRARY = r"/lib(?:64)?/python3\.(?<linux>\d+t?)/os\.pyc?$");

pub fn check(subject: &Subject) -> Outcome {
    let bundled = bundled_versions(subject.view);
    let of_bundle = PythonAbi::Versions(bundled.clone());
    let abi = match &subject.claims.python {
        Some(abi) => abi,
        None if bundled.is_empty() => {
            return Err("it is not a wheel for CPython, and holds no Python");
        }
        None => &of_bundle,
    };
    let mut modules = BTreeMap::<_, Vec<(&str, Option<&str>)>>::new();
    // The libraries that auditwheel puts in `.libs` are linked, and never imported.
    for (path, _) in
        subject.view.gpu_views().filter(|(path, _)| !folder_of(path).ends_with(".libs"))
    {
        if let Some(found) = EXTENSION.captures(path) {
            let part = |name| found.name(name).map(|part| part.as_str());
            modules
                .entry(VERSION_IN_PATH.replace_all(part("module").unwrap_or_default(), ""))
                .or_default()
                .push((path, part("version")));
        }
    }
    if modules.is_empty() {
        return Err("there is no extension");
    }
    let mut causes = Causes::default();
    let remedy = "build it for the stable ABI, or give the wheel the tag of the Python that it was built for";
    for files in modules.values().filter(|files| files.iter().all(|(_, version)| version.is_some()))
    {
        let has = |wanted: &String| files.iter().any(|(_, version)| *version == Some(wanted));
        if subject.claims.python.is_none() {
            if !bundled.iter().any(has) {
                add_unimportable(subject.view, &bundled, files, &mut causes);
            }
            continue;
        }
        let cause = match abi {
            PythonAbi::Versions(wanted) if wanted.iter().all(has) => continue,
            PythonAbi::Versions(wanted) => {
                format!("the wheel is for CPython {}, which cannot import", list(wanted))
            }
            _ => "the wheel is for many versions of Python, but only one version can import"
                .to_owned(),
        };
        // With a file for each of several versions, Requires-Python may allow only those versions.
        let may_be_complete = files.len() > 1 && !matches!(abi, PythonAbi::Versions(_));
        for (path, _) in files {
            if may_be_complete {
                causes.warning(path, &cause, remedy);
            } else {
                causes.error(path, &cause, remedy);
            }
        }
    }
    let mut findings = causes.findings();
    if let PythonAbi::Stable(oldest) = abi {
        findings.extend(unstable_symbols(subject, *oldest));
    }
    Ok(findings)
}

/// The versions of the interpreters in the bundle, written as in a wheel's tag.
fn bundled_versions(view: &View) -> Vec<String> {
    let version = |found: regex::Captures| {
        Some(format!("3{}", found.name("linux").or(found.name("windows"))?.as_str()))
    };
    let compiled = view
        .entries
        .keys()
        .filter(|path| INTERPRETER.is_match(path) && view.compiled_at(path).is_some());
    let mut versions: Vec<_> =
        compiled.filter_map(|path| version(INTERPRETER.captures(path)?)).collect();
    // An interpreter with no version in its name has one in that of its library's folder.
    if versions.is_empty()
        && view
            .binaries()
            .any(|(path, _)| path.ends_with("/bin/python3") || path.ends_with("/bin/python"))
    {
        versions.extend(
            view.entries.keys().filter_map(|path| version(STANDARD_LIBRARY.captures(path)?)),
        );
    }
    versions
}

/// Reports the `files` of a module, none of which is for a Python in the bundle.
fn add_unimportable(
    view: &View,
    bundled: &[String],
    files: &[(&str, Option<&str>)],
    causes: &mut Causes,
) {
    let cause = format!("the bundle's Python is CPython {}, which cannot import", list(bundled));
    let remedy = "install the package with the bundle's own Python";
    for (path, _) in files {
        let module =
            EXTENSION.captures(path).map(|found| found["module"].to_owned()).unwrap_or_default();
        // A package may have the module as source too, or carry tools for another Python.
        let inside = path.split_once("-packages/").map_or("", |(_, inside)| folder_of(inside));
        let is_carried = VERSION_IN_PATH.is_match(inside) || VENDORED.is_match(inside);
        if is_carried || view.file_at(&format!("{module}.py")).is_some() {
            causes.warning(path, &cause, remedy);
        } else {
            causes.error(path, &cause, remedy);
        }
    }
}

/// Reports calls outside the stable ABI. This is only a warning, because most versions of Python
/// export more than that ABI.
fn unstable_symbols(subject: &Subject, oldest: u32) -> Option<Finding> {
    let known = &subject.policy.libraries.stable_abi;
    let imports = subject.view.binaries().flat_map(|(path, binary)| {
        binary
            .elf
            .dynamic
            .imports()
            .filter(|import| !import.weak)
            .map(move |import| (path, import.name))
    });
    let named = imports.filter_map(|(path, name)| Some((path, str::from_utf8(name).ok()?)));
    let is_outside = |name: &str| {
        name.trim_start_matches('_').starts_with("Py")
            && known.get(name).is_none_or(|added| *added > oldest)
    };
    let outside: Vec<_> = named.filter(|(_, name)| is_outside(name)).collect();
    if outside.is_empty() {
        return None;
    }
    let names = list(outside.iter().map(|(_, name)| name));
    let paths = list(outside.iter().map(|(path, _)| shown(path)));
    let message = format!("the stable ABI of Python 3.{oldest} lacks {names}; needed by {paths}");
    let remedy =
        "compile with Py_LIMITED_API set to the wheel's oldest Python, or raise that version";
    Some(error(outside, message, remedy).warning())
}
