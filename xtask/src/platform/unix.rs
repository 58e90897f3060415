use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use camino::Utf8Path;
use rustix::fs::{CWD, RenameFlags};
use rustix::process::{Pid, Signal};

pub fn mode(metadata: &Metadata) -> u32 {
    metadata.permissions().mode() & 0o7777
}

/// Equal for two names of one file.
pub fn file_identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Moves with every write to a file, whatever time the writer then gives it.
pub fn last_change(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// For this process, and those that it starts.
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

/// Swaps two folders, in one step where the file system can.
pub fn exchange(a: &Utf8Path, b: &Utf8Path) -> io::Result<()> {
    if rustix::fs::renameat_with(CWD, a.as_str(), CWD, b.as_str(), RenameFlags::EXCHANGE).is_ok() {
        return Ok(());
    }
    let aside = a.with_extension("aside");
    fs_err::rename(b, &aside)?;
    fs_err::rename(a, b).inspect_err(|_| drop(fs_err::rename(&aside, b)))?;
    fs_err::rename(&aside, a)
}

/// Bytes that this user may still write on the file system that holds, or will hold, `path`.
pub fn free_space(path: &Utf8Path) -> io::Result<u64> {
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(Utf8Path::new("."));
    let status = rustix::fs::statvfs(existing.as_str())?;
    Ok(status.f_bavail.saturating_mul(status.f_frsize))
}

/// Waits until what was written under `folder` is on the disk.
pub fn flush(folder: &Utf8Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder)?)?)
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A process and all that it starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProcessTree(Pid);

impl ProcessTree {
    /// Makes `command` the root of a tree of its own.
    pub fn detach(command: &mut Command) {
        command.process_group(0);
    }

    pub fn of(root: u32) -> Option<Self> {
        Pid::from_raw(root.try_into().ok()?).map(Self)
    }

    pub fn own() -> Self {
        Self(rustix::process::getpgrp())
    }

    /// Asks it to end. Ninja gives each compiler a group of its own and passes this request on,
    /// which it could not do if it were killed.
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
