//! Reads Clang's offload bundles ("fat binaries"), both plain and compressed.

use std::io::{self, BufReader, Read};

use super::{Bytes, Malformed, TargetId};
use crate::formats::binary::bytes::Reader;
use crate::formats::binary::elf;

pub const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED: &[u8] = b"CCOB";
pub const ALIGNMENT: u64 = 4096;
const MAX_ENTRIES: u64 = 1024;
const LONGEST_LABEL: u64 = 256;
/// The limit on the total uncompressed size of the bundles in one file.
const MAX_UNPACKED: u64 = 32 << 30;
const CUT_OFF: &str = "a fat binary is cut off";
pub const OVERLAP: &str = "the entries of a fat binary overlap";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeObject {
    /// The target according to the bundle entry's label.
    pub target: TargetId,
    /// The target according to its ELF header: the low byte of `e_flags`.
    pub machine: Option<u8>,
}

/// Why a fat binary cannot be read.
#[derive(Debug)]
pub enum Unreadable {
    /// A later Clang may have written it.
    UnknownFormat(String),
    Damaged(Malformed),
}

impl<T: Into<Malformed>> From<T> for Unreadable {
    fn from(cause: T) -> Self {
        Self::Damaged(cause.into())
    }
}

/// How a compressed bundle is stored.
#[derive(Clone, Copy)]
pub struct Packing {
    pub version: u16,
    pub method: Method,
}

#[derive(Clone, Copy)]
pub enum Method {
    Zlib = 0,
    Zstd = 1,
}

/// A row of a bundle's table of contents.
#[derive(Clone)]
pub struct Entry {
    pub offset: u64,
    pub size: u64,
    pub label: Vec<u8>,
}

/// A bundle whose table has been read.
pub struct Bundle<'a> {
    /// Where it starts in the file.
    pub position: u64,
    pub packing: Option<Packing>,
    pub entries: Vec<Entry>,
    pub contents: Contents<'a>,
}

/// Called with each bundle.
type OnBundle<'a> = &'a mut dyn FnMut(&mut Bundle) -> Result<(), Malformed>;

/// Reads a section that must hold only bundles and zero padding.
pub fn in_section(section: Bytes, on_bundle: OnBundle) -> Result<(), Unreadable> {
    let mut offset = 0;
    let mut budget = MAX_UNPACKED;
    while offset < section.len() {
        let page = section.read(offset, ALIGNMENT.min(section.len() - offset), "fat binary")?;
        match page.iter().position(|byte| *byte != 0) {
            None => offset += page.len() as u64,
            Some(zeros) => {
                offset += zeros as u64;
                let Some(len) = bundle(section.from(offset), &mut budget, on_bundle)? else {
                    let cause = "its .hip_fatbin holds something that is not a fat binary";
                    return Err(Unreadable::UnknownFormat(cause.to_owned()));
                };
                offset += len;
            }
        }
    }
    Ok(())
}

/// Looks for a bundle at the start of every page, for a file without section headers.
pub fn in_file(bytes: Bytes, on_bundle: OnBundle) -> Result<(), Unreadable> {
    let mut offset = 0;
    let mut budget = MAX_UNPACKED;
    while offset < bytes.len() {
        offset += bundle(bytes.from(offset), &mut budget, on_bundle)?
            .unwrap_or(1)
            .next_multiple_of(ALIGNMENT);
    }
    Ok(())
}

/// Reads the bundle at the start of `bytes`, if there is one, and returns its length.
fn bundle(bytes: Bytes, budget: &mut u64, on_bundle: OnBundle) -> Result<Option<u64>, Unreadable> {
    let head = bytes.read(0, bytes.len().min(PLAIN.len() as u64), "fat binary")?;
    if head.starts_with(COMPRESSED) {
        return compressed(bytes, budget, on_bundle).map(Some);
    }
    if head != PLAIN {
        return Ok(None);
    }
    let mut bundle = Bundle::read(bytes.position(), None, Contents::plain(bytes))?;
    let filled = bundle.entries.iter().filter(|entry| entry.size > 0);
    let len =
        filled.map(|entry| entry.offset + entry.size).fold(bundle.contents.position, u64::max);
    on_bundle(&mut bundle)?;
    Ok(Some(len))
}

fn compressed(bytes: Bytes, budget: &mut u64, on_bundle: OnBundle) -> Result<u64, Unreadable> {
    let mut header = Contents::plain(bytes);
    let _magic = header.number(4)?;
    let version = header.number(2)? as u16;
    let method = header.number(2)?;
    let (total, raw_len) = match version {
        1 => (None, header.number(4)?),
        2 => (Some(header.number(4)?), header.number(4)?),
        3 => (Some(header.number(8)?), header.number(8)?),
        _ => {
            let cause = format!("a compressed fat binary has the unknown version {version}");
            return Err(Unreadable::UnknownFormat(cause));
        }
    };
    let method = match method {
        0 => Method::Zlib,
        1 => Method::Zstd,
        _ => {
            let cause = format!("a fat binary is compressed by the unknown method {method}");
            return Err(Unreadable::UnknownFormat(cause));
        }
    };
    let start = header.position + 8;
    *budget =
        budget.checked_sub(raw_len).ok_or("its fat binaries unpack to an implausible size")?;
    let len = total.unwrap_or(bytes.len()).saturating_sub(start);
    let binary = bytes.range(start, len, "compressed fat binary")?;

    let mut packed = BufReader::with_capacity(1 << 16, binary.reader());
    let decoder: Box<dyn Read> = match method {
        Method::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(&mut packed)),
        Method::Zstd => Box::new(zstd::Decoder::with_buffer(&mut packed)?.single_frame()),
    };
    let contents = Contents { source: Source::Unpacked(decoder), position: 0, len: raw_len };
    let mut bundle = Bundle::read(bytes.position(), Some(Packing { version, method }), contents)?;
    on_bundle(&mut bundle)?;
    // Read to the end, so that the decompressor verifies its checksum.
    let left = raw_len - bundle.contents.position;
    if bundle.contents.source.skip(left + 1).map_err(damaged)? != left {
        return Err("a compressed fat binary is not the size that it states".into());
    }
    drop(bundle);
    let unread = packed.buffer().len() as u64 + packed.get_ref().left();
    Ok(total.unwrap_or(start + binary.len() - unread))
}

fn damaged(error: io::Error) -> Malformed {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        CUT_OFF.into()
    } else {
        Malformed(format!("a fat binary is damaged: {error}"))
    }
}

/// The bytes of a plain bundle. They are read forwards only, so that a compressed bundle never has
/// to be in memory.
pub struct Contents<'a> {
    source: Source<'a>,
    position: u64,
    len: u64,
}

enum Source<'a> {
    File(Reader<'a>),
    Unpacked(Box<dyn Read + 'a>),
}

impl Source<'_> {
    /// Returns the number of bytes that there were to skip.
    fn skip(&mut self, count: u64) -> io::Result<u64> {
        match self {
            Self::File(reader) => {
                let count = count.min(reader.left());
                reader.skip(count);
                Ok(count)
            }
            Self::Unpacked(reader) => io::copy(&mut reader.take(count), &mut io::sink()),
        }
    }
}

impl<'a> Contents<'a> {
    fn plain(bytes: Bytes<'a>) -> Self {
        Self { source: Source::File(bytes.reader()), position: 0, len: bytes.len() }
    }

    pub fn bytes(&mut self, count: u64) -> Result<Vec<u8>, Malformed> {
        if self.position + count > self.len {
            return Err(CUT_OFF.into());
        }
        self.position += count;
        let mut bytes = vec![0; count as usize];
        match &mut self.source {
            Source::File(reader) => reader.read_exact(&mut bytes),
            Source::Unpacked(reader) => reader.read_exact(&mut bytes),
        }
        .map_err(damaged)?;
        Ok(bytes)
    }

    /// Reads a little-endian integer of `width` bytes.
    fn number(&mut self, width: u64) -> Result<u64, Malformed> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub fn skip_to(&mut self, offset: u64) -> Result<(), Malformed> {
        let gap = offset.checked_sub(self.position).ok_or(OVERLAP)?;
        self.source.skip(gap).map_err(damaged)?;
        self.position = offset;
        Ok(())
    }
}

impl<'a> Bundle<'a> {
    fn read(
        position: u64,
        packing: Option<Packing>,
        mut contents: Contents<'a>,
    ) -> Result<Self, Malformed> {
        if contents.bytes(PLAIN.len() as u64)? != PLAIN {
            return Err("a compressed fat binary holds no bundle".into());
        }
        let count = contents.number(8)?;
        if count > MAX_ENTRIES {
            return Err("a fat binary has implausibly many entries".into());
        }
        let mut entries = Vec::new();
        for _ in 0..count {
            let offset = contents.number(8)?;
            let size = contents.number(8)?;
            let label_len = contents.number(8)?;
            if label_len > LONGEST_LABEL {
                return Err("a fat binary has an implausible label".into());
            }
            let label = contents.bytes(label_len)?;
            if size > 0 && offset.checked_add(size).is_none_or(|end| end > contents.len) {
                return Err(CUT_OFF.into());
            }
            entries.push(Entry { offset, size, label });
        }
        Ok(Self { position, packing, entries, contents })
    }

    /// Reads the header of each code object.
    pub fn code_objects(&mut self) -> Result<Vec<CodeObject>, Malformed> {
        let entries = self.entries.iter();
        let mut entries: Vec<_> =
            entries.filter_map(|entry| Some((entry.offset, entry.size, entry.target()?))).collect();
        entries.sort();
        let mut objects: Vec<CodeObject> = Vec::new();
        let mut previous = None;
        for (offset, size, target) in entries {
            let machine = match previous {
                // Two labels may share one code object.
                Some((at, machine)) if at == offset => machine,
                _ => {
                    self.contents.skip_to(offset)?;
                    machine_of(&self.contents.bytes(size.min(64))?, &target)?
                }
            };
            previous = Some((offset, machine));
            objects.push(CodeObject { target, machine });
        }
        objects.sort();
        Ok(objects)
    }
}

impl Entry {
    /// Parses a label such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`. Older labels have one dash
    /// before the target. The host's entry and an empty one give `None`.
    pub fn target(&self) -> Option<TargetId> {
        let label = String::from_utf8_lossy(&self.label);
        let rest = label.split_once("-amd-amdhsa-").filter(|_| self.size > 0)?.1;
        Some(TargetId(rest.trim_start_matches("unknown").trim_start_matches('-').to_owned()))
    }
}

fn machine_of(head: &[u8], target: &TargetId) -> Result<Option<u8>, Malformed> {
    const FLAGS: usize = 48;
    let is_amdgpu = head.len() == 64
        && head.starts_with(elf::MAGIC)
        && head[18..20] == object::elf::EM_AMDGPU.0.to_le_bytes();
    if is_amdgpu {
        Ok(Some(head[FLAGS]))
    } else if target.processor().starts_with("gfx") {
        Err(Malformed(format!("its entry for {} is not AMD GPU code", target.0)))
    } else {
        Ok(None)
    }
}
