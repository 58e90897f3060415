//! Tells what a file is, and keeps only what the checks will ask about.

use std::collections::BTreeSet;
use std::io::{self, Read};

use memchr::memmem;

use super::file_name;
use crate::formats::binary::elf::{self, Elf, Identity};
use crate::formats::binary::gpu::GpuCode;
use crate::formats::binary::pe::{self, Pe};
use crate::formats::binary::{Bytes, Malformed, Sections, tensile};
use crate::formats::types::Os;

/// How many bytes tell what a file is. They hold a shebang and the line after it.
pub const HEAD: u64 = 1024;
const LARGEST_TEXT: u64 = 16 << 20;

pub enum Content {
    Opaque,
    /// A program or library for amd64 or arm64.
    Elf(Box<ElfBinary>),
    /// ELF for some other processor, with the low byte of its flags.
    Foreign(Identity, u8),
    Malformed(Malformed),
    /// A Windows program or DLL.
    Pe(Result<Box<PeBinary>, Malformed>),
    /// The first lines of a script.
    Script(String),
    /// A wheel's RECORD or METADATA, a .pth file, or Python that loads libraries.
    Text(String),
    KernelIndex(Result<BTreeSet<String>, Malformed>),
}

pub struct ElfBinary {
    pub elf: Elf,
    pub gpu: Result<GpuCode, Malformed>,
    /// The libraries and data folders that its strings name.
    pub strings: BTreeSet<String>,
}

pub struct PeBinary {
    pub pe: Pe,
    pub gpu: Result<GpuCode, Malformed>,
    /// The DLLs and data folders that its strings name.
    pub strings: BTreeSet<String>,
}

impl PeBinary {
    fn read(file: &std::fs::File) -> Result<Box<Self>, Malformed> {
        let bytes = Bytes::of(file)?;
        let (pe, sections) = (Pe::read(bytes)?, Sections::read(bytes));
        let gpu = GpuCode::read(bytes, sections.as_ref(), false);
        Ok(Box::new(Self {
            pe,
            gpu,
            strings: sections.map(|sections| sections.paths()).unwrap_or_default(),
        }))
    }
}

impl Content {
    /// Whether `of_binary`, which needs a real file, is the one to ask.
    pub fn is_binary(path: &str, head: &[u8]) -> bool {
        // Detached debug information has the headers of a program, and none of its contents.
        let is_elf = head.starts_with(elf::MAGIC)
            && !path.ends_with(".debug")
            && !path.contains("/lib/debug/");
        is_elf || (head.starts_with(pe::MAGIC) && Os::is_pe_name(path))
    }

    pub fn of_binary(file: &std::fs::File) -> Self {
        let read = || -> Result<Self, Malformed> {
            let bytes = Bytes::of(file)?;
            if bytes.read(0, 2, "header")? == pe::MAGIC {
                return Ok(Self::Pe(PeBinary::read(file)));
            }
            let identity = Identity::read(bytes)?;
            if identity.is_data() {
                return Ok(Self::Opaque);
            }
            if identity.arch().is_none() {
                if identity.machine == object::elf::EM_AMDGPU {
                    elf::segments(bytes)?;
                }
                return Ok(Self::Foreign(identity, bytes.read(48, 1, "header")?[0]));
            }
            let (elf, sections) = (Elf::read(bytes)?, Sections::read(bytes));
            let gpu = GpuCode::read(
                bytes,
                sections.as_ref(),
                elf.dynamic.imports_any(&["__hipRegisterFatBinary"]),
            );
            let opens =
                elf.dynamic.imports_any(&["dlopen", "dlmopen", "dl_iterate_phdr", "dladdr"]);
            let strings = sections.filter(|_| opens).map(|sections| sections.paths());
            Ok(Self::Elf(Box::new(ElfBinary { elf, gpu, strings: strings.unwrap_or_default() })))
        };
        read().unwrap_or_else(Self::Malformed)
    }

    /// For any other file, from its first bytes and the rest of them.
    pub fn of_stream(path: &str, mut bytes: Vec<u8>, rest: &mut dyn Read) -> io::Result<Self> {
        let name = file_name(path);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if tensile::is_lazy_index(name) {
            rest.take(tensile::LARGEST_INDEX).read_to_end(&mut bytes)?;
            return Ok(Self::KernelIndex(tensile::tables(name, &bytes)));
        }
        if name == "METADATA" {
            rest.take(64 << 10).read_to_end(&mut bytes)?;
            let header = memmem::find(&bytes, b"\n\n").unwrap_or(bytes.len());
            return Ok(Self::Text(text(&bytes[..header])));
        }
        if name == "RECORD" || (name.ends_with(".pth") && !bytes.contains(&0)) {
            rest.take(LARGEST_TEXT).read_to_end(&mut bytes)?;
            return Ok(Self::Text(text(&bytes)));
        }
        if name.ends_with(".py") {
            rest.take(LARGEST_TEXT).read_to_end(&mut bytes)?;
            let loads = ["CDLL(", "LoadLibrary(", "load_library(", "RTLD_GLOBAL"];
            if !bytes.starts_with(b"#!")
                && loads.iter().any(|call| memmem::find(&bytes, call.as_bytes()).is_some())
            {
                return Ok(Self::Text(text(&bytes)));
            }
        }
        Ok(if bytes.starts_with(b"#!") {
            Self::Script(text(&bytes[..bytes.len().min(HEAD as usize)]))
        } else {
            Self::Opaque
        })
    }

    /// The memory that kept text takes.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Script(text) | Self::Text(text) => text.len(),
            _ => 0,
        }
    }
}
