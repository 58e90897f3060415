//! The C library and GPU drivers come from the system, since they must match its loader and kernel.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{Packaging, file_name, folder_of};
use crate::formats::recipe::Baseline;
use crate::formats::types::Glob;

crate::sys::pattern!(SYSTEM_FOLDER = r"^(/usr)?/lib(64|/\w+-linux-gnu)$");

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    if matches!(subject.view.packaging, Packaging::Conda | Packaging::LoneBinary) {
        return Err("it may be the package of such a library");
    }
    let known = &subject.policy.libraries;
    let mut causes = Causes::default();
    // Only a linker is ever pointed at a folder of stubs.
    for (path, binary) in
        subject.view.binaries().filter(|(path, _)| !folder_of(path).ends_with("/stubs"))
    {
        // The system's own package puts it in the system's folder.
        if subject.view.packaging == Packaging::Deb && SYSTEM_FOLDER.is_match(folder_of(path)) {
            continue;
        }
        let names = [Some(file_name(path)), binary.elf.dynamic.soname.as_deref()];
        let any = |test: &dyn Fn(&str) -> bool| names.iter().flatten().any(|name| test(name));
        let remedy = "leave it out; the system provides it";
        if any(&|name| {
            known.find(name).is_some_and(|library| library.baseline == Some(Baseline::Glibc))
        }) {
            causes.error(path, "part of glibc, which must match the system's loader", remedy);
        } else if any(&|name| Glob::any(&known.drivers, name)) {
            let cause = "part of a GPU driver, which must match the system's kernel and hardware";
            causes.error(path, cause, remedy);
        }
    }
    Ok(causes.findings())
}
