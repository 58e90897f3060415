//! Programs and libraries are for the claimed CPU.

use object::elf::Machine;

use super::{Outcome, Subject};
use crate::audit::finding::Causes;
use crate::audit::view::Content;

/// Code that a driver loads: Xtensa, Hexagon, CUDA, Intel graphics, AMD GPU, BPF and AI Engine.
const DEVICES: [u16; 7] = [94, 164, 190, 205, 224, 247, 264];

pub fn check(Subject { view, claims, .. }: &Subject) -> Outcome {
    let expected = claims.arch_of(view);
    let (mut causes, mut seen) = (Causes::default(), false);
    for (path, file) in view.files() {
        let identity = match &file.content {
            Content::Binary(binary) => binary.elf.identity,
            Content::Foreign(identity, _) if !DEVICES.contains(&identity.machine.0) => *identity,
            _ => continue,
        };
        seen = true;
        if identity.arch() != Some(expected) {
            let found =
                identity.arch().map_or_else(|| describe(identity.machine), |arch| arch.to_string());
            causes.error(
                path,
                format!("built for {found}, not {expected}"),
                "build it with the target's compiler, or give the right --arch",
            );
        }
    }
    if seen { Ok(causes.findings()) } else { Err(super::NO_BINARIES) }
}

fn describe(machine: Machine) -> String {
    match machine.0 {
        3 => "32-bit x86".to_owned(),
        40 => "32-bit Arm".to_owned(),
        other => format!("ELF machine {other}"),
    }
}
