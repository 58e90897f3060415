//! File chores. Any step may be killed, so results are made beside their place and renamed.

use std::io;
use std::path::PathBuf;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::interrupt;
use crate::types::Os;

/// A private folder that is removed when dropped, and on Ctrl-C.
pub struct Scratch {
    path: Utf8PathBuf,
    _cleanup: interrupt::Cleanup,
}

impl Scratch {
    pub const PREFIX: &str = ".crossdock-";

    pub fn new_in(parent: &Utf8Path) -> Result<Self> {
        fs::create_dir_all(parent)?;
        let folder = tempfile::Builder::new().prefix(Self::PREFIX).tempdir_in(parent)?;
        let path = utf8(folder.keep())?;
        Ok(Self { _cleanup: interrupt::remove_on_interrupt(&path), path })
    }

    /// On the same file system as `destination`, so that a rename to it is atomic.
    pub fn beside(destination: &Utf8Path) -> Result<Self> {
        Self::new_in(parent(destination))
    }

    /// For a caller that holds a lock on the name. What a killed run left there goes.
    pub fn at(path: Utf8PathBuf) -> Result<Self> {
        remove(&path)?;
        fs::create_dir(&path)?;
        Ok(Self { _cleanup: interrupt::remove_on_interrupt(&path), path })
    }

    pub fn in_temp() -> Result<Self> {
        Self::new_in(&utf8(std::env::temp_dir())?)
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Lets `make` create a file or folder out of sight, then puts it in place of `destination`.
pub fn replace<T>(destination: &Utf8Path, make: impl FnOnce(&Utf8Path) -> Result<T>) -> Result<T> {
    let scratch = Scratch::beside(destination)?;
    let new = scratch.path().join("new");
    let made = make(&new)?;
    if new.is_dir() && destination.is_dir() {
        crate::platform::exchange(&new, destination)?;
    } else {
        fs::rename(&new, destination)?;
    }
    Ok(made)
}

pub fn write(destination: &Utf8Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(destination, |new| Ok(fs::write(new, content)?))
}

pub fn read_json<T: DeserializeOwned>(path: &Utf8Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| Error::fault(error).within(path))
}

pub fn read_text(path: &Utf8Path) -> Result<String> {
    text(&fs::read(path)?).map_err(|cause| Error::fault(cause).within(path))
}

/// Decodes UTF-8, or what a byte order mark names, as Windows writes them. Lines end with LF.
pub fn text(bytes: &[u8]) -> Result<String, &'static str> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        _ => Err("not UTF-8 text; save it as UTF-8"),
    }
}

/// Removes a file or folder, if it is there.
pub fn remove(path: &Utf8Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => Ok(fs::remove_dir_all(path)?),
        Ok(_) => Ok(fs::remove_file(path)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Gives a file a second name, or copies it when that is on another file system.
pub fn link_or_copy(from: &Utf8Path, to: &Utf8Path) -> Result<()> {
    if fs::hard_link(from, to).is_err() {
        fs::copy(from, to)?;
    }
    Ok(())
}

/// The names in a folder, sorted.
pub fn list(folder: &Utf8Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}

/// The file that a program of `os` would open as `name` in `folder`.
pub fn find(folder: &Utf8Path, name: &str, os: Os) -> Option<Utf8PathBuf> {
    let stored = match os {
        Os::Linux => name.to_owned(),
        Os::Windows => list(folder).ok()?.into_iter().find(|each| os.is_same_name(each, name))?,
    };
    Some(folder.join(stored)).filter(|path| path.is_file())
}

/// The folder that holds `path`; `.` for a bare name.
pub fn parent(path: &Utf8Path) -> &Utf8Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Utf8Path::new("."))
}

/// A relative path without its `..`, unless it climbs out.
pub fn inside(path: &Utf8Path) -> Option<Utf8PathBuf> {
    path.iter().try_fold(Utf8PathBuf::new(), |mut kept, part| match part {
        "/" | "\\" => None,
        "." => Some(kept),
        ".." => kept.pop().then_some(kept),
        name => Some(kept.join(name)),
    })
}

pub fn absolute(path: impl AsRef<std::path::Path>) -> Result<Utf8PathBuf> {
    utf8(std::path::absolute(path)?)
}

pub fn utf8(path: PathBuf) -> Result<Utf8PathBuf> {
    Utf8PathBuf::from_path_buf(path).map_err(|path| {
        Error::cannot_run(format!("the path {path:?} is not UTF-8")).help("rename it")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_replacement_leaves_the_old_folder_and_no_litter() {
        let scratch = Scratch::in_temp().unwrap();
        let folder = scratch.path().join("release");
        let fill = |name: &'static str| move |new: &Utf8Path| write(&new.join(name), "");
        replace(&folder, fill("first")).unwrap();
        let failure = replace::<()>(&folder, |new| fill("half")(new).and(Err(Error::fault("no"))));
        assert!(failure.is_err());
        assert_eq!(list(&folder).unwrap(), ["first"]);

        replace(&folder, fill("second")).unwrap();
        assert_eq!(list(&folder).unwrap(), ["second"]);
        assert_eq!(list(scratch.path()).unwrap(), ["release"]);
    }
}
