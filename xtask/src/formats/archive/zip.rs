//! Writes zip, with Unix modes and with symlinks stored as links. Reading and compressing run ahead
//! of the writer and across file boundaries, so small files keep all cores busy too.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use camino::Utf8PathBuf;
use flate2::Crc;
use jiff::Timestamp;
use rawzip::time::UtcDateTime;
use rawzip::{CompressionMethod, DataDescriptorOutput, ZipArchiveWriter};

use super::deflate::{BLOCK, Piece, Queue};
use super::index::Layout;
use super::{Members, Node};
use crate::sys::{Error, Result};

/// The file type bits of a Unix mode.
const FOLDER: u32 = 0o040_000;
const FILE: u32 = 0o100_000;
const SYMLINK: u32 = 0o120_000;

pub fn write(members: &dyn Members, time: Timestamp, out: impl Write) -> Result<Layout> {
    let mut layout = Layout::default();
    let time = UtcDateTime::from_unix(time.as_second());
    let mut archive = ZipArchiveWriter::new(out);
    let mut prefetcher = Prefetcher {
        members: members.each(),
        seen: VecDeque::new(),
        reading: None,
        queue: Queue::default(),
    };
    while let Some((name, node)) = prefetcher.member()? {
        let name = super::slashed(&name);
        let (kind, method) = match node {
            Node::Folder => {
                let name = format!("{name}/");
                let folder = archive.new_dir(name.as_str()).last_modified(time);
                folder.unix_permissions(FOLDER | node.mode()).create().map_err(convert_error)?;
                continue;
            }
            Node::HardLink { .. } => {
                return Err(Error::cannot_run("a zip cannot hold a hard link"));
            }
            Node::Symlink { .. } => (SYMLINK, CompressionMethod::STORE),
            Node::File { .. } => (FILE, CompressionMethod::DEFLATE),
        };
        let file = archive.new_file(name.as_str()).compression_method(method).last_modified(time);
        let (mut file, _) =
            file.unix_permissions(kind | node.mode()).start().map_err(convert_error)?;
        let mut crc = Crc::new();
        let mut size = 0;
        if let Node::Symlink { target } = &node {
            file.write_all(target.as_bytes())?;
            crc.update(target.as_bytes());
            size = target.len() as u64;
        } else {
            layout.starts.push(layout.stream_size());
            while let Some(piece) = prefetcher.piece()? {
                layout.push(file.stream_offset(), piece.bytes.len(), piece.crc.amount());
                file.write_all(&piece.bytes)?;
                crc.combine(&piece.crc);
                size += u64::from(piece.crc.amount());
                if piece.is_last {
                    break;
                }
            }
        }
        file.finish(DataDescriptorOutput::new(crc.sum(), size)).map_err(convert_error)?;
    }
    archive.finish().map(|_| layout).map_err(convert_error)
}

/// Reads and compresses the next members while the writer is busy with earlier ones.
struct Prefetcher<'a> {
    members: super::Each<'a>,
    /// The members that the writer has yet to start.
    seen: VecDeque<(Utf8PathBuf, Node)>,
    reading: Option<Box<dyn Read>>,
    queue: Queue,
}

impl Prefetcher<'_> {
    fn member(&mut self) -> Result<Option<(Utf8PathBuf, Node)>> {
        self.fill().map(|()| self.seen.pop_front())
    }

    fn piece(&mut self) -> Result<Option<Piece>> {
        self.fill()?;
        Ok(self.queue.pop()?)
    }

    fn fill(&mut self) -> Result<()> {
        while !self.queue.is_full() {
            if let Some(mut content) = self.reading.take() {
                let mut block = Vec::with_capacity(BLOCK);
                let is_last = content.by_ref().take(BLOCK as u64).read_to_end(&mut block)? < BLOCK;
                self.queue.push(block, is_last);
                if !is_last {
                    self.reading = Some(content);
                }
            } else if let Some((name, node)) = self.members.next().transpose()? {
                if let Node::File { content, .. } = &node {
                    self.reading = Some(content.open()?);
                }
                self.seen.push_back((name, node));
            } else {
                break;
            }
        }
        Ok(())
    }
}

/// Preserves the kind of an I/O error, so that a full disk gets its usual remedy.
fn convert_error(error: rawzip::Error) -> Error {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => error.into(),
        other => io::Error::other(other.to_string()).into(),
    }
}
