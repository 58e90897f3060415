//! The dynamic section: what a file needs, where it looks, and which versions it defines.

use std::cell::Cell;
use std::collections::BTreeMap;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, DynamicTag, Verdaux, Verdef, Vernaux, Verneed};

use super::edit::Place;
use super::symbols::Symbols;
use super::{Bytes, Image, Malformed};

/// A version's index has 15 bits, so no chain of them is longer.
const MOST_VERSIONS: usize = 1 << 15;
/// All the names of libraries and versions in one file; real ones have a few thousand bytes.
const MOST_TEXT: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// `None` if there is a RUNPATH, since the loader then ignores it.
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    pub(super) search_path_place: Option<Place>,
    pub is_pie: bool,
    /// Linked with `-z nodefaultlib`: the system's folders are not searched for its needs.
    pub skips_system: bool,
    /// By the index that symbols refer to them with.
    pub version_needs: BTreeMap<u16, VersionNeed>,
    pub version_definitions: BTreeMap<u16, String>,
    pub(super) symbols: Symbols,
}

/// A symbol version, such as `GLIBC_2.34`, that `library` must define.
#[derive(Debug, Clone)]
pub struct VersionNeed {
    pub library: String,
    pub name: String,
    /// The loader only warns if it is absent.
    pub weak: bool,
}

pub(super) struct Table<'a> {
    image: Image<'a>,
    /// Where the entries start in the file.
    start: u64,
    entries: Vec<(DynamicTag, u64)>,
    pub strings: Vec<u8>,
    text_left: Cell<usize>,
}

impl Dynamic {
    pub(super) fn read(image: Image) -> Result<Self, Malformed> {
        let Some(table) = Table::read(image)? else { return Ok(Self::default()) };
        let text = |tag| table.get(tag).map(|offset| table.text(offset)).transpose();
        let needed = table.entries.iter().filter(|entry| entry.0 == elf::DT_NEEDED);
        let flag = |bit: elf::DynamicFlags1| {
            table.get(elf::DT_FLAGS_1).is_some_and(|flags| flags & bit.0 != 0)
        };
        let runpath = text(elf::DT_RUNPATH)?;
        Ok(Self {
            soname: text(elf::DT_SONAME)?,
            needed: needed.map(|entry| table.text(entry.1)).collect::<Result<_, _>>()?,
            rpath: text(elf::DT_RPATH)?.filter(|_| runpath.is_none()),
            runpath,
            search_path_place: table.place(elf::DT_RUNPATH).or(table.place(elf::DT_RPATH)),
            is_pie: flag(elf::DF_1_PIE),
            skips_system: flag(elf::DF_1_NODEFLIB),
            version_needs: table.version_needs()?,
            version_definitions: table.version_definitions()?,
            symbols: Symbols::read(table)?,
        })
    }

    /// The entries of the search path that is in effect. An empty string has none.
    pub fn search_path(&self) -> impl Iterator<Item = &str> {
        let path = self.runpath.as_ref().or(self.rpath.as_ref());
        path.filter(|path| !path.is_empty()).into_iter().flat_map(|path| path.split(':'))
    }
}

impl<'a> Table<'a> {
    fn read(image: Image<'a>) -> Result<Option<Self>, Malformed> {
        let what = "dynamic section";
        let mut segments = image.segments.iter();
        let Some(segment) =
            segments.rfind(|each| each.kind == elf::PT_DYNAMIC && each.file_size > 0)
        else {
            return Ok(None);
        };
        let raw: Vec<Dyn64<LE>> =
            image.at(segment.address, what)?.array(0, segment.file_size / 16, what)?;
        let entries = raw.iter().map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE)));
        let entries = entries.take_while(|entry| entry.0 != elf::DT_NULL).collect();
        let mut table = Self {
            image,
            start: image.at(segment.address, what)?.position(),
            entries,
            strings: Vec::new(),
            text_left: Cell::new(MOST_TEXT),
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

    fn place(&self, tag: DynamicTag) -> Option<Place> {
        let index = self.entries.iter().rposition(|entry| entry.0 == tag)?;
        let text =
            self.at(elf::DT_STRTAB, "").ok()??.position().checked_add(self.entries[index].1)?;
        Some(Place { tag: self.start + 16 * index as u64, text })
    }

    /// The bytes that an entry points to.
    pub fn at(&self, tag: DynamicTag, what: &str) -> Result<Option<Bytes<'a>>, Malformed> {
        self.get(tag).map(|address| self.image.at(address, what)).transpose()
    }

    fn text(&self, offset: impl Into<u64>) -> Result<String, Malformed> {
        let text = string_at(&self.strings, offset.into())?;
        let left = self.text_left.get().checked_sub(text.len() + 1);
        self.text_left.set(left.ok_or("it names implausibly many libraries and versions")?);
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    fn version_needs(&self) -> Result<BTreeMap<u16, VersionNeed>, Malformed> {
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

    fn version_definitions(&self) -> Result<BTreeMap<u16, String>, Malformed> {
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
    for _ in 0..MOST_VERSIONS {
        match visit(offset)? {
            0 => return Ok(()),
            next => offset += u64::from(next),
        }
    }
    Err("a list of versions has no end".into())
}
