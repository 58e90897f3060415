//! Nothing needs a newer glibc, libstdc++ or libgcc_s than the oldest supported system has.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{demangled, error, list};
use crate::formats::artifact::{GccLimit, shown};
use crate::formats::binary::elf::VersionNeed;
use crate::formats::recipe::Baseline;
use crate::formats::types::Version;

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let mut findings = super::cxx_runtime::shadowing_the_system(subject);
    let Some(glibc) = &subject.claims.glibc else {
        return if findings.is_empty() {
            Err("no baseline is claimed; give --glibc")
        } else {
            Ok(findings)
        };
    };
    let gcc = match &subject.claims.gcc {
        GccLimit::UsualWithGlibc => subject.policy.libraries.gcc_with(glibc),
        GccLimit::Version(version) => Some(version),
        GccLimit::None => None,
    };
    let limits =
        [(Baseline::Glibc, Some(glibc), "glibc"), (Baseline::Gcc, gcc, "the libraries of GCC")];
    for (baseline, limit, what) in limits {
        let Some(limit) = limit else { continue };
        // A version that the policy does not know is assumed to be newer than all that it knows.
        let mut above = needs(subject, baseline);
        above.retain(|need| need.release.as_ref().is_none_or(|release| release > limit));
        above.sort_by(|a, b| b.release.cmp(&a.release));
        if !above.is_empty() {
            let uses = above.iter().map(|&Need { path, version, .. }| {
                let symbol = first_symbol(subject, path, version);
                format!("{} needs {symbol}{}", shown(path), version.name)
            });
            findings.push(error(
                above.iter().map(|need| (need.path, &need.version.name)),
                format!("the oldest supported system has {what} {limit}, but {}", list(uses)),
                "build on, or against a sysroot of, the oldest supported system",
            ));
        }
    }
    Ok(findings)
}

/// The oldest glibc that has every symbol version that the files need.
pub fn glibc_floor(subject: &Subject) -> Option<Version> {
    needs(subject, Baseline::Glibc).into_iter().filter_map(|need| need.release).max()
}

/// A symbol version that a file needs from the system.
struct Need<'a> {
    path: &'a str,
    version: &'a VersionNeed,
    /// The release of glibc or GCC that added the version, if the policy knows it.
    release: Option<Version>,
}

fn needs<'a>(subject: &Subject<'a>, baseline: Baseline) -> Vec<Need<'a>> {
    let mut needs = Vec::new();
    for (&path, versions) in &subject.linkage.host_versions {
        for &version in versions {
            if let Some(library) = subject.policy.libraries.find(&version.library)
                && library.baseline == Some(baseline)
            {
                needs.push(Need { path, version, release: library.release_with(&version.name) });
            }
        }
    }
    needs
}

/// The first symbol that the file imports at this version, followed by `@`. Empty if there is none.
fn first_symbol(subject: &Subject, path: &str, need: &VersionNeed) -> String {
    let binary = subject.view.file_at(path).and_then(|file| file.binary());
    let mut imports = binary.into_iter().flat_map(|binary| binary.elf.dynamic.imports());
    let found =
        imports.find(|import| import.version.is_some_and(|version| std::ptr::eq(version, need)));
    found.map(|import| demangled(import.name) + "@").unwrap_or_default()
}
