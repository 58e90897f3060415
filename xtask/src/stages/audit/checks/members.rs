//! Unpacking writes ordinary files, each once, and all inside the destination.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, error, list};
use crate::formats::artifact::{EntryKind, MemberProblem};
use crate::formats::manifest::Severity::{Error, Warning};

const REPACK: &str = "pack the bundle's folder with `crossdock pack`";

pub fn check(Subject { view, .. }: &Subject) -> Outcome {
    let mut causes = Causes::default();
    for (path, _) in
        view.entries.iter().filter(|(_, entry)| matches!(entry.kind, EntryKind::Special))
    {
        causes.error(path, "a device, pipe or socket", "remove it");
    }
    let mut findings = causes.findings();
    for (problem, severity, cause) in [
        (MemberProblem::Escapes, Error, "would unpack outside the destination"),
        (MemberProblem::BelowNonFolder, Error, "would be written through a symlink or a file"),
        (
            MemberProblem::Repeated,
            Error,
            "stored in the archive twice, so the unpacking tool decides which copy is kept",
        ),
        (MemberProblem::LinksToNothing, Error, "a hard link whose target is not an earlier member"),
        (
            MemberProblem::Dotted,
            Warning,
            "unpacking sets the mode and owner of the destination itself",
        ),
        (MemberProblem::SeveralTops, Warning, "the archive has several top-level entries"),
    ] {
        let members = view.member_problems.iter().filter(|each| each.1 == problem);
        let names: Vec<_> = members.map(|each| &each.0).collect();
        if !names.is_empty() {
            let concerns = names.iter().map(|name| (name, name));
            findings
                .push(error(concerns, format!("{cause}: {}", list(&names)), REPACK).with(severity));
        }
    }
    Ok(findings)
}
