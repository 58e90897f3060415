//! What the linker recorded in an ELF file's sections: the addresses of its symbols, and its
//! relocations one by one. `elf` keeps only the summary of these that the audit needs.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Rela64, SectionHeader64, Sym64};

use super::{Bytes, Malformed};

pub struct Linked<'a> {
    bytes: Bytes<'a>,
    pub header: FileHeader64<LE>,
    pub sections: Vec<SectionHeader64<LE>>,
    names: Vec<u8>,
}

/// A dynamic symbol.
pub struct Symbol {
    pub name: Vec<u8>,
    /// `None` for an import.
    pub address: Option<u64>,
}

impl<'a> Linked<'a> {
    pub fn read(bytes: Bytes<'a>) -> Result<Self, Malformed> {
        let what = "section table";
        let header: FileHeader64<LE> = bytes.value(0, "header")?;
        let sections = bytes.array(header.e_shoff.get(LE), header.e_shnum.get(LE).into(), what)?;
        let mut linked = Self { bytes, header, sections, names: Vec::new() };
        linked.names = linked.strings(header.e_shstrndx.get(LE).0.into())?;
        Ok(linked)
    }

    pub fn name(&self, section: &SectionHeader64<LE>) -> &[u8] {
        string_at(&self.names, section.sh_name.get(LE))
    }

    pub fn addresses(section: &SectionHeader64<LE>) -> Range<u64> {
        let start = section.sh_addr.get(LE);
        start..start.saturating_add(section.sh_size.get(LE))
    }

    /// The sections that are loaded from the file and have all of `flags`.
    pub fn loaded(&self, flags: elf::SectionFlags) -> impl Iterator<Item = &SectionHeader64<LE>> {
        let flags = flags.0 | elf::SHF_ALLOC.0;
        self.sections.iter().filter(move |section| {
            section.sh_flags.get(LE).0 & flags == flags
                && section.sh_type.get(LE) != elf::SHT_NOBITS
        })
    }

    pub fn contents(&self, section: &SectionHeader64<LE>) -> Result<Bytes<'a>, Malformed> {
        self.bytes.range(section.sh_offset.get(LE), section.sh_size.get(LE), "section")
    }

    /// The dynamic symbols, in the order by which relocations name them.
    pub fn symbols(&self) -> Result<Vec<Symbol>, Malformed> {
        let mut tables = self.sections.iter();
        let table = tables.find(|section| section.sh_type.get(LE) == elf::SHT_DYNSYM);
        let table = table.ok_or("it has no section of dynamic symbols")?;
        let names = self.strings(table.sh_link.get(LE) as usize)?;
        let symbol = |raw: &Sym64<LE>| Symbol {
            name: string_at(&names, raw.st_name.get(LE)).to_vec(),
            address: (raw.st_shndx.get(LE) != elf::SHN_UNDEF).then(|| raw.st_value.get(LE)),
        };
        Ok(self.rows(table)?.iter().map(symbol).collect())
    }

    /// The loader's relocations, each with its position in the file.
    pub fn relocations(&self) -> Result<Vec<(u64, Rela64<LE>)>, Malformed> {
        let mut all = Vec::new();
        for table in self.loaded(elf::SHF_ALLOC) {
            if table.sh_type.get(LE) == elf::SHT_RELA {
                let rows = self.rows::<Rela64<LE>>(table)?;
                let positions = (table.sh_offset.get(LE)..).step_by(size_of::<Rela64<LE>>());
                all.extend(positions.zip(rows));
            }
        }
        Ok(all)
    }

    pub fn rows<T: object::Pod>(&self, table: &SectionHeader64<LE>) -> Result<Vec<T>, Malformed> {
        let contents = self.contents(table)?;
        contents.array(0, contents.len() / size_of::<T>() as u64, "table")
    }

    fn strings(&self, index: usize) -> Result<Vec<u8>, Malformed> {
        self.rows(self.sections.get(index).ok_or("it has no section headers")?)
    }
}

fn string_at(strings: &[u8], offset: u32) -> &[u8] {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}
