//! Finds the ROCm that is installed on this machine.

use camino::{Utf8Path, Utf8PathBuf};

use super::layout::version_at;
use crate::formats::recipe::RocmLocations;
use crate::formats::types::Version;
use crate::sys::{Error, Result, cannot_run, files, variable};

/// `named`, then ROCM_PATH, then the usual places. One that is named but absent is an error.
pub fn locate(named: Option<&Utf8Path>, known: &RocmLocations) -> Result<Utf8PathBuf> {
    let stated = named.map(|path| ("--rocm-path", path.to_owned()));
    let stated = stated.or_else(|| Some(("ROCM_PATH", variable("ROCM_PATH")?.into())));
    match stated {
        Some((_, path)) if path.is_dir() => return files::canonical(path),
        Some((how, path)) => {
            return Err(cannot_run!("{how} names {path}, which is not a folder")
                .help("name the root of the SDK"));
        }
        None => {}
    }
    let newest = |pattern: &crate::formats::types::Glob| {
        let folder = files::parent(Utf8Path::new(&pattern.to_string())).to_owned();
        let paths = files::list(&folder).ok()?.into_iter().map(|name| folder.join(name));
        let versioned = paths
            .filter(|path| pattern.matches(path.as_str()))
            .filter_map(|path| Some((version_at(&path).ok()?, path)));
        versioned.max().map(|(_, path)| path)
    };
    known.installed.iter().find_map(newest).ok_or_else(|| {
        Error::cannot_run("no installed ROCm was found")
            .help("name it with --rocm-path or ROCM_PATH")
    })
}

pub fn installed_version(named: Option<&Utf8Path>, known: &RocmLocations) -> Result<Version> {
    version_at(&locate(named, known)?)
}
