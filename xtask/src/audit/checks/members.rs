//! Unpacking writes ordinary files, each once, and all inside the destination.

use super::{Outcome, Subject};
use crate::audit::finding::{Causes, error, list};
use crate::audit::view::{Kind, Oddity};

const REPACK: &str = "pack the bundle's folder with `crossdock pack`";

pub fn check(Subject { view, .. }: &Subject) -> Outcome {
    let mut causes = Causes::default();
    for (path, _) in view.entries.iter().filter(|(_, entry)| matches!(entry.kind, Kind::Special)) {
        causes.error(path, "a device, pipe or socket", "remove it");
    }
    let mut findings = causes.findings();
    for (oddity, is_error, cause) in [
        (Oddity::Escapes, true, "would unpack outside the destination"),
        (Oddity::BelowNonFolder, true, "would be written through a symlink or a file"),
        (
            Oddity::Repeated,
            true,
            "in the archive twice, so the tool that unpacks it decides which counts",
        ),
        (Oddity::LinksToNothing, true, "a hard link to no earlier member"),
        (Oddity::Dotted, false, "unpacking sets the mode and owner of the destination itself"),
        (Oddity::SeveralTops, false, "there is no single top folder, so these scatter"),
    ] {
        let names: Vec<&String> =
            view.odd_members.iter().filter(|each| each.1 == oddity).map(|each| &each.0).collect();
        if !names.is_empty() {
            let concerns = names.iter().map(|name| (name, name));
            findings.push(
                error(concerns, format!("{cause}: {}", list(&names)), REPACK).error_if(is_error),
            );
        }
    }
    Ok(findings)
}
