//! Reading and writing files.
//!
//! Any command may be killed, or run twice at once, and readers must still find a complete result.
//! So a file or folder is built in a scratch folder next to its destination, and then renamed into
//! place: see [`replace`]. [`LockedFolder`] does the same for several files at once.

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

/// Writes a file atomically.
pub fn write(destination: &Utf8Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(destination, |new| Ok(fs::write(new, content)?))
}

pub fn read_json<T: DeserializeOwned>(path: &Utf8Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| Error::fault(error).within(path))
}

pub fn read_text(path: &Utf8Path) -> Result<String> {
    text(&fs::read(path)?).map_err(|cause| Error::fault(cause).within(path))
}

/// Reads text and replaces invalid UTF-8. It is for text that is only copied or shown.
pub fn read_lossy(path: &Utf8Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// Decodes UTF-8, or the encoding that a byte order mark names, and converts CRLF to LF. Windows
/// tools write such files.
pub fn text(bytes: &[u8]) -> Result<String, &'static str> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        _ => Err("not UTF-8 text; save it as UTF-8"),
    }
}

/// Reads `count` bytes, or fewer if the stream ends first.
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

/// Creates a hard link, or a copy if that fails, as it does across file systems.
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

/// Finds the file `name` in `folder` by the rules of `os`. Windows ignores case.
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

/// Resolves the `.` and `..` in a relative path. `None` if the path is absolute or escapes its
/// starting folder.
pub fn normalise_relative(path: &Utf8Path) -> Option<Utf8PathBuf> {
    let mut resolved = Utf8PathBuf::new();
    for part in path {
        match part {
            "/" | "\\" => return None,
            "." => {}
            ".." => {
                if !resolved.pop() {
                    return None;
                }
            }
            name => resolved.push(name),
        }
    }
    Some(resolved)
}

pub fn absolute(path: impl AsRef<std::path::Path>) -> Result<Utf8PathBuf> {
    utf8(std::path::absolute(path)?)
}

/// The absolute path with no `..` and no symlinks. Unlike `std::fs::canonicalize`, it accepts a
/// path that does not exist yet.
pub fn canonical(path: impl AsRef<std::path::Path>) -> Result<Utf8PathBuf> {
    let absolute = absolute(path)?;
    // On Windows an absolute path is already normalised, and compilers cannot read the `\\?\` paths
    // that canonicalising gives.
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
    crc32_of(fs::File::open(path)?)
}

pub fn crc32_of(content: impl Read) -> io::Result<u32> {
    let mut reader = flate2::CrcReader::new(content);
    io::copy(&mut io::BufReader::with_capacity(1 << 18, &mut reader), &mut io::sink())?;
    Ok(reader.crc().sum())
}

pub fn utf8(path: PathBuf) -> Result<Utf8PathBuf> {
    Utf8PathBuf::from_path_buf(path)
        .map_err(|path| cannot_run!("the path {path:?} is not UTF-8").help("rename it"))
}
