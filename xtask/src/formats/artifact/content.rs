//! Identifies a file's type, and keeps only the facts that the audit's checks need.

use std::collections::BTreeSet;
use std::io::{self, Read};

use memchr::memmem;

use super::file_name;
use crate::formats::binary::code::Code;
use crate::formats::binary::elf::{self, Elf, Identity};
use crate::formats::binary::gpu::GpuCode;
use crate::formats::binary::pe::{self, Pe};
use crate::formats::binary::{Bytes, Malformed, Sections, tensile};
use crate::formats::types::Os;

/// The number of leading bytes that identify a file. They cover a shebang and the line after it.
pub const HEAD: u64 = 1024;
const LARGEST_TEXT: u64 = 16 << 20;
const LARGEST_LAUNCHER: u64 = 16 << 10;
/// Larger files are not searched for the folder from which they load plug-ins.
const LARGEST_PLUG_IN_LOADER: u64 = 32 << 20;
/// The metadata files of wheels, npm packages and conda packages.
const METADATA: [&str; 3] = [".dist-info/WHEEL", "package/package.json", "info/index.json"];

/// What a file turned out to be.
pub enum FileType {
    /// Data that no check reads.
    Opaque,
    /// A program or library for amd64 or arm64.
    Elf(Box<ElfBinary>),
    /// An ELF file for another processor, with the low byte of its `e_flags`.
    Foreign(Identity, u8),
    /// A program or library for the named operating system, which the audit cannot parse.
    OtherSystem(&'static str),
    Malformed(Malformed),
    /// A Windows program or DLL.
    Pe(Result<Box<PeBinary>, Malformed>),
    /// The first lines of a script, and more if it is a shell script or loads libraries.
    Script(String),
    /// A package's metadata, a .pth file, a batch file, or Python that loads libraries.
    Text(String),
    /// A rocBLAS or hipBLASLt kernel index, with the tables that it names.
    KernelIndex(Result<BTreeSet<String>, Malformed>),
}

pub struct ElfBinary {
    pub elf: Elf,
    pub code: Code,
    /// What the loader would use or call at an address that does not hold it.
    pub strays: BTreeSet<&'static str>,
    /// The absolute paths among its strings, if it may open plug-ins.
    pub absolute_paths: BTreeSet<String>,
    pub gpu: Result<GpuCode, Malformed>,
    /// The libraries and data folders that its strings name.
    pub strings: BTreeSet<String>,
}

pub struct PeBinary {
    pub pe: Pe,
    pub code: Code,
    pub gpu: Result<GpuCode, Malformed>,
    /// The DLLs and data folders that its strings name.
    pub strings: BTreeSet<String>,
}

impl ElfBinary {
    fn read(bytes: Bytes) -> Result<Self, Malformed> {
        let elf = Elf::read(bytes)?;
        let sections = Sections::read(bytes);
        let registers_gpu_code = elf.dynamic.imports_any(&["__hipRegisterFatBinary"]);
        let gpu = GpuCode::read(bytes, sections.as_ref(), registers_gpu_code);
        let mut code = Code::read(bytes, &elf);
        let mut absolute_paths = BTreeSet::new();
        let mut strings = BTreeSet::new();
        if let Some(sections) = &sections {
            if !code.tests_cpu && !code.uses.is_empty() {
                code.tests_cpu = sections.reads_cpu_flags();
            }
            if elf.dynamic.imports_any(&["dlopen", "dlmopen", "dl_iterate_phdr", "dladdr"]) {
                strings = sections.paths();
                if bytes.len() < LARGEST_PLUG_IN_LOADER {
                    absolute_paths = sections.absolute_paths();
                }
            }
        }
        let strays = elf.strays(bytes, sections.as_ref().map(Sections::code).unwrap_or_default());
        Ok(Self { elf, code, strays, absolute_paths, gpu, strings })
    }
}

impl PeBinary {
    fn read(file: &std::fs::File) -> Result<Box<Self>, Malformed> {
        let bytes = Bytes::of(file)?;
        let pe = Pe::read(bytes)?;
        let sections = Sections::read(bytes);
        let gpu = GpuCode::read(bytes, sections.as_ref(), false);
        Ok(Box::new(Self {
            code: Code::read_pe(bytes, &pe),
            pe,
            gpu,
            strings: sections.map(|sections| sections.paths()).unwrap_or_default(),
        }))
    }
}

impl FileType {
    /// Whether the file must be read with `of_binary`, which needs random access, and not with
    /// `of_stream`.
    pub fn is_binary(path: &str, head: &[u8]) -> bool {
        // Detached debug information has the headers of a program, and none of its contents.
        let is_elf = head.starts_with(elf::MAGIC)
            && !path.ends_with(".debug")
            && !path.contains("/lib/debug/");
        is_elf || (head.starts_with(pe::MAGIC) && (Os::is_pe_name(path) || path.ends_with(".node")))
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
            if let Some(system) = identity.other_system()
                && !identity.is_device_code()
            {
                return Ok(Self::OtherSystem(system));
            }
            if identity.arch().is_none() {
                if identity.machine == object::elf::EM_AMDGPU {
                    elf::segments(bytes)?;
                }
                return Ok(Self::Foreign(identity, bytes.read(48, 1, "header")?[0]));
            }
            Ok(Self::Elf(Box::new(ElfBinary::read(bytes)?)))
        };
        read().unwrap_or_else(Self::Malformed)
    }

    /// Identifies a file that is not a binary. `bytes` is its head, and `rest` reads the remainder.
    pub fn of_stream(path: &str, mut bytes: Vec<u8>, rest: &mut dyn Read) -> io::Result<Self> {
        let name = file_name(path);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if is_mach_o(&bytes) {
            return Ok(Self::OtherSystem("macOS"));
        }
        if tensile::is_lazy_index(name) {
            rest.take(tensile::LARGEST_INDEX).read_to_end(&mut bytes)?;
            return Ok(Self::KernelIndex(tensile::tables(name, &bytes)));
        }
        if name == "METADATA" {
            rest.take(64 << 10).read_to_end(&mut bytes)?;
            let header = memmem::find(&bytes, b"\n\n").unwrap_or(bytes.len());
            return Ok(Self::Text(text(&bytes[..header])));
        }
        let is_metadata = name == "RECORD" || METADATA.iter().any(|end| path.ends_with(end));
        if is_metadata || (name.ends_with(".pth") && !bytes.contains(&0)) {
            rest.take(LARGEST_TEXT).read_to_end(&mut bytes)?;
            return Ok(Self::Text(text(&bytes)));
        }
        if is_batch_file(name) {
            rest.take(LARGEST_LAUNCHER).read_to_end(&mut bytes)?;
            return Ok(Self::Text(text(&bytes)));
        }
        if name.ends_with(".py") {
            rest.take(LARGEST_TEXT).read_to_end(&mut bytes)?;
            let loads = [
                "DLL(",
                "dlopen(",
                "LoadLibrary(",
                "load_library(",
                "RTLD_GLOBAL",
                "add_dll_directory",
                "cpuinfo",
            ];
            if loads.iter().any(|call| memmem::find(&bytes, call.as_bytes()).is_some()) {
                let kind = if bytes.starts_with(b"#!") { Self::Script } else { Self::Text };
                return Ok(kind(text(&bytes)));
            }
        }
        if !bytes.starts_with(b"#!") {
            return Ok(Self::Opaque);
        }
        bytes.truncate(HEAD as usize);
        if text(&bytes).lines().next().is_some_and(|line| line.contains("sh"))
            && !name.ends_with(".py")
        {
            rest.take(LARGEST_LAUNCHER).read_to_end(&mut bytes)?;
        }
        Ok(Self::Script(text(&bytes)))
    }

    /// The size of the text that it keeps in memory.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Script(text) | Self::Text(text) => text.len(),
            _ => 0,
        }
    }
}

pub fn is_batch_file(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    extension.eq_ignore_ascii_case("bat") || extension.eq_ignore_ascii_case("cmd")
}

/// A Java class has the same magic number as a universal binary. It is followed by a version of 45
/// or more, where the binary has a small count of architectures.
fn is_mach_o(head: &[u8]) -> bool {
    matches!(
        head,
        [0xcf | 0xce, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, 1..20, ..]
    )
}
