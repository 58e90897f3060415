//! Python code opens its libraries by names that the bundle has.

use std::collections::BTreeSet;

use super::Subject;
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{Defect, file_name};
use crate::formats::manifest::Severity;
use crate::formats::types::Os;
use crate::sys::pattern;

// A string that is a library's file name, or ends with one.
pattern!(SO_NAME = r#"["'/](lib[\w+.-]*?\.so(?:\.[0-9]+)*)["']"#);
pattern!(DLL_NAME = r#"["'/\\]([\w+][\w+.-]*\.dll)["']"#);
pattern!(OPENS = r"DLL\(|LoadLibrary\(|load_library\(|dlopen\(");
// The version of a library, and the hash that auditwheel or delvewheel puts in its name.
pattern!(DECORATION = r"(-[0-9a-f]{8,})?\.(so|dll).*$");

/// Adds a finding for each name that is meant to be the bundle's and is not: either the bundle has
/// the library under another name, or the code looks for it beside itself.
pub fn add_lost_names(subject: &Subject, causes: &mut Causes) {
    let view = subject.view;
    let fold =
        |name: &str| if view.os == Os::Windows { name.to_lowercase() } else { name.to_owned() };
    let bare = |name: &str| DECORATION.replace(name, "").into_owned();
    let names = view.entries.keys().map(|path| fold(file_name(path)));
    let shipped: BTreeSet<_> = names.filter(|name| DECORATION.is_match(name)).collect();
    let families: BTreeSet<_> = shipped.iter().map(|name| bare(name)).collect();
    let library_name = if view.os == Os::Windows { &DLL_NAME } else { &SO_NAME };
    for (path, file) in view.files().filter(|(path, _)| path.ends_with(".py")) {
        let lines = file.source().unwrap_or_default().lines();
        let mut named = Vec::new();
        for line in lines.filter(|line| !line.trim_start().starts_with('#')) {
            named.extend(library_name.captures_iter(line).map(|found| (fold(&found[1]), line)));
        }
        // Code may try several names for one library.
        let found: BTreeSet<_> = named
            .iter()
            .filter(|(name, _)| shipped.contains(name))
            .map(|(name, _)| bare(name))
            .collect();
        for (name, line) in &named {
            let is_beside = line.contains("__file__");
            let is_meant = is_beside || families.contains(&bare(name));
            if !is_meant
                || found.contains(&bare(name))
                || subject.claims.host_libraries.contains(name)
            {
                continue;
            }
            let runs_on_import = file_name(path) == "__init__.py"
                && OPENS.is_match(line)
                && !line.starts_with(char::is_whitespace)
                && !line.contains(" if ");
            let severity = if is_beside && runs_on_import {
                subject.severity(Defect::Missing)
            } else {
                Severity::Warning
            };
            let cause = format!("the bundle has no file named {name}, which Python code opens in");
            let remedy = "ship the library under that name, or correct the code; a wheel cannot hold symlinks";
            causes.add(severity, path, name, cause, remedy);
        }
    }
}
