//! Unpacking writes ordinary files, each once, and all inside the destination.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, error, list};
use crate::formats::artifact::{EntryKind, MemberProblem};

const REPACK: &str = "pack the bundle's folder with `crossdock pack`";

pub fn check(Subject { view, .. }: &Subject) -> Outcome {
    let mut causes = Causes::default();
    for (path, _) in
        view.entries.iter().filter(|(_, entry)| matches!(entry.kind, EntryKind::Special))
    {
        causes.error(path, "a device, pipe or socket", "remove it");
    }
    let mut findings = causes.findings();
    for (problem, is_error, cause) in [
        (MemberProblem::Escapes, true, "would unpack outside the destination"),
        (MemberProblem::BelowNonFolder, true, "would be written through a symlink or a file"),
        (
            MemberProblem::Repeated,
            true,
            "stored in the archive twice, so the unpacking tool decides which copy is kept",
        ),
        (MemberProblem::LinksToNothing, true, "a hard link whose target is not an earlier member"),
        (
            MemberProblem::Dotted,
            false,
            "unpacking sets the mode and owner of the destination itself",
        ),
        (MemberProblem::SeveralTops, false, "the archive has several top-level entries"),
    ] {
        let members = view.member_problems.iter().filter(|each| each.1 == problem);
        let names: Vec<_> = members.map(|each| &each.0).collect();
        if !names.is_empty() {
            let concerns = names.iter().map(|name| (name, name));
            findings.push(
                error(concerns, format!("{cause}: {}", list(&names)), REPACK).error_if(is_error),
            );
        }
    }
    Ok(findings)
}
