//! A library that is opened with dlopen has room for its thread-local data.

use std::collections::BTreeSet;

use object::elf::PT_TLS;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{View, file_name};
use crate::formats::manifest::Severity;
use crate::stages::audit::linkage::{Role, Root};
use crate::sys::pattern;

/// glibc keeps 1,664 bytes spare for all such libraries, and alignment may add a little.
const MAX_STATIC_TLS: u64 = 2048;

// Programs name these in order to preload them, and never open them.
pattern!(PRELOADED = r"malloc|san[.-]");

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let roots = &subject.linkage.roots;
    let programs: Vec<_> = roots.iter().filter(|root| root.role == Role::Program).collect();
    let mut found = BTreeSet::new();
    for root in roots.iter().filter(|root| root.role != Role::Program) {
        let mut blocks = static_blocks(subject.view, root);
        let total = |blocks: &[(&str, u64)]| {
            blocks.iter().fold(0, |sum: u64, (_, size)| sum.saturating_add(*size))
        };
        if total(&blocks) <= MAX_STATIC_TLS {
            continue;
        }
        // Any other library may be an allocator or a sanitizer, which is loaded at startup.
        let openers = subject.openers(root).filter(|_| !PRELOADED.is_match(file_name(root.path)));
        let severity = if openers.is_some() { Severity::Error } else { Severity::Warning };
        // A library that is loaded at startup gets room of its own.
        blocks.retain(|(path, _)| match &openers {
            Some(openers) if !openers.is_empty() => {
                openers.iter().any(|each| !each.files.contains(path))
            }
            _ => {
                root.role == Role::Extension
                    || !programs.iter().any(|each| each.files.contains(path))
            }
        });
        let size = total(&blocks);
        if size > MAX_STATIC_TLS {
            found.extend(
                blocks
                    .iter()
                    .max_by_key(|(_, size)| *size)
                    .map(|(path, _)| (*path, severity, size)),
            );
        }
    }
    let mut causes = Causes::default();
    let mut reported = BTreeSet::new();
    for (path, severity, size) in found.into_iter().filter(|(path, ..)| reported.insert(*path)) {
        let cause = format!(
            "{size} bytes of initial-exec thread-local data, for which dlopen has no room in static TLS"
        );
        let remedy = "compile it, and the files that use its data, with -ftls-model=global-dynamic";
        causes.add(severity, path, file_name(path), cause, remedy);
    }
    Ok(causes.findings())
}

/// The files that need static TLS when `root` is loaded, with the size of their data. That is so if
/// any file reaches one of their variables in that way.
fn static_blocks<'a>(view: &View, root: &Root<'a>) -> Vec<(&'a str, u64)> {
    let elf = |path: &str| Some(&view.file_at(path)?.binary()?.elf);
    let files: Vec<_> = root.files.iter().filter_map(|path| Some((*path, elf(path)?))).collect();
    let imports: Vec<_> =
        files.iter().flat_map(|(_, elf)| elf.dynamic.static_tls_imports()).collect();
    let mut blocks = Vec::new();
    for (path, elf) in files {
        if elf.dynamic.uses_static_tls()
            || imports.iter().any(|import| elf.dynamic.satisfies(import))
        {
            let segment = elf.segments.iter().find(|segment| segment.kind == PT_TLS);
            blocks.extend(segment.map(|segment| (path, segment.memory_size)));
        }
    }
    blocks
}
