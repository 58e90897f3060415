//! The index of a tar.gz or a zip. It records where each file is, so that an upgrade can download
//! only the files that changed, and this module reads files from those downloaded ranges.
//!
//! Crossdock writes both formats as independent deflate blocks. The uncompressed blocks,
//! concatenated, are the *stream*: the whole tar, or the contents of the zip's files.

use std::io::{self, Read};
use std::ops::Range;

use camino::Utf8PathBuf;
use fs_err as fs;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::deflate::{self, BLOCK};
use super::read::{self, Visitor};
use super::{Node, Tree, gzipped, slashed};
use crate::formats::types::{HashingWriter, Sha256};
use crate::sys::{Result, fault, platform};

const SCHEMA: u64 = 1;
/// The index of a million files is about a fifth of this size.
const MAX_INDEX_SIZE: u64 = 1 << 30;

/// The block and file offsets that a writer recorded.
#[derive(Default)]
pub struct Layout {
    pub blocks: Vec<Block>,
    /// Where in the stream each file starts, in the order of the members.
    pub starts: Vec<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Block {
    /// The block's byte range in the archive. For a split archive, offsets run across all parts.
    pub packed: Range<u64>,
    /// The block's byte range in the stream.
    pub unpacked: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Index {
    schema: u64,
    pub blocks: Vec<Block>,
    pub members: Vec<IndexEntry>,
}

#[derive(Serialize, Deserialize)]
pub struct IndexEntry {
    pub name: String,
    #[serde(flatten)]
    pub kind: IndexedKind,
}

/// A member as the index stores it. Published indexes fix its JSON, so it is a type of its own.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum IndexedKind {
    Folder,
    File(IndexedFile),
    Symlink { target: String },
    HardLink { target: String },
}

#[derive(Serialize, Deserialize)]
pub struct IndexedFile {
    /// The file's offset in the stream.
    pub start: u64,
    pub size: u64,
    pub executable: bool,
    pub sha256: Sha256,
}

impl IndexedFile {
    pub fn mode(&self) -> u32 {
        if self.executable { 0o755 } else { 0o644 }
    }
}

impl Layout {
    /// Adds the next block, which starts at `position` of the archive.
    pub(super) fn push(&mut self, position: u64, packed: usize, unpacked: u32) {
        let start = self.stream_size();
        self.blocks.push(Block {
            packed: position..position + packed as u64,
            unpacked: start..start + u64::from(unpacked),
        });
    }

    pub(super) fn stream_size(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.unpacked.end)
    }
}

impl Index {
    /// Appended to an archive's name to name its index.
    pub const SUFFIX: &str = ".index.json.gz";

    /// Builds the index of `tree`, from the `layout` that packing it returned.
    pub fn of(tree: &Tree, layout: Layout) -> Result<Self> {
        let files: Vec<_> = tree.files().collect();
        let digests = files.par_iter().with_max_len(16).map(|(_, content)| content.sha256());
        let digests: Vec<Sha256> = digests.collect::<io::Result<_>>()?;
        let mut digests_and_starts = digests.into_iter().zip(layout.starts);
        let mut members = Vec::new();
        for (name, node) in tree.iter() {
            let kind = match node {
                Node::Folder => IndexedKind::Folder,
                Node::Symlink { target } => IndexedKind::Symlink { target: target.clone() },
                Node::HardLink { target, .. } => IndexedKind::HardLink { target: target.clone() },
                Node::File { content, executable } => {
                    let (sha256, start) =
                        digests_and_starts.next().expect("the writer recorded every file");
                    IndexedKind::File(IndexedFile {
                        start,
                        size: content.size(),
                        executable: *executable,
                        sha256,
                    })
                }
            };
            members.push(IndexEntry { name: slashed(name), kind });
        }
        Ok(Self { schema: SCHEMA, members, blocks: layout.blocks })
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        gzipped(&serde_json::to_vec(self)?)
    }

    /// Parses and validates an index. `size` is the size of the archive that it describes.
    pub fn decode(bytes: impl Read, size: u64) -> Result<Self> {
        let text = io::BufReader::new(flate2::read::GzDecoder::new(bytes).take(MAX_INDEX_SIZE));
        let index: Self = serde_json::from_reader(text)
            .map_err(|error| fault!("its index cannot be read: {error}"))?;
        if index.schema != SCHEMA {
            return Err(fault!(
                "its index has schema {}, and this crossdock reads schema {SCHEMA}",
                index.schema
            ));
        }
        if !index.is_valid(size) {
            return Err(fault!("its index does not describe an archive of its size"));
        }
        Ok(index)
    }

    /// The numbers of the blocks that hold a file.
    pub fn blocks_of(&self, file: &IndexedFile) -> Range<usize> {
        let first = self.blocks.partition_point(|block| block.unpacked.end <= file.start);
        let end =
            self.blocks.partition_point(|block| block.unpacked.start < file.start + file.size);
        if file.size == 0 { first..first } else { first..end }
    }

    fn is_valid(&self, size: u64) -> bool {
        let mut position = 0;
        let mut stream = 0;
        for Block { packed, unpacked } in &self.blocks {
            let is_within = |range: &Range<u64>, limit| {
                range.end.checked_sub(range.start).is_some_and(|length| length <= limit as u64)
            };
            if packed.start < position
                || unpacked.start != stream
                || !is_within(packed, 2 * BLOCK)
                || !is_within(unpacked, BLOCK)
            {
                return false;
            }
            position = packed.end;
            stream = unpacked.end;
        }
        let is_in_stream = |member: &IndexEntry| match &member.kind {
            IndexedKind::File(file) => {
                file.start.checked_add(file.size).is_some_and(|end| end <= stream)
            }
            _ => true,
        };
        let has_normal_name = |member: &IndexEntry| {
            read::normalise_name(&member.name).is_some_and(|name| name == member.name)
        };
        position <= size
            && self.members.iter().map(|member| &member.name).all_unique()
            && self.members.iter().all(|member| is_in_stream(member) && has_normal_name(member))
    }
}

/// The downloaded byte ranges of an archive, in order, and the file that holds each.
pub type Pieces = [(Range<u64>, Utf8PathBuf)];

/// Passes the members to `visit` in archive order, and skips the files that are not `wanted`. Each
/// file's digest is checked after it has been visited.
pub fn members_of_pieces(
    index: &Index,
    pieces: &Pieces,
    wanted: impl Fn(&str) -> bool,
    visit: Visitor,
) -> io::Result<()> {
    let mut stream = StreamReader { index, pieces, block: None, unpacked: Vec::new() };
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
            IndexedKind::Folder => without_content(read::MemberKind::Folder)?,
            IndexedKind::Symlink { target } => {
                without_content(read::MemberKind::Symlink(target.clone()))?
            }
            IndexedKind::HardLink { target } => {
                without_content(read::MemberKind::HardLink(target.clone()))?
            }
            IndexedKind::File(file) if wanted(&member.name) => {
                let mut content = FileReader {
                    stream: &mut stream,
                    file,
                    done: 0,
                    digest: HashingWriter::new(io::sink()),
                };
                visit(header(read::MemberKind::File, file.size, Some(file.mode())), &mut content)?;
                if content.digest.finish() != (file.sha256, file.size) {
                    return Err(io::Error::other(format!(
                        "{:?} does not have the digest that the index states",
                        member.name
                    )));
                }
            }
            IndexedKind::File(_) => {}
        }
    }
    Ok(())
}

/// Random access to the stream, through the downloaded pieces.
struct StreamReader<'a> {
    index: &'a Index,
    pieces: &'a Pieces,
    /// The number of the block that is cached in `unpacked`. Small files share a block.
    block: Option<usize>,
    unpacked: Vec<u8>,
}

impl StreamReader<'_> {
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

    /// Reads a block's compressed bytes, which may span two parts of a split archive.
    fn packed(&self, wanted: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (wanted.end - wanted.start) as usize];
        for (range, path) in self.pieces {
            let start = range.start.max(wanted.start);
            let end = range.end.min(wanted.end);
            if start < end {
                let part =
                    &mut bytes[(start - wanted.start) as usize..(end - wanted.start) as usize];
                platform::read_exact_at(fs::File::open(path)?.file(), part, start - range.start)?;
            }
        }
        Ok(bytes)
    }
}

/// Reads one file from the stream, and hashes it.
struct FileReader<'a, 'b> {
    stream: &'a mut StreamReader<'b>,
    file: &'a IndexedFile,
    done: u64,
    digest: HashingWriter<io::Sink>,
}

impl Read for FileReader<'_, '_> {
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
