//! What the dynamic section says: needed libraries, search paths, imports and exports.

use std::collections::BTreeMap;

use object::elf::{self, DT_RPATH, DT_RUNPATH};

use super::symbols::{HIDDEN, Symbol, Symbols, UNVERSIONED};
use super::table::{DynamicTable, EntryOffsets, Relocations, VersionNeed};
use super::{Malformed, Mapping};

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
    /// The same for those that run as it is unloaded.
    pub destructors: Vec<u64>,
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
        let [mut constructors, mut destructors] =
            [elf::DT_INIT, elf::DT_FINI].map(|tag| Vec::from_iter(table.get(tag)));
        let [early, at_load, at_exit] = &relocations.arrays;
        constructors.extend(early.functions.iter().chain(&at_load.functions));
        destructors.extend(&at_exit.functions);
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
            constructors,
            destructors,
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

    /// The thread-local variables of other files that it reaches through static TLS.
    pub fn static_tls_imports(&self) -> impl Iterator<Item = Import<'_>> {
        self.symbols
            .imports
            .iter()
            .filter(|symbol| symbol.in_static_tls)
            .map(|symbol| self.import(symbol))
    }

    pub fn defines(&self, name: &str) -> bool {
        let first = self.symbols.starting_with(name.as_bytes()).next();
        first.is_some_and(|symbol| symbol.len as usize == name.len())
    }

    pub fn imports(&self) -> impl Iterator<Item = Import<'_>> {
        self.symbols.imports.iter().map(|symbol| self.import(symbol))
    }

    fn import(&self, symbol: &Symbol) -> Import<'_> {
        Import {
            name: symbol.name(&self.symbols.strings),
            version: self.version_needs.get(&(symbol.version & !HIDDEN)),
            weak: symbol.weak,
            copied: symbol.copied,
        }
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
