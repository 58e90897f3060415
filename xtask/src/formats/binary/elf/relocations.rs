//! What the dynamic relocations tell about a file.

use std::collections::{BTreeMap, BTreeSet};

use object::elf::{self, Rela64};
use object::{LittleEndian as LE, U64};

use super::Malformed;
use super::table::Table;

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
