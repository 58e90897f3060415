//! ELF as the loader sees it: through program headers, since section headers may be gone or wrong.

mod dynamic;

use camino::Utf8Path;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};

pub use self::dynamic::{Dynamic, VersionNeed};
use super::{Bytes, Malformed};
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Elf {
    /// Empty for a static program.
    pub dynamic: Dynamic,
}

#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
}

impl Elf {
    pub fn open(path: &Utf8Path) -> Result<Self> {
        let file = fs_err::File::open(path)?;
        Self::read(Bytes::of(file.file())?)
            .map_err(|cause| Error::fault(format!("{path} is not a sound ELF file: {cause}")))
    }

    /// Reads a 64-bit, little-endian file.
    pub fn read(bytes: Bytes) -> Result<Self, Malformed> {
        let header: FileHeader64<LE> = bytes.value(0, "header")?;
        let ident = header.e_ident;
        if ident.magic != elf::ELFMAG
            || ident.class != elf::ELFCLASS64
            || ident.data != elf::ELFDATA2LSB
        {
            return Err("it is not 64-bit little-endian ELF".into());
        }
        let headers: Vec<ProgramHeader64<LE>> = bytes.array(
            header.e_phoff.get(LE),
            header.e_phnum.get(LE).into(),
            "program header table",
        )?;
        let segments: Vec<Segment> = headers.iter().map(Segment::from).collect();
        Ok(Self { dynamic: Dynamic::read(Image { bytes, segments: &segments })? })
    }
}

impl From<&ProgramHeader64<LE>> for Segment {
    fn from(header: &ProgramHeader64<LE>) -> Self {
        Self {
            kind: header.p_type.get(LE),
            offset: header.p_offset.get(LE),
            address: header.p_vaddr.get(LE),
            file_size: header.p_filesz.get(LE),
        }
    }
}

/// The file, addressed as it would be in memory.
#[derive(Clone, Copy)]
struct Image<'a> {
    bytes: Bytes<'a>,
    segments: &'a [Segment],
}

impl<'a> Image<'a> {
    /// From `address` to the end of the segment that holds it.
    fn at(&self, address: u64, what: &str) -> Result<Bytes<'a>, Malformed> {
        let mut loaded = self.segments.iter().rev().filter(|segment| segment.kind == elf::PT_LOAD);
        let found = loaded.find_map(|segment| {
            let skipped =
                address.checked_sub(segment.address).filter(|n| *n < segment.file_size)?;
            Some((segment.offset.saturating_add(skipped), segment.file_size - skipped))
        });
        let (offset, len) =
            found.ok_or_else(|| Malformed(format!("its {what} lies in no loaded segment")))?;
        self.bytes.range(offset, len, what)
    }
}
