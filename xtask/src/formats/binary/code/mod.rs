//! Decodes the machine code of an ELF file, to tell which CPUs can run it.

mod amd64;
mod arm64;

use std::collections::{BTreeMap, BTreeSet};

use object::{I32, LittleEndian as LE};

use super::Bytes;
use super::elf::{Elf, Mapping};
use crate::formats::types::{Arch, CpuFeature};
use crate::sys::pattern;

/// Code is read in pieces of about this size.
const PIECE: u64 = 4 << 20;
const LONGEST_FUNCTION: u64 = 1 << 20;
/// With this many functions of both kinds, the rest of a file that tests the CPU tells nothing new.
const ENOUGH_FUNCTIONS: usize = 2000;

// Functions and variables of other libraries that tell what the CPU has.
pattern!(
    CPU_QUERY = r"(?i)cpu_?(info|id|feat|supp|cap|flag|model)|hwcap|^getauxval|SupportedTargets|(ia32|arm)cap"
);

/// What a file's code asks of the CPU.
#[derive(Debug, Default)]
pub struct Code {
    pub uses: BTreeMap<CpuFeature, Use>,
    /// What runs whenever the file is started or loaded, before any decision.
    pub at_start: BTreeMap<CpuFeature, Use>,
    /// It has a way to find out what the CPU has.
    pub tests_cpu: bool,
    pub functions: usize,
    /// How many of them are of each style.
    pub old_style: usize,
    pub new_style: usize,
}

#[derive(Debug)]
pub struct Use {
    pub functions: usize,
    /// The name and the address of the first such instruction.
    pub example: (String, u64),
}

/// A compiler that is allowed AVX writes every vector instruction in its new encoding, and one that
/// is allowed LSE writes every atomic so. So the style tells which CPU a function was compiled for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Old,
    New,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Next,
    Call(Option<u64>),
    Jump(Option<u64>),
    Branch(u64),
    Return,
    /// It does not decode, or it traps.
    Stop,
}

struct Instruction {
    address: u64,

    flow: Flow,
    feature: Option<CpuFeature>,
    style: Option<Style>,
    tests_cpu: bool,
}

/// Calls `visit` with each instruction until that returns false.
fn decode(arch: Arch, bytes: &[u8], address: u64, visit: impl FnMut(Instruction) -> bool) {
    match arch {
        Arch::Amd64 => amd64::decode(bytes, address, visit),
        Arch::Arm64 => arm64::decode(bytes, address, visit),
    }
}

impl Use {
    /// `bytes` starts with the instruction.
    fn first(arch: Arch, bytes: &[u8], address: u64) -> Self {
        let name = match arch {
            Arch::Amd64 => amd64::name(bytes),
            Arch::Arm64 => arm64::name(bytes),
        };
        Self { functions: 0, example: (name, address) }
    }
}

impl Code {
    /// What cannot be read counts as no code, since the loader does not read it either.
    pub fn read(bytes: Bytes, elf: &Elf) -> Self {
        let Some(arch) = elf.identity.arch() else { return Self::default() };
        let mapping = Mapping { bytes, segments: &elf.segments };
        let mut names = elf.dynamic.imports().filter_map(|import| str::from_utf8(import.name).ok());
        let tests_cpu = elf.dynamic.has_ifunc() || names.any(|name| CPU_QUERY.is_match(name));
        let mut code = Self { tests_cpu, ..Self::default() };
        let (starts, mut has_outline_atomics) =
            (function_starts(mapping).unwrap_or_default(), false);
        // Segments that overlap must not multiply the work.
        let mut left = bytes.len();
        for segment in elf.loads().filter(|segment| segment.executable) {
            let size = segment.file_size.min(left);
            left -= size;
            // Older linkers put constants and GPU code in this segment too, after the last function.
            let end_of_code =
                starts.last().map_or(u64::MAX, |last| last.saturating_add(LONGEST_FUNCTION));
            let (mut at, end) =
                (segment.address, segment.address.saturating_add(size).min(end_of_code));
            while at < end && !(code.tests_cpu && code.old_style > ENOUGH_FUNCTIONS) {
                let limit = end.min(at.saturating_add(PIECE));
                let inside = &starts[starts.partition_point(|start| *start < at)
                    ..starts.partition_point(|start| *start <= limit)];
                let stop = inside
                    .last()
                    .copied()
                    .filter(|last| *last > at && limit < end)
                    .unwrap_or(limit);
                let Ok(piece) =
                    bytes.read(segment.offset + (at - segment.address), stop - at, "code")
                else {
                    break;
                };
                let bounds = Vec::from_iter(
                    [at].into_iter()
                        .chain(
                            inside.iter().copied().filter(|start| (at + 1..stop).contains(start)),
                        )
                        .chain([stop]),
                );
                for pair in bounds.windows(2) {
                    let body = &piece[(pair[0] - at) as usize..(pair[1] - at) as usize];
                    let is_function = pair[0] != at || inside.first() == Some(&at);
                    has_outline_atomics |= code.add(arch, body, pair[0], is_function);
                }
                at = stop;
            }
        }
        // libgcc asks by this name, for its atomics or for `__builtin_cpu_supports`.
        code.tests_cpu |= elf.dynamic.imports_any(&["__getauxval"]) && !has_outline_atomics;
        if !code.uses.is_empty() {
            code.at_start = features_at_start(arch, elf, mapping);
        }
        code
    }

    /// Reads from one function's start to the next. Only what its jumps show to be code counts as a
    /// use, since tables may follow it. Returns whether it is one of libgcc's outline atomics.
    fn add(&mut self, arch: Arch, body: &[u8], address: u64, is_function: bool) -> bool {
        let end = address + body.len() as u64;
        let (mut is_code, mut furthest, mut is_after_branch) = (is_function, address, false);
        let (mut seen, mut styles, mut is_outline) = (Vec::new(), [false; 2], false);
        decode(arch, body, address, |found| {
            // What is no function may be data, in which any two bytes are likely to occur.
            self.tests_cpu |= found.tests_cpu && (is_function || body.len() < 1 << 16);
            let is_guarded = is_after_branch
                && found.feature == Some(CpuFeature::Lse)
                && found.address - address <= 16;
            is_outline |= is_guarded;
            if is_code && !is_guarded {
                found.style.into_iter().for_each(|style| styles[style as usize] = true);
                if let Some(feature) = found.feature.filter(|feature| !seen.contains(feature)) {
                    let rest = &body[(found.address - address) as usize..];
                    self.uses
                        .entry(feature)
                        .or_insert_with(|| Use::first(arch, rest, found.address))
                        .functions += 1;
                    seen.push(feature);
                }
            }
            if let Flow::Branch(target) | Flow::Jump(Some(target)) = found.flow
                && target < end
            {
                furthest = furthest.max(target);
            }
            let leaves = matches!(found.flow, Flow::Return | Flow::Stop | Flow::Jump(_));
            is_code &= !leaves || furthest > found.address;
            is_after_branch = matches!(found.flow, Flow::Branch(_));
            true
        });
        self.functions += 1;
        self.old_style += usize::from(styles[Style::Old as usize]);
        self.new_style += usize::from(styles[Style::New as usize]);
        is_outline
    }

    /// Whether all of it was compiled for a CPU with AVX or LSE, so that it has no code to fall back on.
    /// The rest allows for a few functions of static libraries.
    pub fn has_one_style(&self) -> bool {
        self.new_style > 0 && self.old_style * 20 <= self.new_style
    }
}

/// The address of each function, from the table that unwinding searches. It outlasts `strip`.
fn function_starts(mapping: Mapping) -> Option<Vec<u64>> {
    /// Version 1, with 32-bit fields that count from the table's own address. Every linker writes this.
    const FORM: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let what = "table of functions";
    let segment =
        mapping.segments.iter().find(|segment| segment.kind == object::elf::PT_GNU_EH_FRAME)?;
    let table = mapping.at(segment.address, what).ok()?;
    let count = table
        .value::<I32<LE>>(8, what)
        .ok()
        .filter(|_| table.read(0, 4, what).is_ok_and(|form| form == FORM))?;
    let rows = table.array::<[I32<LE>; 2]>(12, u64::try_from(count.get(LE)).ok()?, what).ok()?;
    let mut starts = Vec::from_iter(
        rows.iter().map(|[start, _]| segment.address.wrapping_add_signed(start.get(LE).into())),
    );
    starts.sort_unstable();
    starts.dedup();
    Some(starts)
}

// Follows the code that always runs: from `main` and each constructor, up to the first decision.

/// How many runs of instructions are followed in one file, and how long one may be.
const MAX_RUNS: usize = 4096;
const LONGEST_RUN: u64 = 1024;

fn features_at_start(arch: Arch, elf: &Elf, mapping: Mapping) -> BTreeMap<CpuFeature, Use> {
    let read = |address: u64| {
        let rest = mapping.at(address, "code").ok().filter(|_| address != 0)?;
        rest.read(0, rest.len().min(LONGEST_RUN), "code").ok()
    };
    let mut pending = elf.dynamic.constructors.clone();
    if elf.is_program() && arch == Arch::Amd64 {
        pending.extend(read(elf.entry).and_then(|bytes| amd64::main_address(&bytes, elf.entry)));
    }
    let (mut found, mut followed) = (BTreeMap::new(), BTreeSet::new());
    while let Some(address) = pending.pop().filter(|_| followed.len() < MAX_RUNS) {
        let Some(bytes) = followed.insert(address).then(|| read(address)).flatten() else {
            continue;
        };
        decode(arch, &bytes, address, |instruction| {
            if let Some(feature) = instruction.feature {
                let rest = &bytes[instruction.address.wrapping_sub(address) as usize..];
                found.entry(feature).or_insert_with(|| Use::first(arch, rest, instruction.address));
            }
            if let Flow::Call(target) | Flow::Jump(target) = instruction.flow {
                pending.extend(target);
            }
            // What follows a call may be another function, if the call never returns.
            instruction.flow == Flow::Next
        });
    }
    found
}
