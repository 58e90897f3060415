//! Finished jobs in the cache, so that a rerun with nothing changed does nothing.

use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::formats::manifest::Manifest;
use crate::formats::plan::{Job, Release, SdkSource};
use crate::formats::recipe::Policy;
use crate::formats::types::Sha256;
use crate::stages::seal::JobResult;
use crate::stages::toolchain::Toolchain;
use crate::sys::cache::{CacheDir, Entry};
use crate::sys::{Cache, Result, exec, files, json, platform};

const RECORD: &str = "result.json";

/// Holds the last result of one job of one release.
pub struct JobCache {
    folder: Utf8PathBuf,
    /// Stands for everything that the result depends on, this very tool included.
    pub key: String,
    _entry: Entry,
}

#[derive(Serialize, Deserialize)]
struct Record {
    key: String,
    result: JobResult,
}

impl JobCache {
    pub fn lock(
        cache: &Cache,
        release: &Release,
        job: &Job,
        toolchain: &Toolchain,
        policy: &Policy,
    ) -> Result<Self> {
        let tool = Sha256::of_file(&exec::own_executable()?)?;
        let is_installed = job.sdk().is_some_and(|sdk| matches!(sdk.from, SdkSource::Installed));
        let key = Sha256::key(&(
            &release.project,
            &release.source,
            &release.known_defects,
            job,
            toolchain.all_versions(),
            toolchain.sdk_info().filter(|_| is_installed).map(|sdk| state_of(&sdk.root)),
            policy,
            tool,
        ));
        let entry = cache
            .lock(CacheDir::Jobs, &format!("{}-{}-{}", job.id, release.channel, release.tag))?;
        Ok(Self { folder: entry.path().join("assets"), key, _entry: entry })
    }

    /// Whether the job has been run with these very inputs.
    pub fn has_result(&self) -> bool {
        files::read_json(&self.folder.join(RECORD))
            .is_ok_and(|record: Record| record.key == self.key)
    }

    /// A failure is never reused, since it may have been the machine's. Nor is an asset trusted
    /// because it exists: release folders share its bytes, and someone may have edited one.
    pub fn earlier_result(&self) -> Option<JobResult> {
        let Record { key, result } = files::read_json(&self.folder.join(RECORD)).ok()?;
        let passed = result.reports.iter().all(|report| report.failures().next().is_none());
        let is_intact = |file: &crate::formats::manifest::File| {
            Sha256::of_file(&self.folder.join(&*file.name)).is_ok_and(|found| found == file.sha256)
        };
        let files: Vec<_> = result
            .assets
            .iter()
            .flat_map(|asset| asset.files().chain(asset.companions()))
            .collect();
        let reusable = key == self.key && passed && files.into_par_iter().all(is_intact);
        reusable.then(|| JobResult { folder: self.folder.clone(), ..result })
    }

    /// Lets `run` write the assets into a new folder, which then replaces the old.
    pub fn fill(&self, run: impl FnOnce(&Utf8Path) -> Result<JobResult>) -> Result<JobResult> {
        files::replace(&self.folder, |new| {
            fs_err::create_dir(new)?;
            let record = Record { key: self.key.clone(), result: run(new)? };
            files::write(&new.join(RECORD), json::text(&record))?;
            Ok(JobResult { folder: self.folder.clone(), ..record.result })
        })
    }
}

/// No digest pins an installed SDK, and its files may change while its version does not.
fn state_of(folder: &Utf8Path) -> String {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let state = entries.filter_map(|entry| {
        let found = entry.path().symlink_metadata().ok().filter(|found| !found.is_dir())?;
        Some((entry.path().to_string_lossy().into_owned(), platform::last_change(&found)))
    });
    Sha256::key(&Vec::from_iter(state))
}

// Knows a release folder that nothing has touched since it was sealed, without reading its assets.

pub struct SealRecord {
    folder: Utf8PathBuf,
    /// Stands for all that the folder is made from.
    inputs: String,
    entry: Entry,
}

impl SealRecord {
    pub fn lock(cache: &Cache, folder: &Utf8Path, inputs: &impl serde::Serialize) -> Result<Self> {
        let folder = files::absolute(folder)?;
        let entry = cache.lock(CacheDir::Jobs, &format!("sealed-{}", Sha256::key(&folder)))?;
        Ok(Self { folder, inputs: Sha256::key(inputs), entry })
    }

    pub fn manifest(&self) -> Option<Manifest> {
        let is_untouched = files::read_text(&self.record()).ok()? == self.state().ok()?;
        is_untouched.then(|| Manifest::read(&self.folder).ok())?
    }

    pub fn remember(&self) -> Result<()> {
        files::write(&self.record(), self.state()?)
    }

    fn record(&self) -> Utf8PathBuf {
        self.entry.path().join("state")
    }

    fn state(&self) -> Result<String> {
        let mut files = Vec::new();
        for name in files::list(&self.folder)? {
            let found = fs_err::symlink_metadata(self.folder.join(&name))?;
            files.push((name, found.len(), platform::last_change(&found)));
        }
        Ok(Sha256::key(&(&self.inputs, files)))
    }
}
