//! Uploads a release's files to a draft, removes any other files from it, and verifies the result.

use std::sync::Mutex;

use camino::Utf8Path;
use rayon::prelude::*;

use crate::delivery::store::{CountingReader, Draft, Store};
use crate::formats::manifest::File;
use crate::formats::types::Size;
use crate::sys::error::Retry;
use crate::sys::ui::{self, Progress};
use crate::sys::{Error, Result, fault};

/// Uploads are limited by the network and not by the CPU, and GitHub discourages many parallel
/// requests.
const PARALLEL_UPLOADS: usize = 4;

pub fn complete(
    store: &dyn Store,
    draft: &dyn Draft,
    folder: &Utf8Path,
    files: &[File],
) -> Result<()> {
    let files: Vec<&File> =
        files.iter().filter(|file| draft.publishing_file() != Some(&file.name)).collect();
    let remote = draft.folder();
    let mut absent = files.clone();
    let mut kept = Vec::new();
    for (name, stored) in draft.files()? {
        match files.iter().find(|file| file.name == name.as_str()) {
            Some(file) if store.holds(&stored, file)? => {
                ui::step("Keeping", &name);
                absent.retain(|other| other.name != file.name);
                kept.push(name);
            }
            _ => remote.remove(&stored)?,
        }
    }
    absent.sort_by_key(|file| std::cmp::Reverse(file.size));

    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(PARALLEL_UPLOADS)
        .build()
        .map_err(Error::cannot_run)?;
    let progress = UploadProgress {
        total: absent.iter().map(|file| file.size).sum(),
        state: Mutex::new((0, Progress::new("Uploading"))),
    };
    let put = |file: &&File| {
        let inner = fs_err::File::open(folder.join(file.name.as_str()))?;
        let mut content = CountingReader { inner, on_read: |count: u64| progress.advance(count) };
        remote.put(&file.name, file.size, &mut content)
    };
    // One failure does not stop the other uploads, so each retry has less to do.
    let outcomes: Vec<Result<()>> = pool.install(|| absent.iter().par_bridge().map(put).collect());
    drop(progress);
    if let Some(error) =
        outcomes.into_iter().filter_map(Result::err).min_by_key(|error| error.retry().is_some())
    {
        return Err(error);
    }

    let arrived = draft.files()?;
    let read_back = |file: &&File| {
        if let Some(stored) = arrived.get(file.name.as_str()) {
            // A kept file with no reported digest has just been downloaded and checked.
            let was_checked =
                stored.sha256.is_none() && kept.iter().any(|name| name == file.name.as_str());
            if was_checked || store.holds(stored, file)? {
                return Ok(());
            }
        }
        Err(fault!("{} did not arrive intact", file.name)
            .help("run `verify`, then publish again")
            .with_retry(Retry::ForSeconds))
    };
    pool.install(|| files.par_iter().try_for_each(read_back))?;
    match arrived.keys().find(|name| files.iter().all(|file| file.name != name.as_str())) {
        Some(stray) => Err(fault!("the draft has the unexpected file {stray:?}")
            .help("do not publish the same tag from two runs at once")
            .with_retry(Retry::ForSeconds)),
        None => Ok(()),
    }
}

struct UploadProgress {
    total: u64,
    /// The bytes sent so far, and the progress bar.
    state: Mutex<(u64, Progress)>,
}

impl UploadProgress {
    fn advance(&self, count: u64) {
        if let Ok((sent, bar)) = self.state.lock().as_deref_mut() {
            *sent += count;
            bar.set(*sent, self.total, Size(*sent));
        }
    }
}
