//! Reads a tar, including sparse files. An unknown member type is an error, because GNU tar may
//! unpack it as a file that the audit would then have missed.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufReader, Read};
use std::ops::Range;

use tar::EntryType;

use super::compression::decompressed;
use super::{BLOCK, BUFFER, Member, MemberKind, Visitor, is_plain_tar, name_as_text, unsupported};
use crate::formats::archive::read;
use crate::sys::files;

/// The tar crate keeps long names and attributes in memory, so they need a limit.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// The most padding that may follow the end of a tar.
const MAX_TRAILING_BYTES: u64 = 64 << 20;
const SPARSE: &str = "GNU.sparse.";

/// The attributes of a pax header.
type Attributes = BTreeMap<String, Vec<u8>>;

/// Reads a tar that is plain, or compressed with gzip, bzip2, xz or zstd.
pub fn tar_members(stream: impl Read, visit: Visitor) -> io::Result<()> {
    plain_members(BufReader::with_capacity(BUFFER, decompressed(stream)?), visit)
}

/// Like `tar_members`, but faster, because another thread decompresses.
pub fn tar_file_members(file: impl Read + Send, visit: Visitor) -> io::Result<()> {
    read::read_ahead(|| decompressed(file), |plain| plain_members(plain, visit))
}

fn plain_members(plain: impl Read, visit: Visitor) -> io::Result<()> {
    let bytes_left = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(LimitedReader { inner: plain, bytes_left: &bytes_left });
    for entry in archive.entries()? {
        let mut entry = entry?;
        // A global header's attributes are its content, so they too are read under the limit.
        let attributes = attributes(&mut entry)?;
        let is_global = entry.header().entry_type().is_pax_global_extensions();
        bytes_left.set(u64::MAX);
        let size = entry.size();
        if is_global {
            require_harmless(&attributes)?;
        } else {
            visit_entry(&mut entry, &attributes, visit)?;
        }
        io::copy(&mut entry, &mut io::sink())?;
        let is_sparse = entry.header().entry_type().is_gnu_sparse();
        if !is_sparse && !is_global && u64::MAX - bytes_left.get() < size {
            return Err(cut_off());
        }
        bytes_left.set(MAX_HEADER_BYTES);
    }
    // A tar ends with two empty blocks, and the crate has read one. Read on to the end, so that the
    // decompressor verifies its checksum.
    bytes_left.set(MAX_TRAILING_BYTES);
    let mut rest = archive.into_inner();
    let mut block = vec![0; BLOCK as usize];
    rest.read_exact(&mut block).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => cut_off(),
        _ => error,
    })?;
    while !block.is_empty() {
        if is_plain_tar(&block) {
            return Err(unsupported("more members follow the end of the tar"));
        }
        block = files::read_up_to(&mut rest, BLOCK)?;
    }
    Ok(())
}

fn cut_off() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the tar is cut off")
}

fn attributes(entry: &mut tar::Entry<impl Read>) -> io::Result<Attributes> {
    // The crate cannot read a value with a line break, such as an extended attribute may have.
    let readable = entry.pax_extensions()?.into_iter().flatten().flatten();
    Ok(readable.map(|each| (name_as_text(each.key_bytes()), each.value_bytes().into())).collect())
}

/// Accepts a global header such as the one in which git records the commit. Rejects one that would
/// change all later members.
fn require_harmless(global: &Attributes) -> io::Result<()> {
    let changes_members = |key: &&String| {
        ["path", "linkpath", "size", "uid", "gid"].contains(&key.as_str())
            || key.starts_with(SPARSE)
    };
    match global.keys().find(changes_members) {
        Some(key) => Err(unsupported(format!("a global header sets `{key}` for all members"))),
        None => Ok(()),
    }
}

fn visit_entry(
    entry: &mut tar::Entry<impl Read>,
    attributes: &Attributes,
    visit: Visitor,
) -> io::Result<()> {
    let member = describe(entry)?;
    if !attributes.keys().any(|key| key.starts_with(SPARSE)) {
        return visit(member, entry);
    }
    let sparse = |key: &str| attributes.get(&format!("{SPARSE}{key}")).map(|it| name_as_text(it));
    let size = sparse("realsize").and_then(|size| size.parse().ok());
    let (Some("1"), Some(name), Some(size)) = (sparse("major").as_deref(), sparse("name"), size)
    else {
        return Err(unsupported(format!("{:?} is in an old format for sparse files", member.name)));
    };
    visit(Member { name, size, ..member }, &mut Sparse::new(entry, size)?)
}

fn describe(entry: &tar::Entry<impl Read>) -> io::Result<Member> {
    let header = entry.header();
    let target = || name_as_text(&entry.link_name_bytes().unwrap_or_default());
    let name = name_as_text(&entry.path_bytes());
    let kind = match header.entry_type() {
        EntryType::Directory => MemberKind::Folder,
        EntryType::Symlink => MemberKind::Symlink(target()),
        EntryType::Link => MemberKind::HardLink(target()),
        EntryType::Char | EntryType::Block | EntryType::Fifo => MemberKind::Special,
        EntryType::Regular if name.ends_with('/') => MemberKind::Folder,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => MemberKind::File,
        other => {
            let letter = char::from(other.as_byte());
            return Err(unsupported(format!(
                "{name:?} has the unknown tar member type {letter:?}"
            )));
        }
    };
    // Some writers leave these fields blank, which tar reads as zero.
    Ok(Member {
        name,
        kind,
        size: entry.size(),
        mode: Some(header.mode().unwrap_or(0) & 0o7777),
        owner: Some((header.uid().unwrap_or(0), header.gid().unwrap_or(0))),
        time: header.mtime().unwrap_or(0),
    })
}

/// A reader that fails once it has read more than `bytes_left`.
struct LimitedReader<'a, R> {
    inner: R,
    bytes_left: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.bytes_left.get().checked_sub(count as u64);
        self.bytes_left.set(
            left.ok_or_else(|| io::Error::other("a header or the padding is implausibly long"))?,
        );
        Ok(count)
    }
}

const MAX_RUNS: u64 = 1 << 20;

/// Reads a sparse file with its holes filled with zeros.
///
/// This is version 1.0 of the format in GNU tar's manual, which bsdtar and
/// `tar --sparse --format=pax` write. The content starts with a map of the data runs, as decimal
/// numbers on separate lines.
struct Sparse<R> {
    stored: R,
    runs: VecDeque<Range<u64>>,
    position: u64,
    size: u64,
}

impl<R: Read> Sparse<R> {
    fn new(mut stored: R, size: u64) -> io::Result<Self> {
        let damaged = || io::Error::other("the map of a sparse file is damaged");
        let mut map_bytes = 0_u64;
        let mut number = || {
            let mut value = 0_u64;
            loop {
                let mut byte = [0];
                stored.read_exact(&mut byte)?;
                map_bytes += 1;
                value = match byte[0] {
                    b'\n' => return Ok(value),
                    digit @ b'0'..=b'9' => value
                        .checked_mul(10)
                        .and_then(|value| value.checked_add(u64::from(digit - b'0')))
                        .ok_or_else(damaged)?,
                    _ => return Err(damaged()),
                };
            }
        };
        let count = number()?;
        let mut runs = VecDeque::<Range<u64>>::new();
        if count > MAX_RUNS {
            return Err(super::unsupported(format!("a file has more than {MAX_RUNS} holes")));
        }
        for _ in 0..count {
            let start = number()?;
            let end = start.checked_add(number()?).ok_or_else(damaged)?;
            if end > size || runs.back().is_some_and(|last| last.end > start) {
                return Err(damaged());
            }
            runs.push_back(start..end);
        }
        let padding = map_bytes.next_multiple_of(BLOCK) - map_bytes;
        io::copy(&mut stored.by_ref().take(padding), &mut io::sink())?;
        Ok(Self { stored, runs, position: 0, size })
    }
}

impl<R: Read> Read for Sparse<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.runs.front().is_some_and(|run| run.end <= self.position) {
            self.runs.pop_front();
        }
        let run = self.runs.front().cloned().unwrap_or(self.size..self.size);
        let is_data = run.contains(&self.position);
        let left = if is_data { run.end } else { run.start } - self.position;
        let count = left.min(buffer.len() as u64) as usize;
        if is_data {
            self.stored.read_exact(&mut buffer[..count])?;
        } else {
            buffer[..count].fill(0);
        }
        self.position += count as u64;
        Ok(count)
    }
}
