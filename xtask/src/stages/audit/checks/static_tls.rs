//! A library that is opened with dlopen has room for its thread-local data.

use object::elf::PT_TLS;

use super::{Outcome, Subject};
use crate::formats::artifact::file_name;
use crate::formats::artifact::finding::Causes;
use crate::formats::manifest::Severity;
use crate::stages::audit::linkage::Role;

/// glibc keeps 1,664 bytes spare for all such libraries, and alignment may add a little.
const MAX_STATIC_TLS: u64 = 2048;

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let roots = &subject.linkage.roots;
    let mut causes = Causes::default();
    for (path, binary) in
        subject.view.binaries().filter(|(_, binary)| binary.elf.dynamic.uses_static_tls())
    {
        let size = binary
            .elf
            .segments
            .iter()
            .find(|segment| segment.kind == PT_TLS)
            .map_or(0, |segment| segment.memory_size);
        if size <= MAX_STATIC_TLS {
            continue;
        }
        let loaded_by =
            |role| roots.iter().any(|root| root.role == role && root.files.contains(&path));
        let is_plug_in = subject
            .policy
            .runtime
            .plug_ins
            .iter()
            .any(|rule| binary.elf.dynamic.defines(&rule.entry));
        let severity = if loaded_by(Role::Extension) || is_plug_in {
            Severity::Error
        } else {
            // It may be an allocator or a sanitizer, which is meant to be loaded at startup.
            Severity::Warning
        };
        let is_loaded_at_startup = roots.iter().any(|root| {
            root.role == Role::Program
                && root.files.contains(&path)
                && (severity == Severity::Warning || file_name(root.path).starts_with("python"))
        });
        if !is_loaded_at_startup {
            let cause = format!(
                "{size} bytes of initial-exec thread-local data, for which dlopen has no room in static TLS"
            );
            causes.add(
                severity,
                path,
                file_name(path),
                cause,
                "compile it with -ftls-model=global-dynamic",
            );
        }
    }
    Ok(causes.findings())
}
