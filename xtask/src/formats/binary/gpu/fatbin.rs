//! Clang's offload bundles, plain and compressed.

use std::io::{self, BufReader, Read};

use super::{Bytes, Malformed, TargetId};
use crate::formats::binary::elf;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const ALIGNMENT: u64 = 4096;
const MAX_ENTRIES: u64 = 1024;
const LONGEST_LABEL: u64 = 256;
/// What all the compressed bundles of one file may unpack to.
const MAX_UNPACKED: u64 = 32 << 30;
const CUT_OFF: &str = "a fat binary is cut off";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeObject {
    /// What its label says.
    pub target: TargetId,
    /// What its ELF header says: the low byte of `e_flags`.
    pub machine: Option<u8>,
}

type Found<'a> = &'a mut dyn FnMut(Vec<CodeObject>);

/// Reads a section that holds bundles and zeros, and nothing else.
pub fn in_section(section: Bytes, found: Found) -> Result<(), Malformed> {
    let (mut offset, mut budget) = (0, MAX_UNPACKED);
    while offset < section.len() {
        let page = section.read(offset, ALIGNMENT.min(section.len() - offset), "fat binary")?;
        match page.iter().position(|byte| *byte != 0) {
            None => offset += page.len() as u64,
            Some(zeros) => {
                offset += zeros as u64;
                offset += bundle(section.from(offset), &mut budget, found)?
                    .ok_or("its .hip_fatbin holds something that is no fat binary")?;
            }
        }
    }
    Ok(())
}

/// Looks at the start of every page, for a file whose section headers are gone.
pub fn in_file(bytes: Bytes, found: Found) -> Result<(), Malformed> {
    let (mut offset, mut budget) = (0, MAX_UNPACKED);
    while offset < bytes.len() {
        offset += bundle(bytes.from(offset), &mut budget, found)?
            .unwrap_or(1)
            .next_multiple_of(ALIGNMENT);
    }
    Ok(())
}

/// Reads the bundle at the start of `bytes`, if there is one, and returns its length.
fn bundle(bytes: Bytes, budget: &mut u64, found: Found) -> Result<Option<u64>, Malformed> {
    let head = bytes.read(0, bytes.len().min(PLAIN.len() as u64), "fat binary")?;
    let (objects, len) = if head == PLAIN {
        let mut stream = Stream { inner: bytes.reader(), position: 0, len: bytes.len() };
        stream.entries(|reader, count| {
            reader.skip(count);
            Ok(())
        })?
    } else if head.starts_with(COMPRESSED) {
        compressed(bytes, budget)?
    } else {
        return Ok(None);
    };
    found(objects);
    Ok(Some(len))
}

fn compressed(bytes: Bytes, budget: &mut u64) -> Result<(Vec<CodeObject>, u64), Malformed> {
    let mut header = Stream { inner: bytes.reader(), position: 0, len: bytes.len() };
    let (_magic, version, method) = (header.number(4)?, header.number(2)?, header.number(2)?);
    let (total, raw_len) = match version {
        1 => (None, header.number(4)?),
        2 => (Some(header.number(4)?), header.number(4)?),
        3 => (Some(header.number(8)?), header.number(8)?),
        _ => {
            return Err(Malformed(format!(
                "a compressed fat binary has the unknown version {version}"
            )));
        }
    };
    let start = header.position + 8;
    *budget =
        budget.checked_sub(raw_len).ok_or("its fat binaries unpack to an implausible size")?;
    let len = total.unwrap_or(bytes.len()).saturating_sub(start);
    let binary = bytes.range(start, len, "compressed fat binary")?;

    let mut packed = BufReader::with_capacity(1 << 16, binary.reader());
    let inner: Box<dyn Read> = match method {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(&mut packed)),
        1 => Box::new(zstd::Decoder::with_buffer(&mut packed)?.single_frame()),
        _ => {
            return Err(Malformed(format!(
                "a fat binary is compressed by the unknown method {method}"
            )));
        }
    };
    let mut stream = Stream { inner, position: 0, len: raw_len };
    let discard =
        |reader: &mut Box<dyn Read>, count| io::copy(&mut reader.take(count), &mut io::sink());
    let (objects, _) = stream.entries(|reader, count| discard(reader, count).map(drop))?;
    // To the end, where the compressor keeps its checksum.
    let left = raw_len - stream.position;
    if discard(&mut stream.inner, left + 1).map_err(damaged)? != left {
        return Err("a compressed fat binary is not the size that it states".into());
    }
    drop(stream);
    let unread = packed.buffer().len() as u64 + packed.get_ref().left();
    Ok((objects, total.unwrap_or(start + binary.len() - unread)))
}

fn damaged(error: io::Error) -> Malformed {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        CUT_OFF.into()
    } else {
        Malformed(format!("a fat binary is damaged: {error}"))
    }
}

/// Reads forwards only, so that a compressed bundle never has to be in memory.
struct Stream<R> {
    inner: R,
    position: u64,
    len: u64,
}

impl<R: Read> Stream<R> {
    fn bytes(&mut self, count: u64) -> Result<Vec<u8>, Malformed> {
        self.position =
            Some(self.position + count).filter(|end| *end <= self.len).ok_or(CUT_OFF)?;
        let mut bytes = vec![0; count as usize];
        self.inner.read_exact(&mut bytes).map_err(damaged)?;
        Ok(bytes)
    }

    fn number(&mut self, width: u64) -> Result<u64, Malformed> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// Reads a plain bundle. Returns the code objects, and where the last entry ends.
    fn entries(
        &mut self,
        skip: impl Fn(&mut R, u64) -> io::Result<()>,
    ) -> Result<(Vec<CodeObject>, u64), Malformed> {
        if self.bytes(PLAIN.len() as u64)? != PLAIN {
            return Err("a compressed fat binary holds no bundle".into());
        }
        let count = Some(self.number(8)?)
            .filter(|count| *count <= MAX_ENTRIES)
            .ok_or("a fat binary has implausibly many entries")?;
        let (mut entries, mut end) = (Vec::new(), 0);
        for _ in 0..count {
            let (offset, size, label) = (self.number(8)?, self.number(8)?, self.number(8)?);
            let label = Some(label).filter(|len| *len <= LONGEST_LABEL);
            let label = self.bytes(label.ok_or("a fat binary has an implausible label")?)?;
            if size > 0 {
                end = end
                    .max(offset.checked_add(size).filter(|end| *end <= self.len).ok_or(CUT_OFF)?);
                entries.extend(
                    target_of(&String::from_utf8_lossy(&label))
                        .map(|target| (offset, size, target)),
                );
            }
        }
        entries.sort();
        let mut objects: Vec<CodeObject> = Vec::new();
        let mut previous = None;
        for (offset, size, target) in entries {
            let machine = match previous {
                // Two labels may share one code object.
                Some((at, machine)) if at == offset => machine,
                _ => {
                    let gap = offset
                        .checked_sub(self.position)
                        .ok_or("the entries of a fat binary overlap")?;
                    skip(&mut self.inner, gap).map_err(damaged)?;
                    self.position = offset;
                    machine_of(&self.bytes(size.min(64))?, &target)?
                }
            };
            previous = Some((offset, machine));
            objects.push(CodeObject { target, machine });
        }
        objects.sort();
        Ok((objects, end.max(self.position)))
    }
}

/// From `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`. Older labels have one dash, and the host's none.
fn target_of(label: &str) -> Option<TargetId> {
    let rest = label.split_once("-amd-amdhsa-")?.1;
    Some(TargetId(rest.trim_start_matches("unknown").trim_start_matches('-').to_owned()))
}

fn machine_of(head: &[u8], target: &TargetId) -> Result<Option<u8>, Malformed> {
    const FLAGS: usize = 48;
    let is_amdgpu = head.len() == 64
        && head.starts_with(elf::MAGIC)
        && head[18..20] == object::elf::EM_AMDGPU.0.to_le_bytes();
    match (is_amdgpu, target.processor().starts_with("gfx")) {
        (true, _) => Ok(Some(head[FLAGS])),
        (false, true) => Err(Malformed(format!("its entry for {} is not AMD GPU code", target.0))),
        (false, false) => Ok(None),
    }
}
