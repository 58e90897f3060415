//! Decodes the machine code of an ELF or PE file, to tell which CPUs can run it.

mod amd64;
mod arm64;
pub mod calls;
mod windows;

use std::collections::{BTreeMap, BTreeSet};

use object::{I32, LittleEndian as LE};

use super::Bytes;
use super::elf::{Elf, Mapping};
use crate::formats::types::{Arch, CpuFeature};
use crate::sys::pattern;

/// Code is read in chunks of about this size.
const CHUNK_SIZE: u64 = 4 << 20;
const LONGEST_FUNCTION: u64 = 1 << 20;
/// Decoding stops early once a file is known to test the CPU and has this many functions of the old
/// style, because the rest cannot change the result.
const ENOUGH_FUNCTIONS: usize = 2000;

// The names of imported functions and variables that report the CPU's features.
pattern!(
    CPU_QUERY = r"(?i)cpu_?(info|id|feat|supp|cap|flag|model)|hwcap|^getauxval|SupportedTargets|(ia32|arm)cap"
);

/// The CPU features that a file's code uses.
#[derive(Debug, Default)]
pub struct Code {
    pub uses: BTreeMap<CpuFeature, Use>,
    /// The features that are used unconditionally at start-up, before the first branch.
    pub at_start: BTreeMap<CpuFeature, Use>,
    /// Whether it can detect the CPU's features at run time.
    pub tests_cpu: bool,
    /// Whether it holds Microsoft's start-up code, which tests the CPU for the few routines of the
    /// C and C++ libraries, and the loops, that the compiler gave a faster version.
    pub has_runtime_test: bool,
    pub functions: usize,
    /// The number of functions with instructions of each `Style`.
    pub old_style: usize,
    pub new_style: usize,
}

/// Where a CPU feature is used.
#[derive(Debug)]
pub struct Use {
    pub functions: usize,
    /// The name and the address of the first such instruction.
    pub example: (String, u64),
}

/// Shows which CPU a function was compiled for. With AVX enabled, a compiler uses the new encoding
/// for every vector instruction, and with LSE enabled it uses LSE for every atomic operation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Old,
    New,
}

/// An instruction's effect on control flow. A target is `None` if it is indirect.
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
    /// Decodes the executable segments. Unreadable parts are skipped, because the loader does not
    /// validate them either.
    pub fn read(bytes: Bytes, elf: &Elf) -> Self {
        let Some(arch) = elf.identity.arch() else { return Self::default() };
        let mapping = Mapping { bytes, segments: &elf.segments };
        let mut names = elf.dynamic.imports().filter_map(|import| str::from_utf8(import.name).ok());
        let tests_cpu = elf.dynamic.has_ifunc() || names.any(|name| CPU_QUERY.is_match(name));
        let mut code = Self { tests_cpu, ..Self::default() };
        let starts = function_starts(mapping).unwrap_or_default();
        // Older linkers also put constants and GPU code in the executable segment, after the last
        // function.
        let end_of_code =
            starts.last().map_or(u64::MAX, |last| last.saturating_add(LONGEST_FUNCTION));
        let mut has_outline_atomics = false;
        // Decode at most the file's size in total, even if segments overlap.
        let mut left = bytes.len();
        for segment in elf.loads().filter(|segment| segment.executable) {
            let size = segment.file_size.min(left);
            left -= size;
            let end = segment.address.saturating_add(size).min(end_of_code);
            let mut at = segment.address;
            while at < end && !code.is_settled() {
                let limit = end.min(at.saturating_add(CHUNK_SIZE));
                let first = starts.partition_point(|start| *start < at);
                let last = starts.partition_point(|start| *start <= limit);
                let starts_in_chunk = &starts[first..last];
                // If possible, end the chunk where a function starts.
                let stop = match starts_in_chunk.last() {
                    Some(&start) if start > at && limit < end => start,
                    _ => limit,
                };
                let offset = segment.offset + (at - segment.address);
                let Ok(chunk) = bytes.read(offset, stop - at, "code") else { break };
                let mut bounds = vec![at];
                bounds
                    .extend(starts_in_chunk.iter().filter(|start| (at + 1..stop).contains(start)));
                bounds.push(stop);
                for pair in bounds.windows(2) {
                    let body = &chunk[(pair[0] - at) as usize..(pair[1] - at) as usize];
                    let is_function = pair[0] != at || starts_in_chunk.first() == Some(&at);
                    has_outline_atomics |= code.add(arch, body, pair[0], is_function, |_| {});
                }
                at = stop;
            }
        }
        // libgcc imports this for `__builtin_cpu_supports`, which is a real test of the CPU, but
        // also for its outline atomics, which guard nothing else.
        code.tests_cpu |= elf.dynamic.imports_any(&["__getauxval"]) && !has_outline_atomics;
        if !code.uses.is_empty() {
            let read = |address: u64| run_at(mapping.at(address, "code").ok()?);
            let mut starts = elf.dynamic.constructors.clone();
            if elf.is_program() && arch == Arch::Amd64 {
                starts.extend(read(elf.entry).and_then(|run| amd64::main_address(&run, elf.entry)));
            }
            code.at_start = features_at_start(arch, starts, read);
        }
        code
    }

    fn is_settled(&self) -> bool {
        (self.tests_cpu || self.has_runtime_test) && self.old_style > ENOUGH_FUNCTIONS
    }

    /// Decodes from one function's start to the next. Data tables may follow a function, so an
    /// instruction counts only if the control flow can reach it. Returns whether the function is
    /// one of libgcc's outline atomics. `calls` gets each address outside it that it calls or jumps
    /// to.
    fn add(
        &mut self,
        arch: Arch,
        body: &[u8],
        address: u64,
        is_function: bool,
        mut calls: impl FnMut(u64),
    ) -> bool {
        let end = address + body.len() as u64;
        let mut is_code = is_function;
        let mut furthest = address;
        let mut is_after_branch = false;
        let mut seen = Vec::new();
        let mut styles = [false; 2];
        let mut is_outline = false;
        decode(arch, body, address, |found| {
            // A large range outside any function may be data, in which the two bytes of `cpuid` are
            // likely to occur by chance.
            self.tests_cpu |= found.tests_cpu && (is_function || body.len() < 1 << 16);
            let is_guarded = is_after_branch
                && found.feature == Some(CpuFeature::Lse)
                && found.address - address <= 16;
            is_outline |= is_guarded;
            if let Flow::Call(Some(target)) | Flow::Jump(Some(target)) = found.flow
                && is_code
                && !(address..end).contains(&target)
            {
                calls(target);
            }
            if is_code && !is_guarded {
                if let Some(style) = found.style {
                    styles[style as usize] = true;
                }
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

    /// Whether the whole file was compiled for a CPU with AVX or LSE, so that it has no fallback
    /// code. Up to 5% of old-style functions are allowed, which come from static libraries.
    pub fn has_one_style(&self) -> bool {
        self.new_style > 0 && self.old_style * 20 <= self.new_style
    }
}

/// The address of each function, from the search table in `.eh_frame_hdr`, which `strip` keeps.
fn function_starts(mapping: Mapping) -> Option<Vec<u64>> {
    /// Version 1, with 32-bit offsets relative to the table's address. Every linker writes this
    /// form.
    const FORM: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let what = "table of functions";
    let segment =
        mapping.segments.iter().find(|segment| segment.kind == object::elf::PT_GNU_EH_FRAME)?;
    let table = mapping.at(segment.address, what).ok()?;
    if table.read(0, 4, what).ok()? != FORM {
        return None;
    }
    let count = table.value::<I32<LE>>(8, what).ok()?;
    let rows = table.array::<[I32<LE>; 2]>(12, u64::try_from(count.get(LE)).ok()?, what).ok()?;
    let mut starts: Vec<u64> = rows
        .iter()
        .map(|[start, _]| segment.address.wrapping_add_signed(start.get(LE).into()))
        .collect();
    starts.sort_unstable();
    starts.dedup();
    Some(starts)
}

/// The most straight-line runs of instructions that are followed in one file, and their length in
/// bytes.
const MAX_RUNS: usize = 4096;
const LONGEST_RUN: u64 = 1024;

fn run_at(rest: Bytes) -> Option<Vec<u8>> {
    rest.read(0, rest.len().min(LONGEST_RUN), "code").ok()
}

/// Follows the code that always runs: from each of the `pending` addresses, such as those of `main`
/// and the constructors, up to the first branch.
fn features_at_start(
    arch: Arch,
    mut pending: Vec<u64>,
    read: impl Fn(u64) -> Option<Vec<u8>>,
) -> BTreeMap<CpuFeature, Use> {
    let mut found = BTreeMap::new();
    let mut followed = BTreeSet::new();
    while followed.len() < MAX_RUNS
        && let Some(address) = pending.pop()
    {
        if !followed.insert(address) {
            continue;
        }
        let Some(bytes) = read(address).filter(|_| address != 0) else { continue };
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
