//! Trims the folder of compiled code that a CI job saves for its next run, so that the caches of
//! all jobs fit the CI system's quota. Using an entry updates its modification time.

use std::time::SystemTime;

use camino::Utf8Path;
use fs_err as fs;

use crate::sys::{Result, cannot_run, files};

/// The subfolder that `--device-code` names.
const DEVICE_CODE: &str = "device-code";
/// The subfolder that `CCACHE_DIR` names.
const CCACHE: &str = "ccache";

/// Compiled code that another job's cache may hold already.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Shared {
    DeviceCode,
    Ccache,
}

/// Removes the files that have not been used since `marker` was written, and all `dropped` code.
/// Returns their size in bytes. Only the two known subfolders change, so a wrong `folder` loses
/// nothing else.
pub fn trim(folder: &Utf8Path, marker: &Utf8Path, dropped: &[Shared]) -> Result<u64> {
    if !folder.is_dir() {
        return Err(cannot_run!("{folder} is not a folder")
            .help(format!("name the folder that holds `{DEVICE_CODE}` and `{CCACHE}`")));
    }
    let started = fs::metadata(marker)?.modified()?;
    let mut size = 0;
    let device_code = folder.join(DEVICE_CODE);
    if device_code.is_dir() {
        for name in files::list(&device_code)? {
            // The host halves of the sources are here too, and only this job has them.
            let is_dropped = dropped.contains(&Shared::DeviceCode) && name.starts_with("gfx");
            let keep_after = if is_dropped { None } else { Some(started) };
            size += remove_files(&device_code.join(name), keep_after)?;
        }
    }
    let ccache = folder.join(CCACHE);
    if ccache.is_dir() {
        let keep_after = if dropped.contains(&Shared::Ccache) { None } else { Some(started) };
        size += remove_files(&ccache, keep_after)?;
    }
    Ok(size)
}

/// Removes the files under `path`, except those that were modified after `keep_after`.
fn remove_files(path: &Utf8Path, keep_after: Option<SystemTime>) -> Result<u64> {
    let mut size = 0;
    for entry in walkdir::WalkDir::new(path).follow_root_links(false) {
        let entry = entry.map_err(std::io::Error::from)?;
        let metadata = fs::symlink_metadata(entry.path())?;
        let modified = metadata.modified()?;
        if metadata.is_file() && keep_after.is_none_or(|time| modified <= time) {
            fs::remove_file(entry.path())?;
            size += metadata.len();
        }
    }
    Ok(size)
}
