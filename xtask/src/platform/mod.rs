//! All code that depends on the operating system that the tool runs on.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io;

use camino::Utf8Path;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

/// Swaps two folders, in one step where the file system can.
pub fn exchange(a: &Utf8Path, b: &Utf8Path) -> io::Result<()> {
    if exchange_at_once(a, b) {
        return Ok(());
    }
    let aside = a.with_extension("aside");
    fs_err::rename(b, &aside)?;
    fs_err::rename(a, b).inspect_err(|_| drop(fs_err::rename(&aside, b)))?;
    fs_err::rename(&aside, a)
}

/// Bytes that this user may still write on the file system that holds, or will hold, `path`.
pub fn free_space(path: &Utf8Path) -> io::Result<u64> {
    fs4::available_space(
        path.ancestors().find(|folder| folder.exists()).unwrap_or(Utf8Path::new(".")),
    )
}
