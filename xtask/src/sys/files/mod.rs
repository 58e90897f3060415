//! Reading and writing files. Any step may be killed, so results are made beside their place and
//! renamed.

mod locked;
mod scratch;

use std::io::{self, Read};
use std::path::PathBuf;

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use fs_err as fs;
use serde::de::DeserializeOwned;

pub use self::locked::LockedFolder;
pub use self::scratch::{Scratch, remove_abandoned, replace};
use crate::sys::error::{Error, Result, cannot_run};
use crate::sys::types::Os;

pub fn write(destination: &Utf8Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(destination, |new| Ok(fs::write(new, content)?))
}

pub fn read_json<T: DeserializeOwned>(path: &Utf8Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| Error::fault(error).within(path))
}

pub fn read_text(path: &Utf8Path) -> Result<String> {
    text(&fs::read(path)?).map_err(|cause| Error::fault(cause).within(path))
}

/// For text that is only passed on, in which a wrong byte does no harm.
pub fn read_lossy(path: &Utf8Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// Decodes UTF-8, or what a byte order mark names, as Windows writes them. Lines end with LF.
pub fn text(bytes: &[u8]) -> Result<String, &'static str> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        _ => Err("not UTF-8 text; save it as UTF-8"),
    }
}

/// The next `count` bytes, or all that are left.
pub fn read_up_to(reader: impl Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(count).read_to_end(&mut bytes).map(|_| bytes)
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

/// The one spelling of a path: absolute, with no `..` and no symlink. Its end need not exist yet.
pub fn canonical(path: impl AsRef<std::path::Path>) -> Result<Utf8PathBuf> {
    let absolute = absolute(path)?;
    // There the path is tidy already, and compilers cannot read the form that Windows resolves it
    // to.
    if crate::sys::platform::OS == Os::Windows {
        return Ok(absolute);
    }
    let mut resolved = Utf8PathBuf::new();
    for part in absolute.components() {
        if part == Utf8Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize_utf8().unwrap_or(resolved);
        }
    }
    Ok(resolved)
}

pub fn crc32(path: &std::path::Path) -> io::Result<u32> {
    let mut reader = flate2::CrcReader::new(fs::File::open(path)?);
    io::copy(&mut io::BufReader::with_capacity(1 << 18, &mut reader), &mut io::sink())?;
    Ok(reader.crc().sum())
}

pub fn utf8(path: PathBuf) -> Result<Utf8PathBuf> {
    Utf8PathBuf::from_path_buf(path)
        .map_err(|path| cannot_run!("the path {path:?} is not UTF-8").help("rename it"))
}
