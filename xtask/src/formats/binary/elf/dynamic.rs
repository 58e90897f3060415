//! The dynamic section: what a file needs, where it looks, and which symbols it defines.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use object::elf::{
    self, DT_RPATH, DT_RUNPATH, Dyn64, DynamicTag, Rela64, Verdaux, Verdef, Vernaux, Verneed,
};
use object::{LittleEndian as LE, U64};

use super::symbols::{HIDDEN, Symbols, UNVERSIONED};
use super::{Bytes, Malformed, Mapping};

/// Bytes to write over the file, at an offset.
pub type Edit = (u64, Vec<u8>);

/// A symbol that the loader must find in another file.
#[derive(Debug, Clone, Copy)]
pub struct Import<'a> {
    pub name: &'a [u8],
    pub version: Option<&'a VersionNeed>,
    pub weak: bool,
    /// A program's copy of a library's variable. It defines the name too, which does not count.
    pub copied: bool,
}

#[derive(Debug, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// `None` if there is a RUNPATH, since the loader then ignores it.
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    search_path_place: Option<Place>,
    pub is_pie: bool,
    /// Linked with `-z nodefaultlib`: the system's folders are not searched for its needs.
    pub skips_system: bool,
    /// The versions that it needs, by the index that its symbols refer to them with.
    pub version_needs: BTreeMap<u16, VersionNeed>,
    pub version_definitions: BTreeMap<u16, String>,
    /// The addresses of the functions that run as the file is loaded.
    pub constructors: Vec<u64>,
    symbols: Symbols,
}

impl Dynamic {
    pub(super) fn read(mapping: Mapping) -> Result<Self, Malformed> {
        let Some(table) = Table::read(mapping)? else { return Ok(Self::default()) };
        let text = |tag| table.get(tag).map(|offset| table.text(offset)).transpose();
        let needed = table.entries.iter().filter(|entry| entry.0 == elf::DT_NEEDED);
        let flag = |bit: elf::DynamicFlags1| {
            table.get(elf::DT_FLAGS_1).is_some_and(|flags| flags & bit.0 != 0)
        };
        let (runpath, relocations) = (text(elf::DT_RUNPATH)?, Relocations::read(&table)?);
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
            symbols: Symbols::read(table, &relocations)?,
            constructors: relocations.constructors,
        })
    }

    /// The entries of the search path that is in effect. An empty string has none.
    pub fn search_path(&self) -> impl Iterator<Item = &str> {
        let path = self.runpath.as_ref().or(self.rpath.as_ref());
        path.filter(|path| !path.is_empty()).into_iter().flat_map(|path| path.split(':'))
    }

    /// The edits that make `new` the search path; as an RPATH if it must be `inherited`. `None` if
    /// it does not fit. Nothing in the file moves, so this is safe on vendor libraries that
    /// patchelf and strip would damage.
    pub fn replace_search_path(&self, new: &str, inherited: bool) -> Option<Vec<Edit>> {
        let old =
            self.runpath.as_ref().or(self.rpath.as_ref()).filter(|old| old.len() >= new.len())?;
        let place = self.search_path_place?;
        let tag = if inherited || self.runpath.is_none() { DT_RPATH } else { DT_RUNPATH };
        let mut edits = vec![(place.tag, tag.0.to_le_bytes().to_vec())];
        // The rest of the old text stays, since a symbol's name may share its end.
        edits.extend((old != new).then(|| (place.text, [new.as_bytes(), &[0]].concat())));
        Some(edits)
    }

    pub fn has_ifunc(&self) -> bool {
        self.symbols.has_ifunc
    }

    pub fn uses_static_tls(&self) -> bool {
        self.symbols.uses_static_tls
    }

    pub fn defines(&self, name: &str) -> bool {
        let first = self.symbols.starting_with(name.as_bytes()).next();
        first.is_some_and(|symbol| symbol.len as usize == name.len())
    }

    pub fn imports(&self) -> impl Iterator<Item = Import<'_>> {
        self.symbols.imports.iter().map(|symbol| Import {
            name: symbol.name(&self.symbols.strings),
            version: self.version_needs.get(&(symbol.version & !HIDDEN)),
            weak: symbol.weak,
            copied: symbol.copied,
        })
    }

    pub fn imports_any(&self, names: &[&str]) -> bool {
        self.imports().any(|import| names.iter().any(|name| name.as_bytes() == import.name))
    }

    pub fn defined_names(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.symbols.definitions.iter().map(|symbol| symbol.name(&self.symbols.strings))
    }

    pub fn defines_any_with(&self, prefix: &[u8]) -> bool {
        self.symbols.starting_with(prefix).next().is_some()
    }

    /// Whether the loader would bind `import` to a definition in this file.
    pub fn satisfies(&self, import: &Import) -> bool {
        let mut named = self
            .symbols
            .starting_with(import.name)
            .take_while(|symbol| symbol.len as usize == import.name.len());
        named.any(|symbol| {
            let (index, hidden) = (symbol.version & !HIDDEN, symbol.version & HIDDEN != 0);
            match import.version {
                // Without versions at all, the very library that should have them stops glibc 2.36.
                Some(need) if !self.symbols.has_versions => {
                    self.soname.as_ref() != Some(&need.library)
                }
                Some(_) if index <= UNVERSIONED => !hidden,
                Some(need) => {
                    let copied_from = || self.version_needs.get(&index).map(|need| &need.name);
                    self.version_definitions.get(&index).or_else(copied_from) == Some(&need.name)
                }
                // A file from before the library had versions gets its first version, or its
                // default.
                None => index <= UNVERSIONED + 1 || !hidden,
            }
        })
    }
}

// The entries of the dynamic section, and the strings and lists of versions that they point to.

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

// What the dynamic relocations tell about a file.

// Each kind's number on amd64, and on arm64.
const COPY: [u32; 2] = [5, 1024];
const RELATIVE: [u32; 2] = [8, 1027];
const TLS_OFFSET: [u32; 2] = [18, 1030];
const IFUNC: [u32; 2] = [37, 1032];
const AT_ONCE: u64 = 1 << 16;
const MAX_CONSTRUCTORS: u64 = 4096;

#[derive(Default)]
pub struct Relocations {
    /// The symbols that they name, and whether a relocation copies each.
    pub symbols: BTreeMap<u32, bool>,
    /// The symbols whose offset in static TLS they ask for. 0 stands for the file's own data.
    pub static_tls: BTreeSet<u32>,
    pub has_ifunc: bool,
    /// The addresses of the functions that run as the file is loaded.
    pub constructors: Vec<u64>,
}

impl Relocations {
    pub(super) fn read(table: &Table) -> Result<Self, Malformed> {
        let what = "relocation table";
        let mut found = Self {
            constructors: stored_constructors(table).unwrap_or_default(),
            ..Self::default()
        };
        let array = table.get(elf::DT_INIT_ARRAY).unwrap_or(0);
        for (start, size) in [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)] {
            let count = table.get(size).unwrap_or(0) / 24;
            let bytes = table
                .at(start, what)
                .or_else(|error| if count == 0 { Ok(None) } else { Err(error) })?;
            let Some(bytes) = bytes else { continue };
            for first in (0..count).step_by(AT_ONCE as usize) {
                for relocation in
                    bytes.array::<Rela64<LE>>(first * 24, AT_ONCE.min(count - first), what)?
                {
                    found.add(&relocation, array);
                }
            }
        }
        Ok(found)
    }

    fn add(&mut self, relocation: &Rela64<LE>, constructors: u64) {
        let info = relocation.r_info.get(LE);
        let (symbol, kind) = ((info >> 32) as u32, info as u32);
        if symbol != 0 {
            *self.symbols.entry(symbol).or_default() |= COPY.contains(&kind);
        }
        self.static_tls.extend(TLS_OFFSET.contains(&kind).then_some(symbol));
        self.has_ifunc |= IFUNC.contains(&kind);
        let index = relocation.r_offset.get(LE).wrapping_sub(constructors) / 8;
        if let Some(address) =
            self.constructors.get_mut(index as usize).filter(|_| RELATIVE.contains(&kind))
        {
            *address = relocation.r_addend.get(LE) as u64;
        }
    }
}

/// Some linkers store zeros here, and the addresses only in relocations.
fn stored_constructors(table: &Table) -> Option<Vec<u64>> {
    let (what, count) = ("list of constructors", table.get(elf::DT_INIT_ARRAYSZ)? / 8);
    let stored = table.at(elf::DT_INIT_ARRAY, what).ok()??.array::<U64<LE>>(
        0,
        count.min(MAX_CONSTRUCTORS),
        what,
    );
    Some(stored.ok()?.iter().map(|address| address.get(LE)).collect())
}
