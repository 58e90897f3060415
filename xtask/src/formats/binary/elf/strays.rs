//! Finds addresses in an ELF file that no longer lead to what they should. patchelf and strip move
//! sections, and some of their versions leave the old addresses behind.

use std::collections::BTreeSet;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, ProgramHeader64};

use super::table::UNKNOWN_ADDRESS;
use super::{Bytes, Elf, Mapping, Segment};

/// The loader maps whole pages, so a little more than a segment is visible.
const PAGE: u64 = 0x1000;

/// The segments that are read at their address, and what is wrong if they are not loaded.
const READ_IN_MEMORY: [(elf::ProgramType, &str); 3] = [
    (elf::PT_TLS, "its thread-local data is not in a loaded segment"),
    (elf::PT_GNU_EH_FRAME, "its table for unwinding is not in a loaded segment"),
    (elf::PT_GNU_PROPERTY, "its properties are not in a loaded segment"),
];

impl Elf {
    /// What is wrong with the addresses that the loader uses. `code` has the addresses of the
    /// executable sections, and is empty if the file has no section headers.
    pub fn strays(&self, bytes: Bytes, code: Vec<Range<u64>>) -> BTreeSet<&'static str> {
        let mut found = BTreeSet::new();
        if !self.are_headers_mapped() {
            found.insert("its program headers are not mapped where the loader reads them");
        }
        for (kind, problem) in READ_IN_MEMORY {
            let mut used =
                self.segments.iter().filter(|each| each.kind == kind && each.file_size > 0);
            if used.any(|each| self.offsets_at(each.address, each.file_size).next().is_none()) {
                found.insert(problem);
            }
        }

        let mapping = Mapping { bytes, segments: &self.segments };
        let is_executable = |address: u64| {
            let holds = |load: &Segment| address.wrapping_sub(load.address) < load.file_size;
            self.loads().any(|load| load.executable && holds(load))
        };
        if self.is_program() && !is_executable(self.entry) {
            found.insert("its entry point is not code");
        }
        // Android's loader skips null entries, and has relocations that are not read here.
        let calls_null = self.dynamic.needed.iter().any(|name| name == "libc.so.6");
        let is_stray = |&address: &u64| {
            if address == UNKNOWN_ADDRESS || (address == 0 && !calls_null) {
                return false;
            }
            // patchelf fills the place of a section that it moved with one of these letters.
            let start = mapping.at(address, "code").and_then(|rest| rest.read(0, 4, "code"));
            let is_filler =
                start.is_ok_and(|start| matches!(&start[..], b"XXXX" | b"ZZZZ" | [0, 0, 0, 0]));
            let is_in_code = code.is_empty() || code.iter().any(|range| range.contains(&address));
            is_filler || !is_in_code || !is_executable(address)
        };
        if self.dynamic.constructors.iter().any(is_stray) {
            found.insert("an initialiser points at no code");
        }
        if self.dynamic.destructors.iter().any(is_stray) {
            found.insert("a finaliser points at no code");
        }
        found
    }

    fn are_headers_mapped(&self) -> bool {
        let size = (self.segments.len() * size_of::<ProgramHeader64<LE>>()) as u64;
        let find = |kind| self.segments.iter().find(|segment| segment.kind == kind);
        match find(elf::PT_PHDR) {
            Some(stated) => {
                self.offsets_at(stated.address, size).any(|at| at == self.headers_offset)
            }
            // The loader copies a library's headers if it must. The kernel only points at a
            // program's, which the loader and the C library's set-up of threads then read.
            None if self.is_program()
                && (self.interpreter.is_some() || find(elf::PT_TLS).is_some()) =>
            {
                self.loads().any(|load| {
                    let address =
                        load.address.wrapping_add(self.headers_offset).wrapping_sub(load.offset);
                    offset_in(load, address, size).is_some()
                })
            }
            None => true,
        }
    }

    /// For each segment that maps `size` bytes of the file at `address`, their offset in the file.
    fn offsets_at(&self, address: u64, size: u64) -> impl Iterator<Item = u64> {
        self.loads().filter_map(move |load| offset_in(load, address, size))
    }
}

fn offset_in(load: &Segment, address: u64, size: u64) -> Option<u64> {
    let mut end = load.address.checked_add(load.file_size)?;
    // If the segment is larger in memory, the rest of its last page is cleared.
    if load.memory_size <= load.file_size {
        end = end.checked_next_multiple_of(PAGE)?;
    }
    if address < load.address / PAGE * PAGE || address.checked_add(size)? > end {
        return None;
    }
    Some(load.offset.wrapping_add(address).wrapping_sub(load.address))
}
