//! Seals finished jobs into a release folder, and finds, merges and verifies such folders.

mod documents;
mod earlier;
mod merge;
mod qualification;
mod sealer;
mod verify;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::documents::{Document, Facts};
pub use self::merge::{add_records, merge};
pub use self::sealer::Sealer;
pub use self::verify::{names_in, require_none, verified_manifest, verify};
use crate::formats::manifest::{self, Asset, AssetReport, Component, GpuRun, Qualification, Tools};
use crate::formats::plan::Release;
use crate::formats::types::Name;
use crate::sys::{Result, cannot_run, fault, files};

/// What one job made, and what its checks found.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobResult {
    pub id: Name,
    /// Holds the assets.
    #[serde(skip)]
    pub folder: Utf8PathBuf,
    pub assets: Vec<Asset>,
    pub reports: Vec<AssetReport>,
    #[serde(default)]
    pub gpu_runs: Vec<GpuRun>,
    pub tools: Tools,
    pub components: Vec<Component>,
}

/// The release folders that [`find`] found.
#[derive(Default)]
pub struct Found {
    pub sealed: Vec<Utf8PathBuf>,
    /// These failed a check, and so have no manifest.
    pub failed: Vec<Utf8PathBuf>,
}

/// Finds the release folders under `roots`, so that a command can be given all of `dist/`.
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

/// The plan of a release that failed its checks, which its qualification holds.
pub fn failed_plan(folder: &Utf8Path) -> Result<Release> {
    let Some(plan) = Qualification::read(folder)?.plan else {
        return Err(cannot_run!("{folder} does not record how its files were built")
            .help("run `release` again"));
    };
    Release::from_stored(&plan)
}

/// Where a run that fails leaves its report, if `folder` has a sealed release.
pub fn failure_beside(folder: &Utf8Path) -> Utf8PathBuf {
    format!("{}.failed", folder.as_str().trim_end_matches('/')).into()
}

impl Found {
    /// The sealed folders, for a command that must not silently skip a failed release.
    pub fn all_sealed(self) -> Result<Vec<Utf8PathBuf>> {
        match self.failed.first() {
            None => Ok(self.sealed),
            Some(folder) => Err(fault!("{folder} has no {}", manifest::FILE)
                .help("its qualification.json says which check failed; fix that, or name only the other folders")),
        }
    }
}
