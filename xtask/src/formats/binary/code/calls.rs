//! Works out which exports of a library can reach certain imports.
//!
//! It follows references backwards from the imports. A function *reaches* them if any of its
//! instructions names something that does, whether to call it or to take its address, so calls
//! through pointers need no tracking. Whatever this cannot account for is an error, never a guess:
//! a pointer in data, such as a constructor or a virtual method, or code that nothing refers to.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Decoder, DecoderError, DecoderOptions, OpKind};
use object::elf::{self, SectionHeader64};
use object::{LittleEndian as LE, U64};

use super::function_starts;
use crate::formats::binary::elf::{Elf, Mapping};
use crate::formats::binary::linked::{Linked, Symbol};
use crate::formats::binary::{Bytes, Malformed};
use crate::formats::types::Arch;

pub type Names = BTreeSet<Vec<u8>>;

/// The size of a PLT entry, where the linker does not state it.
const PLT_ENTRY: u64 = 16;
const CONSTANTS_PER_READ: u64 = 4 << 20;
/// Constants are searched for this much of the start of a name.
const PREFIX: usize = 6;

/// The names of the exports that can reach one of `imports`. An error says why that is not known.
pub fn exports_that_reach(bytes: Bytes, imports: &Names) -> Result<Names, Malformed> {
    let elf = Elf::read(bytes)?;
    if elf.identity.arch() != Some(Arch::Amd64) {
        return Err("it is not for amd64".into());
    }
    let file = Linked::read(bytes)?;
    let symbols = file.symbols()?;
    let mut starts = function_starts(Mapping { bytes, segments: &elf.segments })
        .ok_or("it has no table of its functions")?;
    starts.extend(symbols.iter().filter_map(|symbol| symbol.address));
    let mut graph = Graph::default();
    for section in file.loaded(elf::SHF_EXECINSTR) {
        graph.add_functions(&file, section, &starts);
    }
    graph.add_relocations(&file, &symbols, imports)?;
    for section in file.loaded(elf::SHF_EXECINSTR) {
        graph.add_code(&file, section)?;
    }
    // Packed relocations leave their addresses in the data itself.
    for section in file.loaded(elf::SHF_WRITE) {
        let words = file.rows::<U64<LE>>(section)?.into_iter().map(|word| word.get(LE));
        graph.in_data.extend(words.filter(|word| graph.nodes.contains_key(word)));
    }

    let reaching = graph.reaching();
    let mut exported = BTreeSet::new();
    let mut names = Names::new();
    for symbol in symbols {
        if let Some(node) = symbol.address.and_then(|address| graph.node_at(address))
            && reaching.contains(&node)
        {
            exported.insert(node);
            names.insert(symbol.name);
        }
    }
    for node in &reaching {
        if graph.in_data.contains(node) {
            return Err(Malformed(format!("its data points to the code at {node:#x}")));
        }
        if !exported.contains(node) && !graph.referrers.contains_key(node) {
            return Err(Malformed(format!("it is not known what uses {node:#x}")));
        }
    }
    Ok(names)
}

/// The functions, PLT entries and GOT slots of a library, each known by its first address.
#[derive(Default)]
struct Graph {
    /// The end of each node.
    nodes: BTreeMap<u64, u64>,
    referrers: BTreeMap<u64, BTreeSet<u64>>,
    /// The GOT slots of the imports in question.
    sought: Vec<u64>,
    /// The nodes whose address is stored in data.
    in_data: BTreeSet<u64>,
}

impl Graph {
    /// Divides all of a section among nodes. Code without a known start joins the node before it.
    fn add_functions(&mut self, file: &Linked, section: &SectionHeader64<LE>, starts: &[u64]) {
        let range = Linked::addresses(section);
        let mut bounds: BTreeSet<u64> =
            starts.iter().copied().filter(|start| range.contains(start)).collect();
        if file.name(section).starts_with(b".plt") && file.contents(section).is_ok() {
            let stated = section.sh_entsize.get(LE);
            bounds.extend(
                range.clone().step_by(if stated == 0 { PLT_ENTRY } else { stated } as usize),
            );
        }
        bounds.extend([range.start, range.end]);
        self.nodes.extend(bounds.iter().copied().zip(bounds.iter().copied().skip(1)));
    }

    fn add_relocations(
        &mut self,
        file: &Linked,
        symbols: &[Symbol],
        imports: &Names,
    ) -> Result<(), Malformed> {
        for (_, relocation) in file.relocations()? {
            let info = relocation.r_info.get(LE);
            let symbol = symbols.get((info >> 32) as usize).ok_or("a relocation has no symbol")?;
            let is_sought = symbol.address.is_none() && imports.contains(&symbol.name);
            let target =
                symbol.address.unwrap_or(0).wrapping_add_signed(relocation.r_addend.get(LE));
            if [elf::R_X86_64_GLOB_DAT.0, elf::R_X86_64_JUMP_SLOT.0].contains(&(info as u32)) {
                let slot = relocation.r_offset.get(LE);
                self.nodes.insert(slot, slot.saturating_add(8));
                self.refer(slot, target);
                if is_sought {
                    self.sought.push(slot);
                }
            } else if is_sought {
                let name = String::from_utf8_lossy(&symbol.name);
                return Err(Malformed(format!("its data points to {name}")));
            } else {
                self.in_data.extend(self.node_at(target));
            }
        }
        Ok(())
    }

    fn add_code(&mut self, file: &Linked, section: &SectionHeader64<LE>) -> Result<(), Malformed> {
        let range = Linked::addresses(section);
        let contents = file.contents(section)?;
        let functions: Vec<_> = self.nodes.range(range.clone()).map(|(a, b)| (*a, *b)).collect();
        for (start, end) in functions {
            let body = contents.read(start - range.start, end - start, "code")?;
            let mut decoder = Decoder::with_ip(64, &body, start, DecoderOptions::NONE);
            while decoder.can_decode() {
                let instruction = decoder.decode();
                // Padding may end in the middle of what looks like an instruction.
                if instruction.is_invalid() && decoder.last_error() != DecoderError::NoMoreBytes {
                    return Err(Malformed(format!("its code at {start:#x} cannot be decoded")));
                }
                if instruction.op0_kind() == OpKind::NearBranch64 {
                    self.refer(start, instruction.near_branch_target());
                } else if instruction.is_ip_rel_memory_operand() {
                    self.refer(start, instruction.ip_rel_memory_address());
                }
            }
        }
        Ok(())
    }

    fn node_at(&self, address: u64) -> Option<u64> {
        let (start, end) = self.nodes.range(..=address).next_back()?;
        (address < *end).then_some(*start)
    }

    fn refer(&mut self, from: u64, address: u64) {
        if let Some(node) = self.node_at(address).filter(|node| *node != from) {
            self.referrers.entry(node).or_default().insert(from);
        }
    }

    fn reaching(&self) -> BTreeSet<u64> {
        let mut found = BTreeSet::new();
        let mut pending = self.sought.clone();
        while let Some(node) = pending.pop() {
            if found.insert(node) {
                pending.extend(self.referrers.get(&node).into_iter().flatten());
            }
        }
        found
    }
}

/// One of `names` that ends a constant string of the file, which could thus pass it to `dlsym`.
pub fn named_in_constants(bytes: Bytes, names: &Names) -> Result<Option<Vec<u8>>, Malformed> {
    let file = Linked::read(bytes)?;
    let prefixes: BTreeSet<_> = names.iter().map(|name| &name[..name.len().min(PREFIX)]).collect();
    let longest = names.iter().map(|name| name.len() + 1).max().unwrap_or(0);
    let sections = file.loaded(elf::SHF_ALLOC);
    for section in sections.filter(|section| file.name(section).starts_with(b".rodata")) {
        let contents = file.contents(section)?;
        for start in (0..contents.len()).step_by(CONSTANTS_PER_READ as usize) {
            let len = (contents.len() - start).min(CONSTANTS_PER_READ + longest as u64);
            let data = contents.read(start, len, "constants")?;
            for hit in prefixes.iter().flat_map(|prefix| memchr::memmem::find_iter(&data, prefix)) {
                let rest = &data[hit..data.len().min(hit + longest)];
                if let Some(name) = memchr::memchr(0, rest).and_then(|end| names.get(&rest[..end]))
                {
                    return Ok(Some(name.clone()));
                }
            }
        }
    }
    Ok(None)
}
