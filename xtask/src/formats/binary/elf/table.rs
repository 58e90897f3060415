//! The entries of the dynamic section, and the strings and lists of versions that they point to.

use std::cell::Cell;
use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, DynamicTag, Verdaux, Verdef, Vernaux, Verneed};

use super::{Bytes, Malformed, Mapping};

/// A version's index has 15 bits, so no chain of them is longer.
const MAX_VERSIONS: usize = 1 << 15;
/// All the names of libraries and versions in one file; real ones have a few thousand bytes.
const MAX_TEXT: usize = 1 << 20;

/// A symbol version, such as `GLIBC_2.34`, that `library` must define.
#[derive(Debug, Clone)]
pub struct VersionNeed {
    pub library: String,
    pub name: String,
    /// The loader only warns if it is absent.
    pub weak: bool,
}

/// Where a search path's tag and text are in the file.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub tag: u64,
    pub text: u64,
}

pub(super) struct Table<'a> {
    mapping: Mapping<'a>,
    /// Where the entries start in the file.
    start: u64,
    pub entries: Vec<(DynamicTag, u64)>,
    pub strings: Vec<u8>,
    text_left: Cell<usize>,
}

impl<'a> Table<'a> {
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
            return Err("its dynamic section names no string table".into());
        };
        table.strings = strings.read(0, size, what)?;
        Ok(Some(table))
    }

    /// The last entry with this tag, which is the one that the loader keeps.
    pub fn get(&self, tag: DynamicTag) -> Option<u64> {
        self.entries.iter().rfind(|entry| entry.0 == tag).map(|entry| entry.1)
    }

    pub fn place(&self, tag: DynamicTag) -> Option<Place> {
        let index = self.entries.iter().rposition(|entry| entry.0 == tag)?;
        let text =
            self.at(elf::DT_STRTAB, "").ok()??.position().checked_add(self.entries[index].1)?;
        Some(Place { tag: self.start + 16 * index as u64, text })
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
        chain(0, |offset| {
            let file: Verneed<LE> = bytes.value(offset, what)?;
            chain(offset + u64::from(file.vn_aux.get(LE)), |offset| {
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
        chain(0, |offset| {
            let version: Verdef<LE> = bytes.value(offset, what)?;
            let name: Verdaux<LE> =
                bytes.value(offset + u64::from(version.vd_aux.get(LE)), what)?;
            definitions.insert(version.vd_ndx.get(LE).0, self.text(name.vda_name.get(LE))?);
            Ok(version.vd_next.get(LE))
        })?;
        Ok(definitions)
    }
}

pub fn string_at(strings: &[u8], offset: u64) -> Result<&[u8], Malformed> {
    let rest = usize::try_from(offset).ok().and_then(|start| strings.get(start..));
    let text = rest.and_then(|rest| Some(&rest[..memchr::memchr(0, rest)?]));
    text.ok_or_else(|| "a name lies outside its string table".into())
}

/// Follows records that each give the distance to the next, until one gives zero.
fn chain(
    mut offset: u64,
    mut visit: impl FnMut(u64) -> Result<u32, Malformed>,
) -> Result<(), Malformed> {
    for _ in 0..MAX_VERSIONS {
        match visit(offset)? {
            0 => return Ok(()),
            next => offset += u64::from(next),
        }
    }
    Err("a list of versions has no end".into())
}
