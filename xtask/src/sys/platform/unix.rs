//! The platform functions for Linux.

use std::fs::{File, Metadata, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use rustix::fs::{CWD, RenameFlags};
use rustix::process::{Pid, Signal};

use crate::sys::types::Os;

pub const OS: Os = Os::Linux;
/// The variables that even a clean environment keeps.
pub const ESSENTIAL_VARIABLES: &[&str] = &[];
pub const PATH_SEPARATOR: &str = ":";

/// Where the system's own programs are.
pub fn system_folders() -> Vec<Utf8PathBuf> {
    vec!["/usr/bin".into(), "/bin".into()]
}

/// Converts paths to the form that CMake reads. Only Windows needs a change.
pub fn for_cmake(paths: &str) -> String {
    paths.to_owned()
}

/// Quotes one word of a command line. Only a zero byte cannot be quoted, and no path holds one.
pub fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

pub fn mode(metadata: &Metadata) -> u32 {
    metadata.permissions().mode() & 0o7777
}

/// The device and the inode, which are equal for two names of one file.
pub fn file_identity(metadata: &Metadata) -> Option<(u64, u64)> {
    Some((metadata.dev(), metadata.ino()))
}

/// The inode's change time. Every write updates it, and unlike the modification time it cannot be
/// set back.
pub fn last_change(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Sets the umask of this process and its children.
pub fn set_umask(mask: u32) {
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(mask));
}

pub fn set_mode(path: &Utf8Path, mode: u32) -> io::Result<()> {
    fs_err::set_permissions(path, Permissions::from_mode(mode))
}

pub fn symlink(target: impl AsRef<Utf8Path>, link: &Utf8Path) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target.as_ref(), link)
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Swaps two folders atomically. Returns false if that fails, as on a file system without support.
pub fn exchange(a: &Utf8Path, b: &Utf8Path) -> bool {
    rustix::fs::renameat_with(CWD, a.as_str(), CWD, b.as_str(), RenameFlags::EXCHANGE).is_ok()
}

/// Waits until what was written under `folder` is on the disk.
pub fn flush(folder: &Utf8Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder)?)?)
}

/// Waits until the renames under `folder` are on the disk.
pub fn flush_names(folder: &Utf8Path) -> io::Result<()> {
    flush(folder)
}

/// Locks the folder until the result is dropped. `None` if it is already locked.
pub fn try_lock_folder(folder: &Utf8Path) -> io::Result<Option<File>> {
    let handle = File::open(folder)?;
    match handle.try_lock() {
        Ok(()) => Ok(Some(handle)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Whether this user may create and delete files in a folder.
pub fn may_change(folder: &Utf8Path) -> bool {
    use rustix::fs::{Access, AtFlags};
    let access = Access::WRITE_OK | Access::EXEC_OK;
    rustix::fs::accessat(CWD, folder.as_str(), access, AtFlags::EACCESS).is_ok()
}

/// Gives `path` the owner of `other`, if possible. That needs root and a file system with owners.
pub fn copy_owner(other: &Metadata, path: &Utf8Path) {
    if is_root() {
        let _ = std::os::unix::fs::lchown(path, Some(other.uid()), Some(other.gid()));
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A process and its descendants: a process group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProcessTree(Pid);

impl ProcessTree {
    /// Makes `command` start a new process group.
    pub fn detach(command: &mut Command) {
        command.process_group(0);
    }

    pub fn of(root: u32) -> Option<Self> {
        Pid::from_raw(root.try_into().ok()?).map(Self)
    }

    pub fn own() -> Self {
        Self(rustix::process::getpgrp())
    }

    /// Sends SIGTERM. Ninja runs each compiler in a group of its own and forwards this signal,
    /// which it could not do with SIGKILL.
    pub fn terminate(self) {
        let _ = rustix::process::kill_process_group(self.0, Signal::TERM);
    }

    pub fn kill(self) {
        let _ = rustix::process::kill_process_group(self.0, Signal::KILL);
    }

    pub fn is_alive(self) -> bool {
        rustix::process::test_kill_process_group(self.0).is_ok()
    }
}
