//! Reads ELF files as the loader does: through program headers, because section headers may be
//! missing or wrong.

mod dynamic;
mod strays;
mod symbols;
mod table;

use camino::Utf8Path;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};

pub use self::dynamic::{Dynamic, Import};
pub use self::table::VersionNeed;
use super::{Bytes, Malformed};
use crate::formats::types::Arch;
use crate::sys::{Result, fault};

pub const MAGIC: &[u8] = &elf::ELFMAG;

/// The first fields of the ELF header, which have the same offsets for every class and byte order.
#[derive(Debug, Clone, Copy)]
pub struct Identity {
    pub machine: elf::Machine,
    kind: elf::FileType,
    is_64_bit_little_endian: bool,
    os_abi: u8,
}

#[derive(Debug)]
pub struct Elf {
    pub identity: Identity,
    pub segments: Vec<Segment>,
    /// Where the program headers are in the file.
    headers_offset: u64,
    pub interpreter: Option<String>,
    /// The address at which a program starts.
    pub entry: u64,
    /// Empty for a static program.
    pub dynamic: Dynamic,
}

#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub executable: bool,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub align: u64,
}

impl Identity {
    /// Whether it is code that a driver loads: for Xtensa, Hexagon, CUDA, Intel graphics, an AMD
    /// GPU, BPF or an AI Engine.
    pub fn is_device_code(&self) -> bool {
        [94, 164, 190, 205, 224, 247, 264].contains(&self.machine.0)
    }

    pub fn read(bytes: Bytes) -> Result<Self, Malformed> {
        let head = bytes.read(0, 20, "header")?;
        if !head.starts_with(MAGIC) || !matches!((head[4], head[5]), (1 | 2, 1 | 2)) {
            return Err("its header has an invalid class or byte order".into());
        }
        let is_64_bit = head[4] == 2;
        let is_little = head[5] == 1;
        let half = |at: usize| {
            let field = [head[at], head[at + 1]];
            if is_little { u16::from_le_bytes(field) } else { u16::from_be_bytes(field) }
        };
        Ok(Self {
            machine: elf::Machine(half(18)),
            kind: elf::FileType(half(16)),
            is_64_bit_little_endian: is_64_bit && is_little,
            os_abi: head[7],
        })
    }

    pub fn arch(&self) -> Option<Arch> {
        match self.machine {
            elf::EM_X86_64 if self.is_64_bit_little_endian => Some(Arch::Amd64),
            elf::EM_AARCH64 if self.is_64_bit_little_endian => Some(Arch::Arm64),
            _ => None,
        }
    }

    /// The system that it is marked for, if that is not Linux.
    pub fn other_system(&self) -> Option<&'static str> {
        let known = [(2, "NetBSD"), (6, "Solaris"), (9, "FreeBSD"), (12, "OpenBSD")];
        known.iter().find(|(number, _)| *number == self.os_abi).map(|(_, name)| *name)
    }

    /// Whether it is an object file or a core dump, which is never loaded.
    pub fn is_data(&self) -> bool {
        matches!(self.kind, elf::ET_REL | elf::ET_CORE)
    }
}

impl Elf {
    pub fn open(path: &Utf8Path) -> Result<Self> {
        let file = fs_err::File::open(path)?;
        Self::read(Bytes::of(file.file())?)
            .map_err(|cause| fault!("{path} is not a valid ELF file: {cause}"))
    }

    /// Reads a 64-bit, little-endian program or library. It rejects the same headers as glibc.
    pub fn read(bytes: Bytes) -> Result<Self, Malformed> {
        let identity = Identity::read(bytes)?;
        let header: FileHeader64<LE> = bytes.value(0, "header")?;
        let for_linux = matches!(header.e_ident.os_abi, elf::ELFOSABI_NONE | elf::ELFOSABI_GNU);
        let is_loadable = matches!(identity.kind, elf::ET_EXEC | elf::ET_DYN);
        let is_current = header.e_ident.version == elf::EV_CURRENT && header.e_version.get(LE) == 1;
        let entry_size = usize::from(header.e_phentsize.get(LE));
        for (is_valid, problem) in [
            (identity.is_64_bit_little_endian, "it is not 64-bit and little-endian"),
            (is_loadable, "it is neither a program nor a library"),
            (is_current, "its ELF version is unknown"),
            (for_linux, "it is for another operating system"),
            (
                entry_size == size_of::<ProgramHeader64<LE>>(),
                "its program headers have the wrong size",
            ),
        ] {
            if !is_valid {
                return Err(problem.into());
            }
        }
        let segments = segments(bytes)?;
        let has =
            |kind| segments.iter().any(|segment| segment.kind == kind && segment.file_size > 0);
        if !has(elf::PT_LOAD) || (identity.kind == elf::ET_DYN && !has(elf::PT_DYNAMIC)) {
            return Err("it lacks a loadable or a dynamic segment".into());
        }
        let mut interpreter = None;
        if let Some(segment) = segments.iter().find(|segment| segment.kind == elf::PT_INTERP) {
            let text = bytes.read(segment.offset, segment.file_size.min(4096), "interpreter")?;
            let end = memchr::memchr(0, &text).unwrap_or(text.len());
            interpreter = Some(String::from_utf8_lossy(&text[..end]).into_owned());
        }
        let dynamic = Dynamic::read(Mapping { bytes, segments: &segments })?;
        let headers_offset = header.e_phoff.get(LE);
        Ok(Self {
            identity,
            segments,
            headers_offset,
            interpreter,
            entry: header.e_entry.get(LE),
            dynamic,
        })
    }

    /// A few libraries, such as libc.so.6, can also be run. Their soname distinguishes them from
    /// programs.
    pub fn is_program(&self) -> bool {
        self.identity.kind == elf::ET_EXEC
            || self.dynamic.is_pie
            || (self.interpreter.is_some() && self.dynamic.soname.is_none())
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }
}

/// Reads the program headers of any 64-bit, little-endian file, and checks that each loadable
/// segment lies inside the file.
pub fn segments(bytes: Bytes) -> Result<Vec<Segment>, Malformed> {
    let header: FileHeader64<LE> = bytes.value(0, "header")?;
    let offset = header.e_phoff.get(LE);
    let count = header.e_phnum.get(LE).into();
    let headers: Vec<ProgramHeader64<LE>> = bytes.array(offset, count, "program header table")?;
    let segments: Vec<Segment> = headers.iter().map(Segment::from).collect();
    for segment in
        segments.iter().filter(|segment| segment.kind == elf::PT_LOAD && segment.file_size > 0)
    {
        bytes.range(segment.offset, segment.file_size, "loadable segment")?;
    }
    Ok(segments)
}

impl From<&ProgramHeader64<LE>> for Segment {
    fn from(header: &ProgramHeader64<LE>) -> Self {
        Self {
            kind: header.p_type.get(LE),
            executable: header.p_flags.get(LE).0 & elf::PF_X.0 != 0,
            offset: header.p_offset.get(LE),
            address: header.p_vaddr.get(LE),
            file_size: header.p_filesz.get(LE),
            memory_size: header.p_memsz.get(LE),
            align: header.p_align.get(LE),
        }
    }
}

/// Reads the file by virtual address.
#[derive(Clone, Copy)]
pub(super) struct Mapping<'a> {
    pub bytes: Bytes<'a>,
    pub segments: &'a [Segment],
}

impl<'a> Mapping<'a> {
    /// The bytes from `address` to the end of the segment that holds it.
    pub fn at(&self, address: u64, what: &str) -> Result<Bytes<'a>, Malformed> {
        let mut loaded = self.segments.iter().rev().filter(|segment| segment.kind == elf::PT_LOAD);
        let found = loaded.find_map(|segment| {
            let skipped =
                address.checked_sub(segment.address).filter(|n| *n < segment.file_size)?;
            Some((segment.offset + skipped, segment.file_size - skipped))
        });
        let (offset, len) =
            found.ok_or_else(|| Malformed(format!("its {what} is not in any loadable segment")))?;
        self.bytes.range(offset, len, what)
    }
}
