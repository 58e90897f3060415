//! Nothing needs a newer glibc, libstdc++ or libgcc_s than the oldest supported system has.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{demangled, error, list};
use crate::formats::artifact::{GccLimit, shown};
use crate::formats::binary::elf::VersionNeed;
use crate::formats::recipe::Baseline;
use crate::formats::types::Version;

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let glibc = subject.claims.glibc.as_ref().ok_or("no baseline is claimed; give --glibc")?;
    let gcc = match &subject.claims.gcc {
        GccLimit::UsualWithGlibc => subject.policy.libraries.gcc_with(glibc),
        GccLimit::Version(version) => Some(version),
        GccLimit::None => None,
    };
    let mut findings = Vec::new();
    for (baseline, limit, what) in
        [(Baseline::Glibc, Some(glibc), "glibc"), (Baseline::Gcc, gcc, "the libraries of GCC")]
    {
        let Some(limit) = limit else { continue };
        // A version that policy does not know is newer than all that it does.
        let mut above = needs(subject, baseline);
        above.retain(|(_, _, release)| release.as_ref().is_none_or(|release| release > limit));
        above.sort_by(|a, b| b.2.cmp(&a.2));
        if !above.is_empty() {
            let uses = above.iter().map(|(path, need, _)| {
                format!("{} needs {}{}", shown(path), first_symbol(subject, path, need), need.name)
            });
            findings.push(error(
                above.iter().map(|(path, need, _)| (path, &need.name)),
                format!("the oldest supported system has {what} {limit}, but {}", list(uses)),
                "build on, or against a sysroot of, the oldest supported system",
            ));
        }
    }
    Ok(findings)
}

pub fn glibc_floor(subject: &Subject) -> Option<Version> {
    needs(subject, Baseline::Glibc).into_iter().filter_map(|(_, _, release)| release).max()
}

/// Each version that a file takes from the system, and the release that added it.
fn needs<'a>(
    subject: &Subject<'a>,
    baseline: Baseline,
) -> Vec<(&'a str, &'a VersionNeed, Option<Version>)> {
    let by_file = subject.linkage.host_versions.iter();
    let all = by_file.flat_map(|(path, needs)| needs.iter().map(move |need| (*path, *need)));
    let of_baseline = all.filter_map(|(path, need)| {
        let library = subject.policy.libraries.find(&need.library);
        let library = library.filter(|library| library.baseline == Some(baseline))?;
        Some((path, need, library.release_with(&need.name)))
    });
    of_baseline.collect()
}

fn first_symbol(subject: &Subject, path: &str, need: &VersionNeed) -> String {
    let binary = subject.view.file_at(path).and_then(|file| file.binary());
    let mut imports = binary.into_iter().flat_map(|binary| binary.elf.dynamic.imports());
    let found =
        imports.find(|import| import.version.is_some_and(|version| std::ptr::eq(version, need)));
    found.map(|import| demangled(import.name) + "@").unwrap_or_default()
}
