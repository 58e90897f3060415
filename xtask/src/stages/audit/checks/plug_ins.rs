//! A program that needs plug-ins has them, in a folder where their loader looks. That loader
//! ignores the library search path.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{
    Compiled, Defect, FileType, Packaging, file_name, folder_of, is_batch_file, shown,
};
use crate::formats::manifest::Severity;
use crate::formats::recipe::PlugIns;
use crate::stages::audit::linkage::{Role, Root};

pub fn check(subject: &Subject) -> Outcome {
    let view = subject.view;
    let mut causes = Causes::default();
    let mut seen = false;
    // The loader also looks in the working folder, and at a file named by an environment variable.
    // A launcher may use either.
    let may_redirect = |text: &str| text.contains("cd ") || text.contains("_BACKEND_");
    let has_launcher = view.files().any(|(path, file)| {
        (matches!(file.content, FileType::Script(_)) || is_batch_file(path))
            && file.source().is_some_and(may_redirect)
    });
    for rule in &subject.policy.runtime.plug_ins {
        let programs = subject.linkage.roots.iter().filter(|root| root.role == Role::Program);
        let calls = |files: &[&str], name: &str| {
            files.iter().filter_map(|path| view.compiled_at(path)).any(|file| file.imports(name))
        };
        let callers: Vec<_> = programs
            .clone()
            .filter(|root| {
                calls(&root.files, &rule.loader) || calls(&[root.path], &rule.loader_with_folder)
            })
            .collect();
        if callers.is_empty() {
            continue;
        }
        seen = true;
        let has_variant = view.entries.keys().any(|path| rule.variants.matches(file_name(path)));
        let defines = |root: &Root, name: &str| {
            root.files
                .iter()
                .filter_map(|path| view.compiled_at(path))
                .any(|file| file.defines(name))
        };
        // A loader from outside the bundle brings its own backends.
        for root in callers.iter().filter(|root| !has_variant && defines(root, &rule.loader)) {
            if rule.linked.as_ref().is_some_and(|linked| !defines(root, linked)) {
                let cause =
                    format!("{} has no backend for the CPU, linked or as a plug-in, in", rule.name);
                let remedy = "ship the backends beside the program; nothing links them, so they are easily left out";
                causes.add(subject.severity(Defect::Missing), root.path, &rule.name, cause, remedy);
            }
        }
        let is_plug_in = |(path, file): &(&str, Compiled)| {
            rule.files.matches(file_name(path))
                && file.defines(&rule.entry)
                && !programs.clone().any(|root| root.files.contains(path))
        };
        for (path, _) in view.compiled().filter(is_plug_in) {
            let is_beside = |program: &str| {
                view.file_at(&format!("{}/{}", folder_of(program), file_name(path))).is_some()
            };
            let is_linked_beside = |program: &str| {
                view.children(folder_of(program))
                    .iter()
                    .any(|each| view.resolve(each).is_some_and(|(real, _)| real == path))
            };
            if callers.iter().any(|root| is_beside(root.path) || is_linked_beside(root.path))
                || is_compiled_in(subject, rule, path)
            {
                continue;
            }
            if !callers.iter().any(|root| calls(&root.files, &rule.loader)) {
                continue;
            }
            let names_folder = callers.iter().any(|root| {
                view.compiled_at(root.path)
                    .is_some_and(|program| program.imports(&rule.loader_with_folder))
            });
            let severity =
                if has_launcher || names_folder { Severity::Warning } else { Severity::Error };
            let cause = format!(
                "{} looks for its backends only beside the program, in `{}`, so it does not find",
                rule.name,
                shown(folder_of(callers[0].path))
            );
            causes.add(
                severity,
                path,
                file_name(path),
                cause,
                "put them beside the program, or compile their folder's path into the loader",
            );
        }
    }
    if seen { Ok(causes.findings()) } else { Err("no program in it loads backends") }
}

/// Whether the library that defines the loader contains the path of the plug-in's folder. That
/// helps only in a package, because other bundles are not installed at a known path.
fn is_compiled_in(Subject { view, .. }: &Subject, rule: &PlugIns, plug_in: &str) -> bool {
    let loaders = view.binaries().filter(|(_, file)| file.elf.dynamic.defines(&rule.loader));
    let folder = format!("/{}", shown(folder_of(plug_in)));
    let is_its_folder = |text: &String| match view.packaging {
        Packaging::Deb => view.resolve(text).is_some_and(|(real, _)| real == folder),
        Packaging::Conda => text.trim_end_matches('/').ends_with(&folder),
        _ => false,
    };
    loaders.flat_map(|(_, file)| &file.absolute_paths).any(is_its_folder)
}
