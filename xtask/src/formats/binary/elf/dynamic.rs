//! The dynamic section and the tables that it points to: needed libraries, search paths, symbol
//! versions and relocations.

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
    /// Whether it is a copy relocation. The program then defines the name too, but that definition
    /// does not satisfy the import.
    pub copied: bool,
}

#[derive(Debug, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// `None` if there is a RUNPATH, since the loader then ignores it.
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    search_path_offsets: Option<EntryOffsets>,
    pub is_pie: bool,
    /// Whether it was linked with `-z nodefaultlib`, so that the system's folders are not searched.
    pub skips_system: bool,
    /// The symbol versions that it needs, by version index.
    pub version_needs: BTreeMap<u16, VersionNeed>,
    pub version_definitions: BTreeMap<u16, String>,
    /// The addresses of the functions that run as the file is loaded.
    pub constructors: Vec<u64>,
    symbols: Symbols,
}

impl Dynamic {
    pub(super) fn read(mapping: Mapping) -> Result<Self, Malformed> {
        let Some(table) = DynamicTable::read(mapping)? else { return Ok(Self::default()) };
        let text = |tag| table.get(tag).map(|offset| table.text(offset)).transpose();
        let needed = table.entries.iter().filter(|entry| entry.0 == elf::DT_NEEDED);
        let flag = |bit: elf::DynamicFlags1| {
            table.get(elf::DT_FLAGS_1).is_some_and(|flags| flags & bit.0 != 0)
        };
        let runpath = text(elf::DT_RUNPATH)?;
        let rpath = text(elf::DT_RPATH)?;
        let relocations = Relocations::read(&table)?;
        Ok(Self {
            soname: text(elf::DT_SONAME)?,
            needed: needed.map(|entry| table.text(entry.1)).collect::<Result<_, _>>()?,
            rpath: if runpath.is_some() { None } else { rpath },
            runpath,
            search_path_offsets: table.offsets(elf::DT_RUNPATH).or(table.offsets(elf::DT_RPATH)),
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

    /// The edits that set the search path to `new`. With `inherited`, a RUNPATH becomes an RPATH.
    /// `None` if `new` is longer than the old path. Nothing in the file moves, so this is safe on
    /// vendor libraries that patchelf and strip would damage.
    pub fn replace_search_path(&self, new: &str, inherited: bool) -> Option<Vec<Edit>> {
        let old =
            self.runpath.as_ref().or(self.rpath.as_ref()).filter(|old| old.len() >= new.len())?;
        let offsets = self.search_path_offsets?;
        let tag = if inherited || self.runpath.is_none() { DT_RPATH } else { DT_RUNPATH };
        let mut edits = vec![(offsets.tag, tag.0.to_le_bytes().to_vec())];
        // Leave the rest of the old string, because a symbol's name may share its tail.
        if old != new {
            edits.push((offsets.text, [new.as_bytes(), &[0]].concat()));
        }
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
            let index = symbol.version & !HIDDEN;
            let hidden = symbol.version & HIDDEN != 0;
            match import.version {
                // A file without versions satisfies any version, unless it is the library that the
                // import names. glibc 2.36 aborts in that case.
                Some(need) if !self.symbols.has_versions => {
                    self.soname.as_ref() != Some(&need.library)
                }
                Some(_) if index <= UNVERSIONED => !hidden,
                Some(need) => {
                    let copied_from = || self.version_needs.get(&index).map(|need| &need.name);
                    self.version_definitions.get(&index).or_else(copied_from) == Some(&need.name)
                }
                // An unversioned import binds to the symbol's first version or to its default.
                None => index <= UNVERSIONED + 1 || !hidden,
            }
        })
    }
}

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

/// What the dynamic relocations reveal about a file.
#[derive(Default)]
pub struct Relocations {
    /// The index of each relocated symbol, and whether it has a copy relocation.
    pub symbols: BTreeMap<u32, bool>,
    /// The symbols that are accessed through static TLS. Index 0 means the file's own data.
    pub static_tls: BTreeSet<u32>,
    pub has_ifunc: bool,
    /// The addresses of the functions that run as the file is loaded.
    pub constructors: Vec<u64>,
}

impl Relocations {
    pub(super) fn read(table: &DynamicTable) -> Result<Self, Malformed> {
        let what = "relocation table";
        let mut found = Self {
            constructors: stored_constructors(table).unwrap_or_default(),
            ..Self::default()
        };
        let init_array = table.get(elf::DT_INIT_ARRAY).unwrap_or(0);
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
                    found.add(&relocation, init_array);
                }
            }
        }
        Ok(found)
    }

    fn add(&mut self, relocation: &Rela64<LE>, init_array: u64) {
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
        let index = relocation.r_offset.get(LE).wrapping_sub(init_array) / 8;
        if RELATIVE.contains(&kind)
            && let Some(address) = self.constructors.get_mut(index as usize)
        {
            *address = relocation.r_addend.get(LE) as u64;
        }
    }
}

/// The contents of the init array. Some linkers store zeros there, and the addresses in
/// relocations.
fn stored_constructors(table: &DynamicTable) -> Option<Vec<u64>> {
    let what = "list of constructors";
    let count = table.get(elf::DT_INIT_ARRAYSZ)? / 8;
    let stored = table.at(elf::DT_INIT_ARRAY, what).ok()??.array::<U64<LE>>(
        0,
        count.min(MAX_CONSTRUCTORS),
        what,
    );
    Some(stored.ok()?.iter().map(|address| address.get(LE)).collect())
}
