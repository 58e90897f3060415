//! Each soname belongs to one library, because a process keeps whichever one it loads first.

use std::collections::{BTreeMap, BTreeSet};

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Defect, File, shown};

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let view = subject.view;
    let needed: BTreeSet<&String> =
        view.binaries().flat_map(|(_, binary)| &binary.elf.dynamic.needed).collect();
    let mut by_soname: BTreeMap<&String, Vec<(&str, &File)>> = BTreeMap::new();
    // The loader itself picks one of the builds under glibc-hwcaps.
    for (path, file) in view
        .files()
        .filter(|(path, _)| !path.contains("/glibc-hwcaps/") && !path.contains("/stubs/"))
    {
        let library = file
            .binary()
            .map(|binary| &binary.elf)
            .filter(|elf| elf.identity.arch() == Some(subject.claims.arch_of(view)));
        // A library that nothing links is opened by its path, as Python's extensions are.
        if let Some(soname) = library.and_then(|elf| elf.dynamic.soname.as_ref())
            && needed.contains(soname)
        {
            by_soname.entry(soname).or_default().push((path, file));
        }
    }
    by_soname.retain(|_, files| {
        files.iter().any(|(_, file)| (file.size, file.crc) != (files[0].1.size, files[0].1.crc))
    });
    let finding = |(soname, files): (&String, Vec<(&str, &File)>)| {
        let message = format!(
            "different files have the soname {soname}: {}",
            list(files.iter().map(|(path, _)| shown(path)))
        );
        let remedy = "keep one, and make the others links to it";
        error(files.iter().map(|(path, _)| (path, soname)), message, remedy)
            .with(subject.severity(Defect::SharedSoname))
    };
    Ok(by_soname.into_iter().map(finding).collect())
}
