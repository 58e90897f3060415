//! Unpacks an archive into a new folder, and never writes outside that folder.

use std::io::{self, Write};

use camino::Utf8Path;
use fs_err as fs;
use jiff::Timestamp;

use super::read;
use super::read::MemberKind;
use crate::sys::{Result, fault, platform};

/// Unpacks an archive. `select` maps a member's name to its path under `into`, or to `None` to skip
/// it. Returns the timestamp of the newest unpacked member.
pub fn unpack(
    archive: &Utf8Path,
    into: &Utf8Path,
    select: impl Fn(&str) -> Option<&str>,
) -> Result<Timestamp> {
    unpack_members(archive, |visit| read::members(archive, visit), into, select)
}

/// Like `unpack`, with a custom reader of the members. `archive` is used only in messages.
pub fn unpack_members(
    archive: &Utf8Path,
    members: impl FnOnce(read::Visitor) -> io::Result<()>,
    into: &Utf8Path,
    select: impl Fn(&str) -> Option<&str>,
) -> Result<Timestamp> {
    fs::create_dir_all(into)?;
    let mut newest = 0;
    let mut symlinks = Vec::new();
    let destination = |name: &str| -> io::Result<_> {
        let normal =
            read::normalise_name(name).ok_or_else(|| invalid(name, "leads outside the archive"))?;
        let inner = select(&normal).filter(|inner| !inner.is_empty());
        // On Windows, joining a name such as `C:x` replaces the whole path.
        match inner.map(|inner| into.join(inner)) {
            Some(path) if !path.starts_with(into) => {
                Err(invalid(name, "leads outside the archive"))
            }
            path => Ok(path),
        }
    };
    let unpacked = members(&mut |member, content| {
        let Some(path) = destination(&member.name)? else { return Ok(()) };
        newest = newest.max(member.time);
        fs::create_dir_all(path.parent().unwrap_or(into))?;
        match member.kind {
            MemberKind::Folder => fs::create_dir_all(path)?,
            MemberKind::File => {
                let mut file = io::BufWriter::with_capacity(1 << 18, fs::File::create(&path)?);
                io::copy(content, &mut file)?;
                file.flush()?;
                let executable = member.mode.is_some_and(|mode| mode & 0o100 != 0);
                platform::set_mode(&path, if executable { 0o755 } else { 0o644 })?;
            }
            MemberKind::HardLink(target) => {
                let original = destination(&target)?.ok_or_else(|| {
                    invalid(&member.name, "is a hard link to a file that is not unpacked")
                })?;
                fs::hard_link(original, path)?;
            }
            // Symlinks are created last, so that no file is ever written through one.
            MemberKind::Symlink(target) => symlinks.push((target, path)),
            MemberKind::Special => return Err(invalid(&member.name, "is a device or a pipe")),
        }
        Ok(())
    });
    let link = |()| symlinks.iter().try_for_each(|(target, path)| platform::symlink(target, path));
    if let Err(failure) = unpacked.and_then(link) {
        return Err(fault!(
            "cannot unpack {archive}: {}",
            read::classify_failure(archive, failure)?
        ));
    }
    let newest =
        i64::try_from(newest).ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
    Ok(newest.unwrap_or(super::EARLIEST))
}

fn invalid(name: &str, problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the member {name:?} {problem}"))
}

#[cfg(test)]
mod tests {
    use super::super::{EARLIEST, Format, Node, Tree, write};
    use super::*;
    use crate::sys::files::{self, Scratch};

    #[test]
    fn nothing_is_written_outside_the_destination() {
        let scratch = Scratch::in_temp().unwrap();
        let outside = scratch.path().join("outside");
        fs::create_dir(&outside).unwrap();
        let mut climbs = Tree::default();
        climbs.insert("../outside/file", Node::data("x"));
        let mut through_link = Tree::default();
        through_link.insert("link", Node::Symlink { target: outside.to_string() });
        through_link.insert("link/file", Node::data("x"));
        through_link.insert("link/other", Node::Symlink { target: "file".to_owned() });

        for (number, tree) in [climbs, through_link].iter().enumerate() {
            let archive = scratch.path().join("archive");
            write(tree, Format::TarGz, EARLIEST, &archive).unwrap();
            let error =
                unpack(&archive, &scratch.path().join(number.to_string()), |name| Some(name))
                    .unwrap_err();
            assert_eq!(error.exit_code(), 1, "{error}");
            assert!(files::list(&outside).unwrap().is_empty());
        }
    }
}
