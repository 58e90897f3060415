//! Reads sections of ELF and PE files, for data that the loader's tables do not describe: GPU code
//! and constant strings.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use camino::Utf8Path;
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SectionHeader64};
use object::read::StringTable;
use object::read::elf::{SectionHeader, SectionTable};

use super::{Bytes, Malformed, pe};
use crate::sys::pattern;

/// Only the start of the constants is scanned. Strings come first, and tables and kernels follow.
const MAX_SCANNED: u64 = 32 << 20;
const MAX_PATHS: usize = 1024;

// A library's file name, or a folder of kernel data, as a whole C string.
pattern!(
    PATH = r"(?-u)^(lib[\w+.-]{1,80}\.so(\.[0-9]+)*|[\w+.-]{1,80}\.dll|/[a-z]+/[0-9.]+/library)$"
);

/// A section's name in ELF, and its name in PE, where names have at most eight characters.
pub struct Section(&'static str, &'static str);

impl Section {
    pub const FAT_BINARIES: Self = Self(".hip_fatbin", ".hip_fat");
    pub const KERNEL_PACKS: Self = Self(".rocm_kpack_ref", ".kpackrf");
    pub const LINE_TABLES: Self = Self(".debug_line", "");
    const BUILD_ID: Self = Self(".note.gnu.build-id", "");
    const CONSTANTS: Self = Self(".rodata", ".rdata");
}

pub struct Sections<'a> {
    bytes: Bytes<'a>,
    headers: Headers,
    constants: OnceCell<Vec<u8>>,
}

enum Headers {
    Elf { headers: Vec<SectionHeader64<LE>>, names: Vec<u8> },
    Pe(Vec<object::pe::ImageSectionHeader>),
}

impl<'a> Sections<'a> {
    /// `None` if the file has no usable section headers. An ELF file can run without them.
    pub fn read(bytes: Bytes<'a>) -> Option<Self> {
        if let Ok(image) = pe::Image::read(bytes) {
            return Some(Self {
                bytes,
                headers: Headers::Pe(image.sections),
                constants: OnceCell::new(),
            });
        }
        let what = "section table";
        let header: FileHeader64<LE> = bytes.value(0, what).ok()?;
        let headers: Vec<SectionHeader64<LE>> =
            bytes.array(header.e_shoff.get(LE), header.e_shnum.get(LE).into(), what).ok()?;
        let names = headers.get(usize::from(header.e_shstrndx.get(LE).0))?;
        let names =
            bytes.read(names.sh_offset.get(LE), names.sh_size.get(LE).min(1 << 20), what).ok()?;
        Some(Self { bytes, headers: Headers::Elf { headers, names }, constants: OnceCell::new() })
    }

    /// The section's bytes, if it has any in the file.
    pub fn get(&self, Section(in_elf, in_pe): Section) -> Result<Option<Bytes<'a>>, Malformed> {
        let (name, found) = match &self.headers {
            Headers::Elf { headers, names } => {
                let table = SectionTable::<FileHeader64<LE>>::new(headers, StringTable::new(names));
                let found = table.section_by_name(LE, in_elf.as_bytes());
                (in_elf, found.and_then(|(_, header)| header.file_range(LE)))
            }
            Headers::Pe(headers) => {
                let found = headers.iter().find(|header| header.raw_name() == in_pe.as_bytes());
                let range = found.map(|header| header.pe_file_range());
                (in_pe, range.map(|(offset, size)| (offset.into(), size.into())))
            }
        };
        found.map(|(offset, size)| self.bytes.range(offset, size, name)).transpose()
    }

    /// The addresses of an ELF file's executable sections.
    pub fn code(&self) -> Vec<Range<u64>> {
        let Headers::Elf { headers, .. } = &self.headers else { return Vec::new() };
        let range = |header: &SectionHeader64<LE>| {
            let start = header.sh_addr.get(LE);
            start..start.saturating_add(header.sh_size.get(LE))
        };
        let is_code = |header: &&SectionHeader64<LE>| {
            header.sh_flags.get(LE).0 & object::elf::SHF_EXECINSTR.0 != 0
        };
        headers.iter().filter(is_code).map(range).collect()
    }

    /// The GNU build ID in hex, by which debuggers find the file's symbols.
    pub fn build_id(&self) -> Option<String> {
        // The note starts with three words and the name `GNU`.
        let id = self.get(Section::BUILD_ID).ok()??.from(16);
        id.read(0, id.len(), "build ID").ok().filter(|id| id.len() > 1).map(hex::encode)
    }

    fn constants(&self) -> &[u8] {
        let read =
            |section: Bytes| section.read(0, section.len().min(MAX_SCANNED), "constants").ok();
        self.constants.get_or_init(|| {
            self.get(Section::CONSTANTS).ok().flatten().and_then(read).unwrap_or_default()
        })
    }

    /// Whether the code may read the CPU's features from /proc. /proc/cpuinfo alone is not enough,
    /// because much code reads only the CPU's name from it.
    pub fn reads_cpu_flags(&self) -> bool {
        let data = self.constants();
        let has = |text: &str| memchr::memmem::find(data, text.as_bytes()).is_some();
        has("/proc/self/auxv")
            || (has("/proc/cpuinfo")
                && ["\0flags", "\0Features", "\0avx", "\0 avx", "asimd"].into_iter().any(has))
    }

    /// The constant strings that are absolute paths, such as a folder of plug-ins.
    pub fn absolute_paths(&self) -> BTreeSet<String> {
        let data = self.constants();
        let strings =
            data.split(|byte| *byte == 0).filter(|text| text.len() > 4 && text[0] == b'/');
        let paths = strings.filter_map(|text| {
            str::from_utf8(text).ok().filter(|text| !text.contains([' ', '\n']))
        });
        paths.take(MAX_PATHS).map(str::to_owned).collect()
    }

    /// The libraries and data folders that the code may open at run time.
    pub fn paths(&self) -> BTreeSet<String> {
        let data = self.constants();
        let around = |hit: usize| {
            let window = hit.saturating_sub(100);
            let start =
                memchr::memrchr(0, &data[window..hit]).map_or(window, |zero| window + zero + 1);
            let end = hit + memchr::memchr(0, &data[hit..data.len().min(hit + 100)])?;
            str::from_utf8(&data[start..end])
                .ok()
                .filter(|text| PATH.is_match(text))
                .map(str::to_owned)
        };
        let library = if matches!(self.headers, Headers::Pe(_)) { ".dll" } else { ".so" };
        let hits = [library, "/library"]
            .into_iter()
            .flat_map(|mark| memchr::memmem::find_iter(data, mark));
        hits.filter_map(around).take(MAX_PATHS).collect()
    }
}

pub fn paths_in(file: &Utf8Path) -> std::io::Result<BTreeSet<String>> {
    let file = fs_err::File::open(file)?;
    Ok(Sections::read(Bytes::of(file.file())?).map(|sections| sections.paths()).unwrap_or_default())
}
