//! Programs and libraries are for the claimed CPU.

use object::elf::Machine;
use object::pe::IMAGE_FILE_MACHINE_I386;

use super::{Outcome, Subject};
use crate::audit::finding::Causes;
use crate::audit::view::Content;
use crate::types::Os;

/// Code that a driver loads: Xtensa, Hexagon, CUDA, Intel graphics, AMD GPU, BPF and AI Engine.
const DEVICES: [u16; 7] = [94, 164, 190, 205, 224, 247, 264];

pub fn check(Subject { view, claims, .. }: &Subject) -> Outcome {
    let expected = claims.arch_of(view);
    let (mut causes, mut seen) = (Causes::default(), false);
    for (path, file) in view.files() {
        let (os, arch, other) = match &file.content {
            Content::Binary(binary) => (Os::Linux, binary.elf.identity.arch(), String::new()),
            Content::Foreign(identity, _) if !DEVICES.contains(&identity.machine.0) => {
                (Os::Linux, None, describe(identity.machine))
            }
            Content::Image(Ok(image)) if view.os == Os::Windows => (
                Os::Windows,
                image.pe.arch(),
                match image.pe.machine {
                    IMAGE_FILE_MACHINE_I386 => "32-bit x86".to_owned(),
                    other => format!("PE machine {:#x}", other.0),
                },
            ),
            _ => continue,
        };
        seen = true;
        if os != view.os {
            causes.error(
                path,
                format!("built for {os}, not {}", view.os),
                "leave it out, or give the right --os",
            );
        } else if arch != Some(expected) {
            let found = arch.map_or(other, |arch| arch.to_string());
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
