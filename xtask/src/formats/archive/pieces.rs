//! Reads files out of those ranges of an indexed archive that are at hand.

use std::io::{self, Read};
use std::ops::Range;

use camino::Utf8PathBuf;
use fs_err as fs;

use super::deflate;
use super::index::{File, Index, Kind};
use super::read::{self, Visitor};
use crate::formats::types::HashingWriter;
use crate::sys::platform;

/// Ranges of an archive, in order, each in a file of its own.
pub type Pieces = [(Range<u64>, Utf8PathBuf)];

/// Gives `visit` the members as the archive would, less the files that are not `wanted`. It fails
/// after a file that does not have its digest.
pub fn members(
    index: &Index,
    pieces: &Pieces,
    wanted: impl Fn(&str) -> bool,
    visit: Visitor,
) -> io::Result<()> {
    let mut stream = Stream { index, pieces, block: None, unpacked: Vec::new() };
    for member in &index.members {
        let header = |kind, size, mode| read::Member {
            name: member.name.clone(),
            kind,
            size,
            mode,
            owner: None,
            time: 0,
        };
        let mut without_content = |kind| visit(header(kind, 0, None), &mut io::empty());
        match &member.kind {
            Kind::Folder => without_content(read::Kind::Folder)?,
            Kind::Symlink { target } => without_content(read::Kind::Symlink(target.clone()))?,
            Kind::HardLink { target } => without_content(read::Kind::HardLink(target.clone()))?,
            Kind::File(file) if wanted(&member.name) => {
                let mut content = Content {
                    stream: &mut stream,
                    file,
                    done: 0,
                    digest: HashingWriter::new(io::sink()),
                };
                visit(header(read::Kind::File, file.size, Some(file.mode())), &mut content)?;
                if content.digest.finish() != (file.sha256, file.size) {
                    return Err(io::Error::other(format!(
                        "{:?} does not have the digest that the index states",
                        member.name
                    )));
                }
            }
            Kind::File(_) => {}
        }
    }
    Ok(())
}

struct Stream<'a> {
    index: &'a Index,
    pieces: &'a Pieces,
    /// The number of the block that `unpacked` holds. Small files share one.
    block: Option<usize>,
    unpacked: Vec<u8>,
}

impl Stream<'_> {
    /// The bytes from `position` to the end of its block.
    fn at(&mut self, position: u64) -> io::Result<&[u8]> {
        let number = self.index.blocks.partition_point(|block| block.unpacked.end <= position);
        let block = &self.index.blocks[number];
        if self.block != Some(number) {
            let packed = self.packed(&block.packed)?;
            self.unpacked =
                deflate::decompress(packed, (block.unpacked.end - block.unpacked.start) as usize)?;
            self.block = Some(number);
        }
        Ok(&self.unpacked[(position - block.unpacked.start) as usize..])
    }

    /// A block may lie across two parts of a split archive.
    fn packed(&self, wanted: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (wanted.end - wanted.start) as usize];
        for (range, path) in self.pieces {
            let (start, end) = (range.start.max(wanted.start), range.end.min(wanted.end));
            if start < end {
                let part =
                    &mut bytes[(start - wanted.start) as usize..(end - wanted.start) as usize];
                platform::read_exact_at(fs::File::open(path)?.file(), part, start - range.start)?;
            }
        }
        Ok(bytes)
    }
}

struct Content<'a, 'b> {
    stream: &'a mut Stream<'b>,
    file: &'a File,
    done: u64,
    digest: HashingWriter<io::Sink>,
}

impl Read for Content<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.file.size - self.done;
        if left == 0 {
            return Ok(0);
        }
        let count = self.stream.at(self.file.start + self.done)?.take(left).read(buffer)?;
        self.done += count as u64;
        io::Write::write_all(&mut self.digest, &buffer[..count]).map(|()| count)
    }
}
