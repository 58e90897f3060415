//! Writes zip, with Unix modes and symlinks stored as links.

use std::io::{self, Seek, Write};

use jiff::Timestamp;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

use super::{Node, Tree};

/// Files this large may pass 4 GiB once deflate has added its overhead.
const ZIP64_FROM: u64 = 0xf000_0000;

pub fn write(tree: &Tree, time: Timestamp, out: impl Write + Seek) -> io::Result<()> {
    let common =
        SimpleFileOptions::default().system(System::Unix).last_modified_time(dos_time(time));
    let mut writer = ZipWriter::new(out);
    for (name, node) in tree.iter() {
        let options = common.unix_permissions(node.mode());
        match node {
            Node::Folder => writer.add_directory(name.as_str(), options)?,
            Node::Symlink { target } => writer.add_symlink(name, target, options)?,
            Node::HardLink { .. } => return Err(io::Error::other("a zip cannot hold a hard link")),
            Node::File { content, .. } => {
                let options = options.compression_method(CompressionMethod::Deflated);
                writer.start_file(name, options.large_file(content.size() >= ZIP64_FROM))?;
                io::copy(&mut io::BufReader::with_capacity(1 << 18, content.open()?), &mut writer)?;
            }
        }
    }
    writer.finish()?;
    Ok(())
}

/// In UTC; 1980 for a time that zip cannot hold.
fn dos_time(time: Timestamp) -> DateTime {
    let utc = jiff::tz::Offset::UTC.to_datetime(time);
    let [month, day, hour, minute, second] =
        [utc.month(), utc.day(), utc.hour(), utc.minute(), utc.second()].map(|part| part as u8);
    DateTime::from_date_and_time(utc.year() as u16, month, day, hour, minute, second)
        .unwrap_or_default()
}
