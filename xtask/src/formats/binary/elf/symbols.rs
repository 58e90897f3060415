//! The table of dynamic symbols: what a file imports and defines.

use object::elf::{self, GnuHashHeader, Sym64};
use object::{LittleEndian as LE, U16, U32};

use super::table::{DynamicTable, Relocations, string_at};
use super::{Bytes, Malformed};

/// Set in a symbol's version when it is not the default one: `name@V`, not `name@@V`.
pub const HIDDEN: u16 = 0x8000;
/// Indexes up to this mean that a symbol has no version.
pub const UNVERSIONED: u16 = 1;
/// Names may share their tails, but their total length may not exceed the string table's by more
/// than this factor.
const MAX_SHARING: usize = 16;

/// The dynamic symbols of a file, stored compactly, since a large bundle has millions.
#[derive(Debug, Default)]
pub struct Symbols {
    pub strings: Vec<u8>,
    pub imports: Vec<Symbol>,
    /// Sorted by name.
    pub definitions: Vec<Symbol>,
    pub has_versions: bool,
    /// Whether its own thread-local data uses the initial-exec model, which needs static TLS.
    pub uses_static_tls: bool,
    /// Whether it has an ifunc: code that the loader runs to choose an implementation of a
    /// function.
    pub has_ifunc: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Symbol {
    start: u32,
    pub len: u32,
    pub version: u16,
    pub weak: bool,
    pub copied: bool,
    pub in_static_tls: bool,
}

impl Symbols {
    pub(super) fn read(table: DynamicTable, relocations: &Relocations) -> Result<Self, Malformed> {
        let what = "symbol table";
        let Some(bytes) = table.at(elf::DT_SYMTAB, what)? else { return Ok(Self::default()) };
        let relocated = &relocations.symbols;
        // No header states the table's length, but only hashed or relocated symbols matter.
        let count = hashed_count(&table)?
            .max(relocated.last_key_value().map_or(0, |(last, _)| u64::from(*last) + 1));
        let raw: Vec<Sym64<LE>> = bytes.array(0, count, what)?;
        let versions = table.at(elf::DT_VERSYM, "version table")?;
        let versions: Option<Vec<U16<LE>>> =
            versions.map(|bytes| bytes.array(0, count, "version table")).transpose()?;

        let mut symbols =
            Self { has_versions: versions.is_some(), strings: table.strings, ..Self::default() };
        let is_own =
            |index: &u32| *index == 0 || raw[*index as usize].st_shndx.get(LE) != elf::SHN_UNDEF;
        symbols.uses_static_tls = relocations.static_tls.iter().any(is_own);
        symbols.has_ifunc = relocations.has_ifunc
            || raw.iter().any(|raw| raw.st_info.st_type() == elf::STT_GNU_IFUNC);
        let mut text_left = symbols.strings.len().saturating_mul(MAX_SHARING);
        for (index, raw) in
            raw.iter().enumerate().filter(|(_, raw)| raw.st_info.st_bind() != elf::STB_LOCAL)
        {
            let start = raw.st_name.get(LE);
            let len = string_at(&symbols.strings, start.into())?.len();
            text_left =
                text_left.checked_sub(len).ok_or("its symbols' names overlap implausibly")?;
            let copied = relocated.get(&(index as u32)).copied();
            let symbol = Symbol {
                start,
                len: len as u32,
                version: versions.as_ref().map_or(UNVERSIONED, |versions| versions[index].get(LE)),
                weak: raw.st_info.st_bind() == elf::STB_WEAK,
                copied: copied == Some(true),
                in_static_tls: relocations.static_tls.contains(&(index as u32)),
            };
            let is_defined = raw.st_shndx.get(LE) != elf::SHN_UNDEF;
            if is_defined {
                symbols.definitions.push(symbol);
            }
            if symbol.copied || (!is_defined && copied.is_some()) {
                symbols.imports.push(symbol);
            }
        }
        let strings = &symbols.strings;
        symbols.definitions.sort_unstable_by_key(|symbol| symbol.name(strings));
        symbols.definitions.shrink_to_fit();
        Ok(symbols)
    }

    /// The definitions whose names start with `prefix`. Exact matches come first.
    pub fn starting_with<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = &'a Symbol> {
        let first = self.definitions.partition_point(|symbol| symbol.name(&self.strings) < prefix);
        self.definitions[first..]
            .iter()
            .take_while(move |symbol| symbol.name(&self.strings).starts_with(prefix))
    }
}

impl Symbol {
    pub fn name<'a>(&self, strings: &'a [u8]) -> &'a [u8] {
        &strings[self.start as usize..][..self.len as usize]
    }
}

/// One more than the highest symbol index in the hash table.
///
/// `object`'s `GnuHashTable` needs the whole table in memory, but no header states its length, and
/// the rest of its segment may be gigabytes. So this reads only the buckets and the last chain.
fn hashed_count(table: &DynamicTable) -> Result<u64, Malformed> {
    let what = "hash table";
    let word = |bytes: Bytes, index: u64| {
        bytes.value::<U32<LE>>(index * 4, what).map(|word| u64::from(word.get(LE)))
    };
    let Some(bytes) = table.at(elf::DT_GNU_HASH, what)? else {
        // The second word of a System V hash table is the number of symbols.
        return table.at(elf::DT_HASH, what)?.map_or(Ok(0), |bytes| word(bytes, 1));
    };
    let header: GnuHashHeader<LE> = bytes.value(0, what)?;
    let buckets = u64::from(header.bucket_count.get(LE));
    let base = u64::from(header.symbol_base.get(LE));
    // Offsets are in 32-bit words. The header has four, and each Bloom filter entry has two.
    let first_bucket = 4 + 2 * u64::from(header.bloom_count.get(LE));
    let starts = bytes.array::<U32<LE>>(first_bucket * 4, buckets, what)?;
    let last_chain = starts.iter().map(|start| u64::from(start.get(LE))).max();
    let Some(last_chain) = last_chain.filter(|start| *start >= base.max(1)) else {
        return Ok(0);
    };
    // A set low bit ends a chain, and real chains have a handful of symbols.
    for index in last_chain..last_chain + (1 << 16) {
        if word(bytes, first_bucket + buckets + index - base)? & 1 == 1 {
            return Ok(index + 1);
        }
    }
    Err("a chain of its hash table is not terminated".into())
}
