//! Sections of ELF and PE files, for what no loader describes: GPU code and constant strings.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use camino::Utf8Path;
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_NOBITS, SectionHeader64};
use regex::bytes::Regex;

use super::{Bytes, Malformed, elf, pe};

/// Strings come early; what follows them in a larger section is tables and kernels.
const MAX_SCANNED: u64 = 32 << 20;
const MAX_PATHS: usize = 1024;

/// A library's file name, or a folder of kernel data, as a whole C string.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?-u)^(lib[\w+.-]{1,80}\.so(\.[0-9]+)*|[\w+.-]{1,80}\.dll|/[a-z]+/[0-9.]+/library)$",
    )
    .expect("a valid pattern")
});

/// Its name in ELF, and in PE, which has room for eight characters.
pub struct Section(&'static str, &'static str);

impl Section {
    pub const FAT_BINARIES: Self = Self(".hip_fatbin", ".hip_fat");
    pub const KERNEL_PACKS: Self = Self(".rocm_kpack_ref", ".kpackrf");
    const CONSTANTS: Self = Self(".rodata", ".rdata");
}

pub struct Sections<'a> {
    bytes: Bytes<'a>,
    table: Table,
}

enum Table {
    Elf { headers: Vec<SectionHeader64<LE>>, names: Vec<u8> },
    Pe(Vec<object::pe::ImageSectionHeader>),
}

impl<'a> Sections<'a> {
    /// `None` if the file has no usable section headers. An ELF file runs all the same.
    pub fn read(bytes: Bytes<'a>) -> Option<Self> {
        if let Ok(image) = pe::Image::read(bytes) {
            return Some(Self { bytes, table: Table::Pe(image.sections) });
        }
        let what = "section table";
        let header: FileHeader64<LE> = bytes.value(0, what).ok()?;
        let headers: Vec<SectionHeader64<LE>> =
            bytes.array(header.e_shoff.get(LE), header.e_shnum.get(LE).into(), what).ok()?;
        let names = headers.get(usize::from(header.e_shstrndx.get(LE).0))?;
        let names =
            bytes.read(names.sh_offset.get(LE), names.sh_size.get(LE).min(1 << 20), what).ok()?;
        Some(Self { bytes, table: Table::Elf { headers, names } })
    }

    /// The section's bytes, if it has any in the file.
    pub fn get(&self, Section(in_elf, in_pe): Section) -> Result<Option<Bytes<'a>>, Malformed> {
        let (name, found) = match &self.table {
            Table::Elf { headers, names } => {
                let mut stored =
                    headers.iter().filter(|header| header.sh_type.get(LE) != SHT_NOBITS);
                let found = stored.find(|header| {
                    elf::string_at(names, header.sh_name.get(LE).into()) == Ok(in_elf.as_bytes())
                });
                (in_elf, found.map(|header| (header.sh_offset.get(LE), header.sh_size.get(LE))))
            }
            Table::Pe(headers) => {
                let found = headers.iter().find(|header| header.raw_name() == in_pe.as_bytes());
                (
                    in_pe,
                    found
                        .map(|header| header.pe_file_range())
                        .map(|(offset, size)| (offset.into(), size.into())),
                )
            }
        };
        found.map(|(offset, size)| self.bytes.range(offset, size, name)).transpose()
    }

    /// The libraries and data folders that the code may open at run time.
    pub fn paths(&self) -> BTreeSet<String> {
        let read =
            |section: Bytes| section.read(0, section.len().min(MAX_SCANNED), "constants").ok();
        let data = self.get(Section::CONSTANTS).ok().flatten().and_then(read).unwrap_or_default();
        let around = |hit: usize| {
            let window = hit.saturating_sub(100);
            let start =
                memchr::memrchr(0, &data[window..hit]).map_or(window, |zero| window + zero + 1);
            let end = hit + memchr::memchr(0, &data[hit..data.len().min(hit + 100)])?;
            PATH.is_match(&data[start..end])
                .then(|| String::from_utf8_lossy(&data[start..end]).into_owned())
        };
        let library = if matches!(self.table, Table::Pe(_)) { ".dll" } else { ".so" };
        let hits = [library, "/library"]
            .into_iter()
            .flat_map(|mark| memchr::memmem::find_iter(&data, mark));
        hits.filter_map(around).take(MAX_PATHS).collect()
    }
}

pub fn paths_in(file: &Utf8Path) -> std::io::Result<BTreeSet<String>> {
    let file = fs_err::File::open(file)?;
    Ok(Sections::read(Bytes::of(file.file())?).map(|sections| sections.paths()).unwrap_or_default())
}
