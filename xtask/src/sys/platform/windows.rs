//! The platform functions for Windows. `unix.rs` documents what each is for.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::windows::process::CommandExt;
use std::process::{Command, Stdio};

use camino::{Utf8Path, Utf8PathBuf};

use crate::sys::types::Os;

pub const OS: Os = Os::Windows;
/// Without these, programs cannot load their DLLs, open a socket or find Visual Studio.
pub const ESSENTIAL_VARIABLES: &[&str] = &[
    "SystemRoot",
    "SystemDrive",
    "ComSpec",
    "PATHEXT",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
];
pub const PATH_SEPARATOR: &str = ";";

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// Where the system's own programs are.
pub fn system_folders() -> Vec<Utf8PathBuf> {
    std::env::var("SystemRoot")
        .into_iter()
        .map(|root| Utf8PathBuf::from(root).join("System32"))
        .collect()
}

/// CMake would read a backslash as an escape character.
pub fn for_cmake(paths: &str) -> String {
    paths.replace('\\', "/")
}

/// Quotes one word of a command line. Windows knows only double quotes, which no path can hold.
pub fn quote(word: &str) -> String {
    format!("\"{word}\"")
}

/// Windows has no file modes, so these are the defaults for archive members.
pub fn mode(metadata: &Metadata) -> u32 {
    if metadata.is_dir() { 0o755 } else { 0o644 }
}

/// Stable Rust cannot read a file's ID on Windows, so hard links count as separate files.
pub fn file_identity(_: &Metadata) -> Option<(u64, u64)> {
    None
}

pub fn last_change(metadata: &Metadata) -> (i64, i64) {
    (metadata.last_write_time() as i64, metadata.creation_time() as i64)
}

pub fn set_umask(_: u32) {}

pub fn set_mode(_: &Utf8Path, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn symlink(target: impl AsRef<Utf8Path>, link: &Utf8Path) -> io::Result<()> {
    let target = target.as_ref().as_str().replace('/', "\\");
    if link.with_file_name(&target).is_dir() {
        fs_err::os::windows::fs::symlink_dir(target, link)
    } else {
        fs_err::os::windows::fs::symlink_file(target, link)
    }
}

pub fn read_exact_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        let count = file.seek_read(buffer, offset)?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        buffer = &mut buffer[count..];
        offset += count as u64;
    }
    Ok(())
}

pub fn exchange(_: &Utf8Path, _: &Utf8Path) -> bool {
    false
}

/// Waits until what was written under `folder` is on the disk.
pub fn flush(folder: &Utf8Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() && !entry.metadata()?.permissions().readonly() {
            OpenOptions::new().write(true).open(entry.path())?.sync_all()?;
        }
    }
    Ok(())
}

/// NTFS records renames in order, so there is nothing to wait for.
pub fn flush_names(_: &Utf8Path) -> io::Result<()> {
    Ok(())
}

/// Windows cannot lock a folder, so this opens a file in it exclusively. The system deletes that
/// file when the process ends.
pub fn try_lock_folder(folder: &Utf8Path) -> io::Result<Option<File>> {
    const FILE_SHARE_DELETE: u32 = 4;
    const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
    const ERROR_SHARING_VIOLATION: i32 = 32;
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(false);
    options.share_mode(FILE_SHARE_DELETE).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    match options.open(folder.join(".crossdock-lock")) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(None),
        opened => opened.map(Some),
    }
}

/// On Windows only an attempt would tell, so this assumes that the user may.
pub fn may_change(_: &Utf8Path) -> bool {
    true
}

pub fn copy_owner(_: &Metadata, _: &Utf8Path) {}

pub fn is_root() -> bool {
    false
}

/// A process and its descendants. The parent keeps the process handle open, so the ID is not
/// reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProcessTree(u32);

impl ProcessTree {
    /// Makes `command` start a new process group.
    pub fn detach(command: &mut Command) {
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    }

    pub fn of(root: u32) -> Option<Self> {
        Some(Self(root))
    }

    pub fn own() -> Self {
        Self(std::process::id())
    }

    /// Windows has no SIGTERM for console programs, so this kills them.
    pub fn terminate(self) {
        self.kill();
    }

    pub fn kill(self) {
        let mut taskkill = Command::new("taskkill");
        taskkill.args(["/T", "/F", "/PID", &self.0.to_string()]);
        let _ = taskkill.stdout(Stdio::null()).stderr(Stdio::null()).status();
    }

    /// Always false, because `terminate` has already killed the whole tree.
    pub fn is_alive(self) -> bool {
        false
    }
}
