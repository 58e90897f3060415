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

/// Bytes that this user may still write on the file system that holds, or will hold, `path`.
pub fn free_space(path: &Utf8Path) -> io::Result<u64> {
    fs4::available_space(
        path.ancestors().find(|folder| folder.exists()).unwrap_or(Utf8Path::new(".")),
    )
}
