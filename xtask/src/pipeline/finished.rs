//! Caches finished jobs and remembers sealed folders, so that a rerun skips unchanged work.

use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::formats::manifest::{self, Manifest};
use crate::formats::plan::{Job, Release, SdkSource};

use crate::formats::types::Sha256;
use crate::stages::seal::JobResult;
use crate::stages::toolchain::Toolchain;
use crate::sys::cache::{CacheDir, Entry};
use crate::sys::{Cache, Result, exec, files, json, platform};

const RECORD: &str = "result.json";

/// The cache entry with the last result of one job of one release.
pub struct JobCache {
    folder: Utf8PathBuf,
    /// The cache key: a hash of all the job's inputs, including this executable.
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
        context: &Context,
        release: &Release,
        job: &Job,
        toolchain: &Toolchain,
    ) -> Result<Self> {
        let tool = Sha256::of_file(&exec::own_executable()?)?;
        let mut installed_sdk = None;
        if job.sdk().is_some_and(|sdk| matches!(sdk.from, SdkSource::Installed)) {
            installed_sdk = toolchain.sdk_info().map(|sdk| hash_of_file_times(&sdk.root));
        }
        let key = Sha256::key(&(
            &release.project,
            &release.source,
            &release.known_defects,
            job,
            toolchain.all_versions(),
            installed_sdk,
            &context.policy,
            tool,
        ));
        let name = format!("{}-{}-{}", job.id, release.channel, release.tag);
        let entry = context.cache.lock(CacheDir::Jobs, &name)?;
        Ok(Self { folder: entry.path().join("assets"), key, _entry: entry })
    }

    /// Whether the job has been run with exactly these inputs.
    pub fn has_result(&self) -> bool {
        files::read_json(&self.folder.join(RECORD))
            .is_ok_and(|record: Record| record.key == self.key)
    }

    /// A failed result is never reused, because the machine may have caused the failure. The assets
    /// are hashed again, because release folders share their files and someone may have edited one.
    pub fn reusable_result(&self) -> Option<JobResult> {
        let Record { key, result } = files::read_json(&self.folder.join(RECORD)).ok()?;
        let passed = result.reports.iter().all(|report| report.failures().next().is_none());
        if key != self.key || !passed {
            return None;
        }
        let is_intact = |file: &manifest::File| {
            let path = self.folder.join(file.name.as_str());
            Sha256::of_file(&path).is_ok_and(|found| found == file.sha256)
        };
        let files: Vec<_> = result
            .assets
            .iter()
            .flat_map(|asset| asset.files().chain(asset.companions()))
            .collect();
        if !files.into_par_iter().all(is_intact) {
            return None;
        }
        Some(JobResult { folder: self.folder.clone(), ..result })
    }

    /// Lets `run` write the assets into a new folder, which then replaces the old one atomically.
    pub fn fill(&self, run: impl FnOnce(&Utf8Path) -> Result<JobResult>) -> Result<JobResult> {
        files::replace(&self.folder, |new| {
            fs_err::create_dir(new)?;
            let record = Record { key: self.key.clone(), result: run(new)? };
            files::write(&new.join(RECORD), json::text(&record))?;
            Ok(JobResult { folder: self.folder.clone(), ..record.result })
        })
    }
}

/// An installed SDK has no digest, and its files may change while its version stays the same.
fn hash_of_file_times(folder: &Utf8Path) -> String {
    let mut times = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten() {
        if let Ok(metadata) = entry.path().symlink_metadata()
            && !metadata.is_dir()
        {
            let path = entry.path().to_string_lossy().into_owned();
            times.push((path, platform::last_change(&metadata)));
        }
    }
    Sha256::key(&times)
}

/// Recognises a release folder that is unchanged since it was sealed, from file metadata alone.
pub struct SealRecord {
    folder: Utf8PathBuf,
    /// A hash of everything that the folder is made from.
    inputs: String,
    entry: Entry,
}

impl SealRecord {
    pub fn lock(cache: &Cache, folder: &Utf8Path, inputs: &impl serde::Serialize) -> Result<Self> {
        let folder = files::absolute(folder)?;
        let entry = cache.lock(CacheDir::Jobs, &format!("sealed-{}", Sha256::key(&folder)))?;
        Ok(Self { folder, inputs: Sha256::key(inputs), entry })
    }

    pub fn manifest_if_unchanged(&self) -> Option<Manifest> {
        if files::read_text(&self.record()).ok()? != self.state().ok()? {
            return None;
        }
        Manifest::read(&self.folder).ok()
    }

    pub fn save(&self) -> Result<()> {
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
