//! Programs and libraries are for the claimed CPU and system.

use object::elf::Machine;
use object::pe::IMAGE_FILE_MACHINE_I386;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::artifact::{FileType, shown};
use crate::formats::types::{Arch, Os};
use crate::stages::audit::linkage::Fault;
use crate::sys::pattern;

pattern!(LOOKS_LOADED = r"(?i)\.(so(\.[0-9.]+)?|dll|pyd|node)$|/bin/[^/]+$");
pattern!(AMD64 = r"(?i)x86[-_]64|amd64|x64");
pattern!(ARM64 = r"(?i)aarch64|arm64");
pattern!(OTHER_CPU = r"(?i)\barm|[-_]arm|x86|i[36]86|ia32|32\b|ppc|s390|riscv|loong|mips");
pattern!(
    OTHER_SYSTEM =
        r"(?i)\.dylib$|\.framework/|\.app/|darwin|mac|osx|apple|\bios|bsd|sunos|solaris|win"
);

#[derive(PartialEq)]
struct Platform {
    system: String,
    cpu: String,
}

pub fn check(subject: &Subject) -> Outcome {
    let Subject { view, claims, .. } = subject;
    let arch = claims.arch_of(view);
    let expected = Platform { system: view.os.to_string(), cpu: arch.to_string() };
    let files = view
        .files()
        .filter_map(|(path, file)| Some((path, platform(path, &file.content, view.os)?)));
    let (native, foreign): (Vec<_>, Vec<_>) = files.partition(|(_, found)| *found == expected);
    let mut causes = Causes::default();
    for (path, found) in &foreign {
        let is_other_system = found.system != expected.system;
        let (cause, remedy) = if is_other_system {
            (
                format!("built for {}, not {}", found.system, expected.system),
                "leave it out, or give the right --os",
            )
        } else {
            (
                format!("built for {}, not {arch}", found.cpu),
                "build it with the target's compiler, or give the right --arch",
            )
        };
        // A package may carry a file once for each platform, under a name that says so.
        let is_labelled = if is_other_system {
            OTHER_SYSTEM.is_match(shown(path)) || (view.os == Os::Windows && path.contains("linux"))
        } else {
            !claims.is_own && is_labelled_for_another_cpu(shown(path), arch)
        };
        let may_be_data = (is_other_system
            || view.packaging.is_installed_with_other_files() && !claims.is_own)
            && !LOOKS_LOADED.is_match(path);
        if (native.is_empty() && !claims.has_no_binaries)
            || is_linked(subject, path)
            || !(is_labelled || may_be_data)
        {
            causes.error(path, cause, remedy);
        } else if !is_labelled {
            causes.warning(path, cause, remedy);
        }
    }
    if native.is_empty() && foreign.is_empty() {
        Err(super::NO_BINARIES)
    } else {
        Ok(causes.findings())
    }
}

/// The platform that a file is built for. In a Linux artifact, Windows programs and DLLs count as
/// data, like pip's launchers.
fn platform(path: &str, content: &FileType, os: Os) -> Option<Platform> {
    let (system, cpu) = match content {
        FileType::Elf(binary) => ("linux", binary.elf.identity.arch()?.to_string()),
        FileType::Foreign(identity, _) if !identity.is_device_code() => {
            ("linux", describe(identity.machine))
        }
        FileType::Pe(Ok(image)) if os == Os::Windows || path.ends_with(".node") => {
            match (image.pe.arch(), image.pe.machine) {
                (Some(arch), _) => ("windows", arch.to_string()),
                (_, IMAGE_FILE_MACHINE_I386) => ("windows", "32-bit x86".to_owned()),
                (_, other) => ("windows", format!("PE machine {:#x}", other.0)),
            }
        }
        FileType::OtherSystem(system) => (*system, String::new()),
        _ => return None,
    };
    Some(Platform { system: system.to_owned(), cpu })
}

/// Whether the loader's search for a library ended at this file, and found nothing usable.
fn is_linked(subject: &Subject, path: &str) -> bool {
    subject.linkage.faults.iter().any(|(_, fault)| match fault {
        Fault::MissingLibrary { ended_on, .. } => ended_on.as_deref() == Some(path),
        _ => false,
    })
}

/// Whether the path names another CPU and does not also name the expected one.
fn is_labelled_for_another_cpu(path: &str, expected: Arch) -> bool {
    let (own, other) = if expected == Arch::Amd64 { (&AMD64, &ARM64) } else { (&ARM64, &AMD64) };
    !own.is_match(path) && (other.is_match(path) || OTHER_CPU.is_match(path))
}

fn describe(machine: Machine) -> String {
    match machine.0 {
        3 => "32-bit x86".to_owned(),
        40 => "32-bit Arm".to_owned(),
        other => format!("ELF machine {other}"),
    }
}
