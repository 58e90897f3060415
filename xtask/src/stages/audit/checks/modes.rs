//! Any user can read everything and run the programs, and nobody else can change them.

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{Container, Content, Kind, Packaging, file_name, folder_of};
use crate::formats::manifest::Finding;

pub fn check(Subject { view, claims, .. }: &Subject) -> Outcome {
    if view.packaging == Packaging::LoneBinary {
        return Err("a lone file's mode is that of its download");
    }
    let mut causes = Causes::default();
    for (path, entry) in
        view.entries.iter().filter(|(_, entry)| matches!(entry.kind, Kind::File(_) | Kind::Folder))
    {
        let is_program = entry.file().is_some_and(|file| match &file.content {
            Content::Elf(binary) => binary.elf.is_program(),
            // Elsewhere, and with an extension, it is commonly a module or is sourced.
            Content::Script(_) => {
                !file_name(path).contains('.')
                    && (folder_of(path) == view.root || folder_of(path).ends_with("/bin"))
            }
            _ => false,
        });
        let Some(mode) = entry.mode else {
            if is_program {
                let cause = "the zip records no Unix mode, so these will not be executable";
                let remedy = "make the zip on Linux, with `zip -y` or `crossdock pack`";
                causes.error(path, cause, remedy);
            }
            continue;
        };
        let is_folder = matches!(entry.kind, Kind::Folder);
        // A service's settings may come to hold a secret.
        let is_private_settings = view.packaging == Packaging::Deb
            && folder_of(path).ends_with("etc/default")
            && matches!(mode & 0o7777, 0o600 | 0o640);
        if is_private_settings {
            continue;
        }
        if is_program && mode & 0o111 != 0o111 {
            let cause = format!("a program with mode {mode:04o}, which not everyone may run");
            let remedy = "give it mode 0755; CI artifact uploads drop modes, so pack first";
            causes.error(path, cause, remedy);
        } else if mode & 0o444 != 0o444 || (is_folder && mode & 0o111 != 0o111) {
            let cause = format!("mode {mode:04o}, which not everyone may read");
            causes.error(path, cause, "run `chmod -R a+rX` before packing");
        } else if !is_folder && mode & 0o6000 != 0 {
            causes.error(path, "setuid or setgid", "run `chmod ug-s` on it");
        } else if mode & 0o002 != 0 && mode & 0o1000 == 0 {
            // unzip applies the user's umask; tar as root and dpkg do not.
            let add =
                if view.container == Container::Zip { Causes::warning } else { Causes::error };
            add(&mut causes, path, "anyone may write to", "run `chmod -R o-w` before packing");
        }
    }
    // pip, npm and conda set modes themselves, and a Debian package may keep a file from some users on purpose.
    let is_strict = claims.is_own || !view.packaging.has_neighbours();
    let is_sure = |found: &Finding| {
        is_strict
            || (view.packaging == Packaging::Deb
                && !["setuid", "mode "].iter().any(|start| found.message.starts_with(start)))
    };
    Ok(causes
        .findings()
        .into_iter()
        .map(|found| if is_sure(&found) { found } else { found.warning() })
        .collect())
}
