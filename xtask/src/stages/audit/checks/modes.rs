//! Any user can read everything and run the programs, and nobody else can change them.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{
    Container, Defect, EntryKind, FileType, Packaging, file_name, folder_of, shown,
};
use crate::formats::manifest::Severity;

pub fn check(subject: &Subject) -> Outcome {
    let view = subject.view;
    if view.packaging == Packaging::LoneBinary {
        return Err("a single file's mode depends on how it was downloaded");
    }
    let is_deb = view.packaging == Packaging::Deb;
    let severity = subject.severity(Defect::WrongMode);
    let if_deliberate = subject.severity(Defect::RestrictedMode);
    // unzip applies the user's umask. dpkg, and tar as root, do not.
    let if_writable = if view.container == Container::Zip { Severity::Warning } else { severity };

    let mut causes = Causes::default();
    for (path, entry) in &view.entries {
        if !matches!(entry.kind, EntryKind::File(_) | EntryKind::Folder) {
            continue;
        }
        let mut report = |severity: Severity, cause: &str, remedy: &'static str| {
            causes.add(severity, path, file_name(shown(path)), cause, remedy);
        };
        let is_program = entry.file().is_some_and(|file| match &file.content {
            FileType::Elf(binary) => binary.elf.is_program(),
            // A script with an extension, or in another folder, is usually imported or sourced.
            FileType::Script(_) => {
                !file_name(path).contains('.')
                    && (folder_of(path) == view.root || folder_of(path).ends_with("/bin"))
            }
            _ => false,
        });
        let Some(mode) = entry.mode else {
            if is_program {
                let cause = "the zip records no Unix mode, so these will not be executable";
                report(severity, cause, "make the zip on Linux, with `zip -y` or `crossdock pack`");
            }
            continue;
        };
        let is_folder = matches!(entry.kind, EntryKind::Folder);
        // The administrator may put a secret in a service's settings.
        let is_private_settings = is_deb
            && folder_of(path).ends_with("etc/default")
            && matches!(mode & 0o7777, 0o600 | 0o640);
        if is_private_settings {
            continue;
        }
        if is_program && mode & 0o111 != 0o111 {
            let cause = format!("a program with mode {mode:04o}, which not everyone may run");
            let remedy = "give it mode 0755; CI artifact uploads drop modes, so pack first";
            report(severity, &cause, remedy);
        } else if mode & 0o444 != 0o444 || (is_folder && mode & 0o111 != 0o111) {
            let cause = format!("mode {mode:04o}, which not everyone may read");
            report(if_deliberate, &cause, "run `chmod -R a+rX` before packing");
        } else if !is_folder && mode & 0o6000 != 0 {
            report(if_deliberate, "setuid or setgid", "run `chmod ug-s` on it");
        } else if mode & 0o002 != 0 && mode & 0o1000 == 0 {
            report(if_writable, "anyone may write to", "run `chmod -R o-w` before packing");
        }
    }
    Ok(causes.findings())
}
