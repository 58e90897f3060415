//! The artifact holds something that the audit can examine, or says that it has no compiled code.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{error, list};
use crate::formats::artifact::{Defect, FileType, file_name, shown};
use crate::sys::pattern;

pattern!(ARCHIVE = r"(?i)\.(tar|tgz|gz|xz|zst|bz2|zip|whl|conda|deb|rpm|7z|jar|nupkg|appimage)$");

pub fn check(subject: &Subject) -> Outcome {
    let Subject { view, claims, .. } = subject;
    let is_damaged =
        |content: &FileType| matches!(content, FileType::Malformed(_) | FileType::Pe(Err(_)));
    // The `integrity` check reports an empty or damaged artifact.
    if view.gpu_views().next().is_some()
        || claims.has_no_binaries
        || view.files().next().is_none()
        || view.files().any(|(_, file)| is_damaged(&file.content))
    {
        return Ok(Vec::new());
    }
    let foreign = view
        .files()
        .filter(|(_, file)| matches!(file.content, FileType::Foreign(..) | FileType::Elf(_)));
    let unread: Vec<_> = view
        .unread_binaries()
        .chain(foreign.map(|(path, _)| (path, "another CPU or system")))
        .collect();
    let archives: Vec<_> =
        view.files().map(|(path, _)| path).filter(|path| ARCHIVE.is_match(path)).collect();
    let (paths, what, remedy) = if let Some((_, system)) = unread.first() {
        (
            unread.iter().map(|(path, _)| *path).collect(),
            format!("its only programs and libraries are for {system}"),
            "check what was packed; the audit reads Linux and Windows, on amd64 and arm64",
        )
    } else if !archives.is_empty() {
        (
            archives,
            "it holds no program or library, only other archives".to_owned(),
            "unpack it, and audit those archives",
        )
    } else {
        (
            vec![view.root],
            "there is no program or library in it".to_owned(),
            "check what was packed, or give `--waive contents:**`",
        )
    };
    let named = if paths == [view.root] { String::new() } else { format!(": {}", list(&paths)) };
    let message = format!("nothing could be examined, since {what}{named}");
    let found = error(paths.iter().map(|path| (path, file_name(shown(path)))), message, remedy);
    let severity = subject.severity(Defect::NothingCompiled);
    Ok(vec![if unread.is_empty() { found.with(severity) } else { found }])
}
