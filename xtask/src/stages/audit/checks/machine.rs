//! Programs and libraries are for the claimed CPU.

use object::elf::Machine;
use object::pe::IMAGE_FILE_MACHINE_I386;

use super::{Outcome, Subject};
use crate::formats::artifact::Content;
use crate::formats::artifact::finding::Causes;
use crate::formats::types::Os;

pub fn check(Subject { view, claims, .. }: &Subject) -> Outcome {
    let expected = claims.arch_of(view);
    let (mut causes, mut seen) = (Causes::default(), false);
    for (path, file) in view.files() {
        let (os, arch, other) = match &file.content {
            Content::Elf(binary) => (Os::Linux, binary.elf.identity.arch(), String::new()),
            Content::Foreign(identity, _) if !identity.is_device_code() => {
                (Os::Linux, None, describe(identity.machine))
            }
            Content::Pe(Ok(image)) if view.os == Os::Windows => (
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
