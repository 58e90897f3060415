//! Writes GNU tar. Headers are made here, since the crate's helpers follow symlinks, look for
//! holes and tidy names.

use std::io::{self, Read, Write};

use jiff::Timestamp;
use tar::{Builder, EntryType, Header};

use super::{Members, Node};
use crate::sys::Result;

const NAME_FIELD: usize = 100;

/// A `prefix`, such as dpkg's `./`, is also written as the first folder.
pub fn write<W: Write>(members: &dyn Members, prefix: &str, time: Timestamp, out: W) -> Result<W> {
    let mut builder = Builder::new(out);
    let seconds = time.as_second().max(0) as u64;
    if !prefix.is_empty() {
        append(&mut builder, prefix, &Node::Folder, seconds)?;
    }
    for member in members.each() {
        let (name, node) = member?;
        let slash = if matches!(node, Node::Folder) { "/" } else { "" };
        append(&mut builder, &format!("{prefix}{}{slash}", super::slashed(&name)), &node, seconds)?;
    }
    Ok(builder.into_inner()?)
}

fn append(builder: &mut Builder<impl Write>, name: &str, node: &Node, time: u64) -> io::Result<()> {
    let (kind, size, target, content): (_, _, _, Box<dyn Read>) = match node {
        Node::Folder => (EntryType::Directory, 0, "", Box::new(io::empty())),
        Node::Symlink { target } => (EntryType::Symlink, 0, target, Box::new(io::empty())),
        Node::HardLink { target, .. } => (EntryType::Link, 0, target, Box::new(io::empty())),
        Node::File { content, .. } => (EntryType::Regular, content.size(), "", content.open()?),
    };
    for (kind, text) in [(EntryType::GNULongLink, target), (EntryType::GNULongName, name)] {
        if text.len() > NAME_FIELD {
            let long = header(kind, "././@LongLink", "", 0o644, text.len() as u64 + 1, 0)?;
            builder.append(&long, text.as_bytes().chain(&[0][..]))?;
        }
    }
    let content = io::BufReader::with_capacity(size.min(1 << 18) as usize + 1, content);
    builder.append(&header(kind, name, target, node.mode(), size, time)?, content)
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
