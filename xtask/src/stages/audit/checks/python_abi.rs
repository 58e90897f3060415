//! Every Python that the wheel's tag admits finds each extension, and has the functions that it calls.

use std::collections::BTreeMap;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, error, list};
use crate::formats::artifact::{PythonAbi, folder_of, shown};
use crate::formats::manifest::Finding;
use crate::sys::pattern;

// A module's path, and the one version of CPython that imports a file of this name, if it has one.
pattern!(
    EXTENSION = r"^(?<module>.*/[^/.]+)(?:\.(?:cpython-|cp)(?<version>\d+t?)[a-z]*-[\w-]+|\.abi3t?)?\.(?:so|pyd)$"
);

pub fn check(subject: &Subject) -> Outcome {
    let abi = subject.claims.python.as_ref().ok_or("it is not a wheel for CPython")?;
    let mut modules = BTreeMap::<&str, Vec<(&str, Option<&str>)>>::new();
    // What auditwheel has put there is linked, and never imported.
    for (path, _) in
        subject.view.gpu_views().filter(|(path, _)| !folder_of(path).ends_with(".libs"))
    {
        if let Some(found) = EXTENSION.captures(path) {
            let part = |name| found.name(name).map(|part| part.as_str());
            modules
                .entry(part("module").unwrap_or_default())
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
        let cause = match abi {
            PythonAbi::Versions(wanted) if wanted.iter().all(has) => continue,
            PythonAbi::Versions(wanted) => {
                format!("the wheel is for CPython {}, which does not import", list(wanted))
            }
            _ => "the wheel is for many versions of Python, and only one imports".to_owned(),
        };
        // A file for each of several versions may be all that the wheel's Requires-Python admits.
        let add = if files.len() > 1 && !matches!(abi, PythonAbi::Versions(_)) {
            Causes::warning
        } else {
            Causes::error
        };
        files.iter().for_each(|(path, _)| add(&mut causes, path, cause.clone(), remedy));
    }
    let mut findings = causes.findings();
    if let PythonAbi::Stable(oldest) = abi {
        findings.extend(unstable_symbols(subject, *oldest));
    }
    Ok(findings)
}

/// It is a warning, since most versions of Python export more than the stable ABI.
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
    let outside = Vec::from_iter(named.filter(|(_, name)| is_outside(name)));
    let (names, paths) =
        (list(outside.iter().map(|each| each.1)), list(outside.iter().map(|each| shown(each.0))));
    let message = format!("the stable ABI of Python 3.{oldest} lacks {names}; needed by {paths}");
    let remedy =
        "compile with Py_LIMITED_API set to the wheel's oldest Python, or raise that version";
    (!outside.is_empty()).then(|| error(outside, message, remedy).warning())
}
