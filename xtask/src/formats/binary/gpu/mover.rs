//! Plans how to cut the unused end of `.hip_fatbin` out of an ELF library.
//!
//! No address outside the section changes. Its segment is split in two around the gap, and all that
//! follows moves up in the file only. The program headers gain an entry, so they move into the gap.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, Rela64};
use object::pod::{bytes_of, bytes_of_slice};

use super::Bytes;
use super::fatbin::ALIGNMENT;
use crate::formats::binary::linked::Linked;

/// Clang puts the only pointer to each fat binary in a record of this section.
const WRAPPERS: &[u8] = b".hipFatBinSegment";

pub struct Mover<'a> {
    file: Linked<'a>,
    segments: Vec<ProgramHeader64<LE>>,
    /// The index of the section of fat binaries, and that of its segment.
    section: usize,
    segment: usize,
    /// The section's range in the file.
    range: Range<u64>,
    /// The relocations that point into the section, each with its position in the file.
    pointers: Vec<(u64, Rela64<LE>)>,
}

pub struct Moved {
    /// How many bytes before the section's end leave the file.
    pub cut: u64,
    /// The bytes to write over the shortened file.
    pub edits: Vec<(u64, Vec<u8>)>,
}

impl<'a> Mover<'a> {
    /// `None` if something other than Clang's records may point into the section.
    pub fn read(bytes: Bytes<'a>, range: &Range<u64>) -> Option<Self> {
        let file = Linked::read(bytes).ok()?;
        let header = &file.header;
        if header.e_machine.get(LE) != elf::EM_X86_64 || header.e_type.get(LE) != elf::ET_DYN {
            return None;
        }
        let segments: Vec<ProgramHeader64<LE>> =
            bytes.array(header.e_phoff.get(LE), header.e_phnum.get(LE).into(), "").ok()?;
        let section = file.sections.iter().position(|each| file.name(each) == b".hip_fatbin")?;
        let segment = segments.iter().position(|each| {
            let start = each.p_offset.get(LE);
            each.p_type.get(LE) == elf::PT_LOAD
                && each.p_filesz.get(LE) == each.p_memsz.get(LE)
                && start <= range.start
                && range.end - start <= each.p_filesz.get(LE)
        })?;
        let addresses = Linked::addresses(&file.sections[section]);
        let wrappers = file.sections.iter().find(|each| file.name(each) == WRAPPERS)?;
        let wrappers = Linked::addresses(wrappers);
        let symbols = file.symbols().ok()?;
        if symbols.iter().any(|symbol| symbol.address.is_some_and(|at| addresses.contains(&at))) {
            return None;
        }
        let mut pointers = file.relocations().ok()?;
        pointers.retain(|(_, each)| addresses.contains(&(each.r_addend.get(LE) as u64)));
        let is_in_record = |(_, each): &(u64, Rela64<LE>)| {
            each.r_info.get(LE) == u64::from(elf::R_X86_64_RELATIVE.0)
                && wrappers.contains(&each.r_offset.get(LE))
        };
        let range = range.clone();
        pointers.iter().all(is_in_record).then_some(Self {
            file,
            segments,
            section,
            segment,
            range,
            pointers,
        })
    }

    /// The fat binaries at the file positions `old` move to `new`, and then end at `end`. `None` if
    /// the pointers and the fat binaries do not match, or if no page is saved.
    pub fn plan(self, old: &[u64], new: &[u64], end: u64) -> Option<Moved> {
        let table_at = end.next_multiple_of(8);
        let table_end =
            table_at + (size_of::<ProgramHeader64<LE>>() * (self.segments.len() + 1)) as u64;
        // Every segment's offset must keep its alignment.
        let unit = self.segments.iter().map(|each| each.p_align.get(LE)).fold(ALIGNMENT, u64::max);
        let cut = self.range.end.checked_sub(table_end)? / unit * unit;
        if cut == 0 {
            return None;
        }
        let section_end = self.range.end;
        let shifted = |offset: u64| if offset >= section_end { offset - cut } else { offset };
        let start = self.file.sections[self.section].sh_addr.get(LE);
        let address = |position: u64| start.wrapping_add(position - self.range.start);

        let mut edits = Vec::new();
        let mut is_pointed_at = vec![false; old.len()];
        for (position, mut pointer) in self.pointers {
            let index =
                old.iter().position(|at| address(*at) == pointer.r_addend.get(LE) as u64)?;
            is_pointed_at[index] = true;
            pointer.r_addend.set(LE, address(new[index]) as i64);
            edits.push((shifted(position), bytes_of(&pointer).to_vec()));
        }
        if is_pointed_at.contains(&false) {
            return None;
        }

        let whole = self.segments[self.segment];
        let first = whole.p_offset.get(LE);
        let after = whole.p_filesz.get(LE) - (section_end - first);
        let mut segments = self.segments;
        if after > 0 {
            segments
                .insert(self.segment + 1, placed(whole, section_end, address(section_end), after));
        }
        segments[self.segment] = placed(whole, first, whole.p_vaddr.get(LE), table_end - first);
        let table_len = size_of_val(&segments[..]) as u64;
        for segment in &mut segments {
            segment.p_offset.set(LE, shifted(segment.p_offset.get(LE)));
            if segment.p_type.get(LE) == elf::PT_PHDR {
                *segment = placed(*segment, table_at, address(table_at), table_len);
            }
        }
        edits.push((table_at, bytes_of_slice(&segments).to_vec()));

        let mut sections = self.file.sections;
        sections[self.section].sh_size.set(LE, end - self.range.start);
        for section in &mut sections {
            section.sh_offset.set(LE, shifted(section.sh_offset.get(LE)));
        }
        let mut header: FileHeader64<LE> = self.file.header;
        header.e_phoff.set(LE, table_at);
        header.e_phnum.set(LE, segments.len().try_into().ok()?);
        header.e_shoff.set(LE, shifted(header.e_shoff.get(LE)));
        edits.push((header.e_shoff.get(LE), bytes_of_slice(&sections).to_vec()));
        edits.push((0, bytes_of(&header).to_vec()));
        Some(Moved { cut, edits })
    }
}

fn placed(
    mut segment: ProgramHeader64<LE>,
    offset: u64,
    address: u64,
    size: u64,
) -> ProgramHeader64<LE> {
    segment.p_offset.set(LE, offset);
    segment.p_vaddr.set(LE, address);
    segment.p_paddr.set(LE, address);
    segment.p_filesz.set(LE, size);
    segment.p_memsz.set(LE, size);
    segment
}
