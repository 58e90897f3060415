//! Reads Clang's offload bundles ("fat binaries"), both plain and compressed.

use std::io::{self, BufReader, Read};

use super::{Bytes, Malformed, TargetId};
use crate::formats::binary::elf;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const ALIGNMENT: u64 = 4096;
const MAX_ENTRIES: u64 = 1024;
const LONGEST_LABEL: u64 = 256;
/// The limit on the total uncompressed size of the bundles in one file.
const MAX_UNPACKED: u64 = 32 << 30;
const CUT_OFF: &str = "a fat binary is cut off";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeObject {
    /// The target according to the bundle entry's label.
    pub target: TargetId,
    /// The target according to its ELF header: the low byte of `e_flags`.
    pub machine: Option<u8>,
}

/// Called with the code objects of each bundle.
type OnBundle<'a> = &'a mut dyn FnMut(Vec<CodeObject>);

/// Reads a section that must hold only bundles and zero padding.
pub fn in_section(section: Bytes, on_bundle: OnBundle) -> Result<(), Malformed> {
    let mut offset = 0;
    let mut budget = MAX_UNPACKED;
    while offset < section.len() {
        let page = section.read(offset, ALIGNMENT.min(section.len() - offset), "fat binary")?;
        match page.iter().position(|byte| *byte != 0) {
            None => offset += page.len() as u64,
            Some(zeros) => {
                offset += zeros as u64;
                offset += bundle(section.from(offset), &mut budget, on_bundle)?
                    .ok_or("its .hip_fatbin holds something that is not a fat binary")?;
            }
        }
    }
    Ok(())
}

/// Looks for a bundle at the start of every page, for a file without section headers.
pub fn in_file(bytes: Bytes, on_bundle: OnBundle) -> Result<(), Malformed> {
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
fn bundle(bytes: Bytes, budget: &mut u64, on_bundle: OnBundle) -> Result<Option<u64>, Malformed> {
    let head = bytes.read(0, bytes.len().min(PLAIN.len() as u64), "fat binary")?;
    let (objects, len) = if head == PLAIN {
        let mut stream = BundleReader { inner: bytes.reader(), position: 0, len: bytes.len() };
        stream.entries(|reader, count| {
            reader.skip(count);
            Ok(())
        })?
    } else if head.starts_with(COMPRESSED) {
        compressed(bytes, budget)?
    } else {
        return Ok(None);
    };
    on_bundle(objects);
    Ok(Some(len))
}

fn compressed(bytes: Bytes, budget: &mut u64) -> Result<(Vec<CodeObject>, u64), Malformed> {
    let mut header = BundleReader { inner: bytes.reader(), position: 0, len: bytes.len() };
    let _magic = header.number(4)?;
    let version = header.number(2)?;
    let method = header.number(2)?;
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
    let mut stream = BundleReader { inner, position: 0, len: raw_len };
    let discard =
        |reader: &mut Box<dyn Read>, count| io::copy(&mut reader.take(count), &mut io::sink());
    let (objects, _) = stream.entries(|reader, count| discard(reader, count).map(drop))?;
    // Read to the end, so that the decompressor verifies its checksum.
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
struct BundleReader<R> {
    inner: R,
    position: u64,
    len: u64,
}

impl<R: Read> BundleReader<R> {
    fn bytes(&mut self, count: u64) -> Result<Vec<u8>, Malformed> {
        if self.position + count > self.len {
            return Err(CUT_OFF.into());
        }
        self.position += count;
        let mut bytes = vec![0; count as usize];
        self.inner.read_exact(&mut bytes).map_err(damaged)?;
        Ok(bytes)
    }

    /// Reads a little-endian integer of `width` bytes.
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
        let count = self.number(8)?;
        if count > MAX_ENTRIES {
            return Err("a fat binary has implausibly many entries".into());
        }
        let mut entries = Vec::new();
        let mut end = 0;
        for _ in 0..count {
            let offset = self.number(8)?;
            let size = self.number(8)?;
            let label_len = self.number(8)?;
            if label_len > LONGEST_LABEL {
                return Err("a fat binary has an implausible label".into());
            }
            let label = self.bytes(label_len)?;
            if size == 0 {
                continue;
            }
            let entry_end = offset.checked_add(size).filter(|end| *end <= self.len);
            end = end.max(entry_end.ok_or(CUT_OFF)?);
            if let Some(target) = target_of(&String::from_utf8_lossy(&label)) {
                entries.push((offset, size, target));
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

/// Parses a label such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`. Older labels have one dash
/// before the target. The host's entry gives `None`.
fn target_of(label: &str) -> Option<TargetId> {
    let rest = label.split_once("-amd-amdhsa-")?.1;
    Some(TargetId(rest.trim_start_matches("unknown").trim_start_matches('-').to_owned()))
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
