//! Finds release folders, so that a command may be given all of `dist/`.

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use crate::formats::manifest::{self, Qualification};
use crate::sys::{Result, cannot_run, fault, files};

#[derive(Default)]
pub struct Found {
    pub sealed: Vec<Utf8PathBuf>,
    /// These failed a check, and so have no manifest.
    pub failed: Vec<Utf8PathBuf>,
}

pub fn find(roots: &[Utf8PathBuf]) -> Result<Found> {
    let mut found = Found::default();
    for root in roots {
        if !root.is_dir() {
            return Err(cannot_run!("{root} is not a folder")
                .help("name a release folder, or one that holds some"));
        }
        let is_scratch = |entry: &walkdir::DirEntry| {
            entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.')
        };
        for entry in walkdir::WalkDir::new(root)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| !is_scratch(entry))
        {
            let folder = files::utf8(entry?.into_path())?;
            if folder.join(manifest::FILE).is_file() {
                found.sealed.push(folder);
            } else if folder.join(Qualification::FILE).is_file() {
                found.failed.push(folder);
            }
        }
    }
    if found.sealed.is_empty() {
        let roots = roots.iter().join(", ");
        return Err(fault!("there is no {} in {roots}", manifest::FILE)
            .help("run `release` first; one that failed a check has no manifest, and its qualification.json says why"));
    }
    Ok(found)
}

/// Where a run that fails leaves its report, if `folder` has a sealed release.
pub fn failure_beside(folder: &Utf8Path) -> Utf8PathBuf {
    format!("{}.failed", folder.as_str().trim_end_matches('/')).into()
}

impl Found {
    /// For a command that must not pass over a failed release in silence.
    pub fn all_sealed(self) -> Result<Vec<Utf8PathBuf>> {
        match self.failed.first() {
            None => Ok(self.sealed),
            Some(folder) => Err(fault!("{folder} has no {}", manifest::FILE)
                .help("its qualification.json says which check failed; mend that, or name only the other folders")),
        }
    }
}
