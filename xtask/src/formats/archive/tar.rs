//! Writes GNU tar. The headers are built here, because the tar crate's helpers follow symlinks,
//! detect sparse files and normalise names.

use std::io::{self, Write};

use jiff::Timestamp;
use tar::{EntryType, Header};

use super::{FileSource, Members, Node};
use crate::sys::Result;

const NAME_FIELD: usize = 100;

/// Headers and contents are padded to a multiple of this size.
const RECORD: usize = 512;

/// What a tar is written to.
pub trait Output: Write {
    /// Writes the contents of the next file.
    fn write_file(&mut self, file: &FileSource) -> io::Result<()> {
        let capacity = file.size().min(1 << 18) as usize + 1;
        let mut content = io::BufReader::with_capacity(capacity, file.open()?);
        io::copy(&mut content, self).map(drop)
    }
}

/// A `prefix`, such as dpkg's `./`, is also written as the first folder.
pub fn write<W: Output>(
    members: &dyn Members,
    prefix: &str,
    time: Timestamp,
    mut out: W,
) -> Result<W> {
    let seconds = time.as_second().max(0) as u64;
    if !prefix.is_empty() {
        append(&mut out, prefix, &Node::Folder, seconds)?;
    }
    for member in members.each() {
        let (name, node) = member?;
        let slash = if matches!(node, Node::Folder) { "/" } else { "" };
        append(&mut out, &format!("{prefix}{}{slash}", super::slashed(&name)), &node, seconds)?;
    }
    out.write_all(&[0; 2 * RECORD])?;
    Ok(out)
}

fn append(out: &mut impl Output, name: &str, node: &Node, time: u64) -> io::Result<()> {
    let (kind, size, target) = match node {
        Node::Folder => (EntryType::Directory, 0, ""),
        Node::Symlink { target } => (EntryType::Symlink, 0, target.as_str()),
        Node::HardLink { target, .. } => (EntryType::Link, 0, target.as_str()),
        Node::File { content, .. } => (EntryType::Regular, content.size(), ""),
    };
    let padding =
        |size: u64| &[0; RECORD][..(size.next_multiple_of(RECORD as u64) - size) as usize];
    for (kind, text) in [(EntryType::GNULongLink, target), (EntryType::GNULongName, name)] {
        if text.len() > NAME_FIELD {
            let size = text.len() as u64 + 1;
            let long = header(kind, "././@LongLink", "", 0o644, size, 0)?;
            out.write_all(&[long.as_bytes(), text.as_bytes(), &[0], padding(size)].concat())?;
        }
    }
    out.write_all(header(kind, name, target, node.mode(), size, time)?.as_bytes())?;
    if let Some(content) = node.content() {
        out.write_file(content)?;
    }
    out.write_all(padding(size))
}

fn header(
    kind: EntryType,
    name: &str,
    target: &str,
    mode: u32,
    size: u64,
    time: u64,
) -> io::Result<Header> {
    let mut header = Header::new_gnu();
    let fields = header.as_old_mut();
    for (field, text) in [(&mut fields.name, name), (&mut fields.linkname, target)] {
        let length = text.len().min(NAME_FIELD);
        field[..length].copy_from_slice(&text.as_bytes()[..length]);
    }
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_mtime(time);
    header.set_uid(0);
    header.set_gid(0);
    header.set_username("root")?;
    header.set_groupname("root")?;
    header.set_cksum();
    Ok(header)
}
