//! The raw entries of the dynamic section, and the strings, versions and relocations that they point to.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use object::elf::{self, Dyn64, DynamicTag, Rela64, Verdaux, Verdef, Vernaux, Verneed};
use object::{LittleEndian as LE, U64};

use super::{Bytes, Malformed, Mapping};

/// A version index has 15 bits, so no valid list of versions is longer.
const MAX_VERSIONS: usize = 1 << 15;
/// The limit on the total length of library and version names. Real files have a few thousand
/// bytes.
const MAX_TEXT: usize = 1 << 20;

/// A symbol version, such as `GLIBC_2.34`, that `library` must define.
#[derive(Debug, Clone)]
pub struct VersionNeed {
    pub library: String,
    pub name: String,
    /// The loader only warns if it is absent.
    pub weak: bool,
}

/// The file offsets of a dynamic entry's tag and of its string.
#[derive(Debug, Clone, Copy)]
pub(super) struct EntryOffsets {
    pub tag: u64,
    pub text: u64,
}

/// The raw entries of the dynamic section, and its string table.
pub(super) struct DynamicTable<'a> {
    mapping: Mapping<'a>,
    /// Where the entries start in the file.
    start: u64,
    pub entries: Vec<(DynamicTag, u64)>,
    pub strings: Vec<u8>,
    text_left: Cell<usize>,
}

impl<'a> DynamicTable<'a> {
    pub fn read(mapping: Mapping<'a>) -> Result<Option<Self>, Malformed> {
        let what = "dynamic section";
        let mut segments = mapping.segments.iter();
        let Some(segment) =
            segments.rfind(|each| each.kind == elf::PT_DYNAMIC && each.file_size > 0)
        else {
            return Ok(None);
        };
        let raw: Vec<Dyn64<LE>> =
            mapping.at(segment.address, what)?.array(0, segment.file_size / 16, what)?;
        let entries = raw.iter().map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE)));
        let entries = entries.take_while(|entry| entry.0 != elf::DT_NULL).collect();
        let mut table = Self {
            mapping,
            start: mapping.at(segment.address, what)?.position(),
            entries,
            strings: Vec::new(),
            text_left: Cell::new(MAX_TEXT),
        };
        let what = "string table";
        let (Some(strings), Some(size)) =
            (table.at(elf::DT_STRTAB, what)?, table.get(elf::DT_STRSZ))
        else {
            return Err("its dynamic section has no string table".into());
        };
        table.strings = strings.read(0, size, what)?;
        Ok(Some(table))
    }

    /// The value of the last entry with this tag, which is the one that the loader uses.
    pub fn get(&self, tag: DynamicTag) -> Option<u64> {
        self.entries.iter().rfind(|entry| entry.0 == tag).map(|entry| entry.1)
    }

    pub fn offsets(&self, tag: DynamicTag) -> Option<EntryOffsets> {
        let index = self.entries.iter().rposition(|entry| entry.0 == tag)?;
        let text =
            self.at(elf::DT_STRTAB, "").ok()??.position().checked_add(self.entries[index].1)?;
        Some(EntryOffsets { tag: self.start + 16 * index as u64, text })
    }

    /// The bytes that an entry points to.
    pub fn at(&self, tag: DynamicTag, what: &str) -> Result<Option<Bytes<'a>>, Malformed> {
        self.get(tag).map(|address| self.mapping.at(address, what)).transpose()
    }

    pub fn text(&self, offset: impl Into<u64>) -> Result<String, Malformed> {
        let text = string_at(&self.strings, offset.into())?;
        let left = self.text_left.get().checked_sub(text.len() + 1);
        self.text_left.set(left.ok_or("it names implausibly many libraries and versions")?);
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    pub fn version_needs(&self) -> Result<BTreeMap<u16, VersionNeed>, Malformed> {
        let what = "list of needed versions";
        let mut needs = BTreeMap::new();
        let Some(bytes) = self.at(elf::DT_VERNEED, what)? else { return Ok(needs) };
        walk_list(0, |offset| {
            let file: Verneed<LE> = bytes.value(offset, what)?;
            walk_list(offset + u64::from(file.vn_aux.get(LE)), |offset| {
                let version: Vernaux<LE> = bytes.value(offset, what)?;
                let need = VersionNeed {
                    library: self.text(file.vn_file.get(LE))?,
                    name: self.text(version.vna_name.get(LE))?,
                    weak: version.vna_flags.get(LE).0 & elf::VER_FLG_WEAK.0 != 0,
                };
                needs.insert(version.vna_other.get(LE).0 & 0x7fff, need);
                Ok(version.vna_next.get(LE))
            })?;
            Ok(file.vn_next.get(LE))
        })?;
        Ok(needs)
    }

    pub fn version_definitions(&self) -> Result<BTreeMap<u16, String>, Malformed> {
        let what = "list of defined versions";
        let mut definitions = BTreeMap::new();
        let Some(bytes) = self.at(elf::DT_VERDEF, what)? else { return Ok(definitions) };
        walk_list(0, |offset| {
            let version: Verdef<LE> = bytes.value(offset, what)?;
            let name: Verdaux<LE> =
                bytes.value(offset + u64::from(version.vd_aux.get(LE)), what)?;
            definitions.insert(version.vd_ndx.get(LE).0, self.text(name.vda_name.get(LE))?);
            Ok(version.vd_next.get(LE))
        })?;
        Ok(definitions)
    }
}

pub(super) fn string_at(strings: &[u8], offset: u64) -> Result<&[u8], Malformed> {
    let rest = usize::try_from(offset).ok().and_then(|start| strings.get(start..));
    let text = rest.and_then(|rest| Some(&rest[..memchr::memchr(0, rest)?]));
    text.ok_or_else(|| "a name lies outside its string table".into())
}

/// Walks a linked list. `visit` returns the distance to the next record, or zero at the end.
fn walk_list(
    mut offset: u64,
    mut visit: impl FnMut(u64) -> Result<u32, Malformed>,
) -> Result<(), Malformed> {
    for _ in 0..MAX_VERSIONS {
        match visit(offset)? {
            0 => return Ok(()),
            next => offset += u64::from(next),
        }
    }
    Err("a list of versions is not terminated".into())
}

// Each relocation type's number on amd64 and on arm64.
const COPY: [u32; 2] = [5, 1024];
const RELATIVE: [u32; 2] = [8, 1027];
const TLS_OFFSET: [u32; 2] = [18, 1030];
const IFUNC: [u32; 2] = [37, 1032];
const RELOCATIONS_PER_READ: u64 = 1 << 16;
const MAX_CONSTRUCTORS: u64 = 4096;
/// Stands for the address of a function that the loader looks up by name.
pub const UNKNOWN_ADDRESS: u64 = u64::MAX;
/// The tags of the address and the size of each array of functions that the loader calls.
const ARRAYS: [(DynamicTag, DynamicTag); 3] = [
    (elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
    (elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
    (elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
];

/// What the dynamic relocations reveal about a file.
#[derive(Default)]
pub struct Relocations {
    /// The index of each relocated symbol, and whether it has a copy relocation.
    pub symbols: BTreeMap<u32, bool>,
    /// The symbols that are accessed through static TLS. Index 0 means the file's own data.
    pub static_tls: BTreeSet<u32>,
    pub has_ifunc: bool,
    /// In the order of `ARRAYS`.
    pub arrays: [FunctionArray; 3],
}

impl Relocations {
    pub(super) fn read(table: &DynamicTable) -> Result<Self, Malformed> {
        let what = "relocation table";
        let mut found = Self {
            arrays: ARRAYS.map(|(start, size)| FunctionArray::stored(table, start, size)),
            ..Self::default()
        };
        for (start, size) in [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)] {
            let count = table.get(size).unwrap_or(0) / 24;
            if count == 0 {
                continue;
            }
            let Some(bytes) = table.at(start, what)? else { continue };
            for first in (0..count).step_by(RELOCATIONS_PER_READ as usize) {
                for relocation in bytes.array::<Rela64<LE>>(
                    first * 24,
                    RELOCATIONS_PER_READ.min(count - first),
                    what,
                )? {
                    found.add(&relocation);
                }
            }
        }
        Ok(found)
    }

    fn add(&mut self, relocation: &Rela64<LE>) {
        let info = relocation.r_info.get(LE);
        let symbol = (info >> 32) as u32;
        let kind = info as u32;
        if symbol != 0 {
            *self.symbols.entry(symbol).or_default() |= COPY.contains(&kind);
        }
        if TLS_OFFSET.contains(&kind) {
            self.static_tls.insert(symbol);
        }
        self.has_ifunc |= IFUNC.contains(&kind);
        for array in &mut self.arrays {
            let index = relocation.r_offset.get(LE).wrapping_sub(array.address) / 8;
            if let Some(function) = array.functions.get_mut(index as usize) {
                let addend = relocation.r_addend.get(LE) as u64;
                *function = if RELATIVE.contains(&kind) { addend } else { UNKNOWN_ADDRESS };
            }
        }
    }
}

#[derive(Default)]
pub struct FunctionArray {
    address: u64,
    pub functions: Vec<u64>,
}

impl FunctionArray {
    /// The array as the file stores it. Some linkers store zeros there, and the addresses in
    /// relocations. An array that is not in the file is all zeros too.
    fn stored(table: &DynamicTable, start: DynamicTag, size: DynamicTag) -> Self {
        let what = "list of constructors";
        let Some(address) = table.get(start) else { return Self::default() };
        let count = (table.get(size).unwrap_or(0) / 8).min(MAX_CONSTRUCTORS);
        let stored =
            table.mapping.at(address, what).and_then(|rest| rest.array::<U64<LE>>(0, count, what));
        let functions = match stored {
            Ok(stored) => stored.iter().map(|function| function.get(LE)).collect(),
            Err(_) => vec![0; count as usize],
        };
        Self { address, functions }
    }
}
