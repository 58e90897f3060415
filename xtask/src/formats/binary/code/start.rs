//! Follows the code that always runs: from `main` and each constructor, up to the first decision.

use std::collections::{BTreeMap, BTreeSet};

use super::{Flow, Use, amd64, decode};
use crate::formats::binary::elf::{Elf, Mapping};
use crate::formats::types::{Arch, CpuFeature};

/// How many runs of instructions are followed in one file, and how long one may be.
const MAX_RUNS: usize = 4096;
const LONGEST_RUN: u64 = 1024;

pub fn features(arch: Arch, elf: &Elf, mapping: Mapping) -> BTreeMap<CpuFeature, Use> {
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
