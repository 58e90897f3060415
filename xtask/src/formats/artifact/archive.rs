//! Reads an archive, a package or the parts of a split archive into a view.

use std::io;

use camino::Utf8Path;

use super::{Container, File, View, layout, scan};
use crate::formats::archive::deb;
use crate::formats::archive::parts::{self, Parts};
use crate::formats::archive::read::{self, Visitor};
use crate::sys::{Result, files};

pub fn read(path: &Utf8Path, container: Container) -> Result<View> {
    let mut control = String::new();
    let name = path.file_name().unwrap_or_default();
    let (mut view, failure) =
        scan(container, name, |visit| members(path, container, &mut control, visit))?;
    let failure = failure.map(|failure| read::damage(path, failure)).transpose()?;
    view.damage.extend(
        failure
            .map(|cause| (name.to_owned(), format!("{name} cannot be read to its end: {cause}"))),
    );
    view.stored_as.push((name.to_owned(), fs_err::metadata(path)?.len()));
    view.control = control;
    Ok(view)
}

pub fn read_parts(folder: &Utf8Path, base: &str) -> Result<View> {
    let parts = match Parts::find(folder, base)? {
        Ok(parts) => parts,
        Err(flaws) => {
            let damage = flaws.into_iter().map(|flaw| (flaw.name, flaw.cause)).collect();
            return Ok(View { damage, ..View::new(Container::Tar) });
        }
    };
    let (mut view, failure) =
        scan(Container::Tar, base, |visit| read::tar_file_members(parts.joined()?, visit))?;
    let name = |path: &Utf8Path| path.file_name().unwrap_or_default().to_owned();
    for path in &parts.paths {
        view.stored_as.push((name(path), fs_err::metadata(path)?.len()));
    }
    if let Some(failure) = failure {
        let cause = read::damage(&parts.paths[0], failure)?;
        let counter = parts::counter_name(base);
        let message = format!(
            "the parts of {counter} do not join ({cause}); `sha256sum -c SHA256SUMS` names the damaged one"
        );
        view.damage.push((counter, message));
    }
    Ok(view)
}

/// The member with the size and the checksum of `file`, under whichever of its names.
pub fn bytes(path: &Utf8Path, container: Container, file: &File) -> io::Result<Vec<u8>> {
    let mut found = None;
    let mut visit = |member: read::Member, content: &mut dyn io::Read| {
        if found.is_none() && member.size == file.size {
            let mut reader = flate2::CrcReader::new(content);
            let bytes = files::read_up_to(&mut reader, file.size)?;
            found = (Some(reader.crc().sum()) == file.crc).then_some(bytes);
        }
        Ok(())
    };
    match path.file_name().and_then(parts::base_of) {
        Some(base) => {
            read::members(&files::parent(path).join(format!("{base}.partcount")), &mut visit)?
        }
        None => members(path, container, &mut String::new(), &mut visit)?,
    }
    found.ok_or_else(|| io::Error::other("the archive changed while it was read"))
}

fn members(
    path: &Utf8Path,
    container: Container,
    control: &mut String,
    visit: Visitor,
) -> io::Result<()> {
    match container {
        Container::Zip if path.as_str().to_lowercase().ends_with(".conda") => {
            conda_members(path, visit)
        }
        Container::Deb => deb::members(path, control, Some(visit)),
        _ => read::members(path, visit),
    }
}

/// A .conda file is a zip that holds two tars: its metadata, and its files. They count against one set of limits.
fn conda_members(path: &Utf8Path, visit: Visitor) -> io::Result<()> {
    read::members(path, &mut |member, content| match member.name.ends_with(".tar.zst") {
        true => read::tar_members(content, visit),
        false if member.size > 1 << 20 => {
            Err(io::Error::other(format!("{:?} has no place in a conda package", member.name)))
        }
        false => Ok(()),
    })
}

/// Returns the view, and why the archive could not be read to its end, if that is so.
fn scan(
    container: Container,
    name: &str,
    members: impl FnOnce(Visitor) -> io::Result<()>,
) -> Result<(View, Option<io::Error>)> {
    let (listed, failure) = scan::members(members)?;
    Ok((layout::arrange(container, name, listed), failure))
}
