//! The kernel and the loader accept each file's program headers, on every page size, and
//! the addresses in them lead to what they should.

use object::elf::PT_GNU_STACK;

use super::{Outcome, Subject};
use crate::formats::artifact::finding::Causes;
use crate::formats::binary::elf::Segment;
use crate::formats::types::Arch;

const RELINK: &str = "link it again; old versions of patchelf and strip cause this";

pub fn check(subject: &Subject) -> Outcome {
    super::require_binaries(subject)?;
    let arch = subject.claims.arch_of(subject.view);
    // Kernels for arm64 use pages of up to 64 KiB.
    let (page, loader) = match arch {
        Arch::Amd64 => (0x1000, "/lib64/ld-linux-x86-64.so.2"),
        Arch::Arm64 => (0x10000, "/lib/ld-linux-aarch64.so.1"),
    };
    let is_for_musl = |named: &str| {
        named.starts_with("/lib/ld-musl") && subject.claims.host_libraries.contains("libc.so")
    };
    let mut causes = Causes::default();
    for (path, binary) in subject.view.binaries() {
        if binary.elf.identity.arch() != Some(arch) {
            continue;
        }
        let elf = &binary.elf;
        let loads: Vec<&Segment> = elf.loads().collect();
        let is_skewed = |load: &&Segment| {
            !load.address.wrapping_sub(load.offset).is_multiple_of(load.align.max(page))
        };
        if arch == Arch::Arm64 && loads.iter().any(|load| load.align < page) {
            let cause = "aligned to less than 64 KiB, which kernels with larger pages cannot load";
            causes.error(path, cause, "link with `-z max-page-size=65536`");
        } else if loads.iter().any(is_skewed) {
            causes.error(path, "a segment's address and offset have different alignments", RELINK);
        }
        if loads.iter().any(|load| load.file_size > load.memory_size)
            || !loads.is_sorted_by_key(|load| load.address)
        {
            let cause = "segments are out of order, or larger in the file than in memory";
            causes.error(path, cause, RELINK);
        }
        for problem in &binary.strays {
            causes.error(path, problem, RELINK);
        }
        let remedy = "link with `-z noexecstack`";
        match elf.segments.iter().rfind(|segment| segment.kind == PT_GNU_STACK) {
            Some(stack) if stack.executable => causes.error(
                path,
                "an executable stack, which dlopen refuses from glibc 2.41 on",
                remedy,
            ),
            // A static program does not use the dynamic loader.
            None if arch == Arch::Amd64 && (!elf.is_program() || elf.interpreter.is_some()) => {
                let cause = "no stack header, which on amd64 asks for an executable stack";
                causes.error(path, cause, remedy)
            }
            _ => {}
        }
        if let Some(other) = &elf.interpreter
            && elf.is_program()
            && other != loader
            && !is_for_musl(other)
        {
            let cause = format!("the ELF interpreter is {other}, but systems have {loader}");
            causes.error(path, cause, "link it with the system's own toolchain, against glibc");
        }
    }
    Ok(causes.findings())
}
