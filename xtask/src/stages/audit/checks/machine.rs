//! Programs and libraries are for the claimed CPU and system, and each platform that a package
//! states has them.

use std::collections::BTreeSet;

use object::elf::Machine;
use object::pe::IMAGE_FILE_MACHINE_I386;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::{Causes, list};
use crate::formats::artifact::{
    self, Defect, FileType, Libc, Packaging, file_name, folder_of, shown,
};
use crate::formats::binary::elf::Elf;
use crate::formats::manifest::Severity;
use crate::formats::types::{Arch, Os};
use crate::stages::audit::linkage::Fault;
use crate::sys::pattern;

pattern!(LOOKS_LOADED = r"(?i)\.(so(\.[0-9.]+)?|dll|pyd|node)$|/bin/[^/]+$");
pattern!(AMD64 = r"(?i)x86[-_]64|amd64|x64");
pattern!(ARM64 = r"(?i)aarch64|arm64");
pattern!(OTHER_CPU = r"(?i)\barm|[-_]arm|x86|i[36]86|ia32|32\b|ppc|s390|riscv|loong|mips");
pattern!(
    OTHER_SYSTEM = r"(?i)\.dylib$|\.framework/|\.app/|darwin|macos|osx|apple|bsd|sunos|solaris|windows|(^|[^a-z])(mac|ios|win)([^a-z]|$|x64|x86|arm)"
);
pattern!(NEVER_RUN = r"\.(o|a)$|\.dSYM/|-packages/|/node_modules/");
pattern!(NAMES_A_LIBC = r"(?i)musl|gnu|glibc|android");

#[derive(Clone, PartialEq)]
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
    let mut has_error = false;
    let is_for_other_systems_too = claims.is_for_any_platform
        || claims.platforms.iter().any(|stated| stated.os != Some(view.os))
        || (view.packaging == Packaging::Npm && claims.platforms.is_empty());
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
        let severity = if (native.is_empty() && !claims.has_no_binaries) || is_linked(subject, path)
        {
            Severity::Error
        } else if is_labelled {
            continue;
        } else if LOOKS_LOADED.is_match(path) {
            Severity::Error
        } else if !is_other_system {
            subject.severity(Defect::ForeignData)
        } else if NEVER_RUN.is_match(path) || is_for_other_systems_too {
            Severity::Warning
        } else {
            Severity::Error
        };
        has_error |= severity == Severity::Error;
        causes.add(severity, path, file_name(path), cause, remedy);
    }
    if !has_error {
        add_other_libc(subject, &mut causes);
        add_unserved(subject, &[&native[..], &foreign[..]].concat(), &mut causes);
    }
    if native.is_empty() && foreign.is_empty() {
        Err(super::NO_BINARIES)
    } else {
        Ok(causes.findings())
    }
}

/// Reports the files that need another C library than the package states.
fn add_other_libc(Subject { view, claims, .. }: &Subject, causes: &mut Causes) {
    let stated: BTreeSet<_> = claims.platforms.iter().filter_map(|each| each.libc).collect();
    let files: Vec<_> =
        view.binaries().filter_map(|(path, binary)| Some((path, libc(&binary.elf)?))).collect();
    for wanted in stated {
        let is_served = files.iter().any(|(_, libc)| *libc == wanted);
        for (path, libc) in files.iter().filter(|(_, libc)| *libc != wanted) {
            if !(is_served && NAMES_A_LIBC.is_match(shown(path))) {
                let cause =
                    format!("the package says that it is for {wanted}, but these need {libc}");
                causes.error(path, cause, "build them for that C library, or correct the metadata");
            }
        }
    }
}

/// The C library that a file links. A static program needs none.
fn libc(elf: &Elf) -> Option<Libc> {
    let mut names = elf.dynamic.needed.iter().chain(&elf.interpreter).map(|name| file_name(name));
    names.find_map(|name| {
        if name == "libc.so.6" || name.starts_with("ld-linux") {
            Some(Libc::Glibc)
        } else if name == "libc.so" || name.starts_with("libc.musl") || name.starts_with("ld-musl")
        {
            Some(Libc::Musl)
        } else {
            None
        }
    })
}

/// Reports the stated platforms for which none of the `files` is built.
fn add_unserved(subject: &Subject, files: &[(&str, Platform)], causes: &mut Causes) {
    let claims = subject.claims;
    let Some((first, built_for)) = files.first() else { return };
    let remedy = "state only the platforms that it has binaries for";
    if claims.is_for_any_platform {
        // Code may choose among files whose folders name their platform. Windows programs may be
        // data, as pip's launchers are.
        let is_optional = |path: &str| {
            let folder = shown(folder_of(path));
            path.ends_with(".exe")
                || [&AMD64, &ARM64, &OTHER_SYSTEM].iter().any(|name| name.is_match(folder))
                || folder.contains("linux")
        };
        let is_for_one = files.iter().all(|(path, found)| found == built_for && !is_optional(path));
        let severity = if is_for_one { Severity::Error } else { Severity::Warning };
        for (path, _) in files {
            causes.add(
                severity,
                path,
                file_name(path),
                "the package says that it is for any platform, but it holds",
                remedy,
            );
        }
    }
    let serves = |stated: &artifact::Platform, found: &Platform| {
        if stated.is_unsupported {
            let is_read =
                |name: &String| ["linux", "windows", "amd64", "arm64"].contains(&name.as_str());
            return !is_read(&found.system) || !is_read(&found.cpu);
        }
        stated.os.is_none_or(|os| os.to_string() == found.system)
            && stated.arch.is_none_or(|arch| arch.to_string() == found.cpu || found.cpu.is_empty())
    };
    let unserved: Vec<_> = claims
        .platforms
        .iter()
        .filter(|stated| !files.iter().any(|(_, found)| serves(stated, found)))
        .collect();
    if !unserved.is_empty() {
        let is_partly_served = unserved.len() < claims.platforms.len();
        let severity = if is_partly_served && unserved.iter().all(|stated| stated.is_nominal) {
            Severity::Warning
        } else if is_partly_served {
            subject.severity(Defect::UnservedPlatform)
        } else {
            Severity::Error
        };
        let names = list(unserved.iter().map(|stated| &stated.name));
        let cause = format!(
            "the package says that it is for {names}, but its binaries are for other platforms, such as"
        );
        causes.add(severity, first, &names, cause, remedy);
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
