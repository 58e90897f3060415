//! Every Python that the wheel's tag allows can import each extension, and has the functions that
//! the extension calls.

use std::collections::BTreeMap;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, error, list};
use crate::formats::artifact::{PythonAbi, folder_of, shown};
use crate::formats::manifest::Finding;
use crate::sys::pattern;

// Captures a module's path, and the CPython version in the file name, if there is one.
pattern!(
    EXTENSION = r"^(?<module>.*/[^/.]+)(?:\.(?:cpython-|cp)(?<version>\d+t?)[a-z]*-[\w-]+|\.abi3t?)?\.(?:so|pyd)$"
);

pub fn check(subject: &Subject) -> Outcome {
    let abi = subject.claims.python.as_ref().ok_or("it is not a wheel for CPython")?;
    let mut modules = BTreeMap::<&str, Vec<(&str, Option<&str>)>>::new();
    // The libraries that auditwheel puts in `.libs` are linked, and never imported.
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
