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
        return Err("it may be the package that supplies such a library");
    }
    let known = &subject.policy.libraries;
    let mut causes = Causes::default();
    // A `stubs` folder is used only for linking, and never at run time.
    for (path, binary) in
        subject.view.binaries().filter(|(path, _)| !folder_of(path).ends_with("/stubs"))
    {
        // This is the distribution's own package of the library.
        if subject.view.packaging == Packaging::Deb && SYSTEM_FOLDER.is_match(folder_of(path)) {
            continue;
        }
        let mut names = vec![file_name(path)];
        names.extend(binary.elf.dynamic.soname.as_deref());
        let is_glibc = |name: &&str| {
            known.find(name).is_some_and(|library| library.baseline == Some(Baseline::Glibc))
        };
        let remedy = "leave it out; the system provides it";
        if names.iter().any(is_glibc) {
            causes.error(path, "part of glibc, which must match the system's loader", remedy);
        } else if names.iter().any(|name| Glob::any(&known.drivers, name)) {
            let cause = "part of a GPU driver, which must match the system's kernel and hardware";
            causes.error(path, cause, remedy);
        }
    }
    Ok(causes.findings())
}
