//! The table of checks. Each check has its own file, and returns either its findings or the reason
//! why it could not run.

mod baseline;
mod contents;
mod cpu;
mod ctypes;
mod cxx_runtime;
mod duplicates;
mod integrity;
mod launchers;
mod libraries;
mod licenses;
mod machine;
mod members;
mod modes;
mod owners;
mod package;
mod plug_ins;
mod python_abi;
mod run_time;
mod search_paths;
mod segments;
mod shebangs;
mod size;
mod sonames;
mod static_tls;
mod symbols;
mod symlinks;
mod system_libraries;
mod wheels;
mod windows;

use self::Rule::{Everywhere, LinuxOnly, PerSystem};
pub use self::baseline::glibc_floor;
use super::Subject;
use crate::formats::artifact::CheckOutcome as Outcome;
use crate::formats::types::Os;
use crate::gpu::{self, GpuCheck};

type CheckFn = fn(&Subject) -> Outcome;

pub const INTEGRITY: &str = "integrity";
const NO_BINARIES: &str = "there is no program or library";

#[derive(Clone, Copy)]
pub struct Check {
    pub name: &'static str,
    /// One sentence for users that says what must hold for the check to pass.
    pub summary: &'static str,
    rule: Rule,
}

#[derive(Clone, Copy)]
enum Rule {
    Everywhere(CheckFn),
    LinuxOnly(CheckFn),
    PerSystem { linux: CheckFn, windows: CheckFn },
    OfGpu(&'static GpuCheck),
}

/// Whether the files unpack, load and start.
const LOADING: [Check; 22] = [
    Check {
        name: INTEGRITY,
        summary: "The archive can be read to its end, has all its parts, and holds no corrupt program, library or GPU code.",
        rule: Everywhere(integrity::check),
    },
    Check {
        name: "contents",
        summary: "The archive holds at least one program or library that the audit can examine, unless it declares that it has no compiled code.",
        rule: Everywhere(contents::check),
    },
    Check {
        name: "members",
        summary: "Every member is a file, folder or link, appears once, and unpacks inside the destination under a name that the system allows.",
        rule: PerSystem { linux: members::check, windows: windows::members },
    },
    Check {
        name: "symlinks",
        summary: "Every symlink resolves to something inside the bundle, and a Windows bundle has no symlinks.",
        rule: PerSystem { linux: symlinks::check, windows: windows::symlinks },
    },
    Check {
        name: "modes",
        summary: "Every user can read the files and run the programs, and no file is world-writable, setuid or setgid.",
        rule: LinuxOnly(modes::check),
    },
    Check {
        name: "owners",
        summary: "The files of a tar archive or a Debian package belong to root.",
        rule: LinuxOnly(owners::check),
    },
    Check {
        name: "machine",
        summary: "Every program and library is built for the claimed architecture and system, unless its path names another platform and native files are present too. Every platform that a package states has its binaries.",
        rule: Everywhere(machine::check),
    },
    Check {
        name: "cpu",
        summary: "No instruction above the claimed CPU level can run without a run-time test of the CPU.",
        rule: Everywhere(cpu::check),
    },
    Check {
        name: "segments",
        summary: "Every ELF file has program headers that the loader accepts and maps, initialisers that point at code, a stack that is not executable, and on arm64 an alignment of at least 64 KiB.",
        rule: LinuxOnly(segments::check),
    },
    Check {
        name: "libraries",
        summary: "The loader would find every linked library, either in the bundle or among those that the system is declared to provide.",
        rule: PerSystem { linux: libraries::check, windows: windows::libraries },
    },
    Check {
        name: "symbols",
        summary: "Every symbol and symbol version that a file imports is defined by a library that is loaded with it.",
        rule: PerSystem { linux: symbols::check, windows: windows::symbols },
    },
    Check {
        name: "baseline",
        summary: "No file needs a newer glibc than the claimed one, or a newer libstdc++ or libgcc_s than systems with that glibc have, or a newer C++ runtime than the bundle holds.",
        rule: PerSystem { linux: baseline::check, windows: cxx_runtime::on_windows },
    },
    Check {
        name: "system-libraries",
        summary: "The bundle contains no part of the system's C library, of Windows or of a GPU driver.",
        rule: PerSystem { linux: system_libraries::check, windows: windows::system_libraries },
    },
    Check {
        name: "static-tls",
        summary: "No library that is opened at run time has more initial-exec thread-local data than dlopen has room for.",
        rule: LinuxOnly(static_tls::check),
    },
    Check {
        name: "sonames",
        summary: "No two different files have the same soname.",
        rule: LinuxOnly(sonames::check),
    },
    Check {
        name: "search-paths",
        summary: "No RPATH or RUNPATH entry is empty, depends on the working folder, names the build machine or leaves the bundle.",
        rule: LinuxOnly(search_paths::check),
    },
    Check {
        name: "shebangs",
        summary: "No script's first line and no .pth file names a path that only the build machine has.",
        rule: LinuxOnly(shebangs::check),
    },
    Check {
        name: "run-time-files",
        summary: "The bundle has the files that `policy/runtime.toml` says are needed only at run time, such as libraries opened with dlopen, and the libraries that its Python code opens.",
        rule: PerSystem { linux: run_time::check, windows: windows::run_time },
    },
    Check {
        name: "plug-ins",
        summary: "A ggml program has a backend for the CPU, and every backend is in a folder where ggml looks for backends.",
        rule: Everywhere(plug_ins::check),
    },
    Check {
        name: "launchers",
        summary: "A launcher has the program that it starts, and one that starts a bundled Python keeps the user's packages in `~/.local` from overriding the bundle's.",
        rule: PerSystem { linux: launchers::check, windows: launchers::batch_files },
    },
    Check {
        name: "wheels",
        summary: "Every file that an installed wheel's RECORD lists is present.",
        rule: Everywhere(wheels::check),
    },
    Check {
        name: "python-abi",
        summary: "Every Python version that a wheel's tag allows, or the Python that a bundle holds, can import its extension modules.",
        rule: Everywhere(python_abi::check),
    },
];

/// Whether the artifact is fit to distribute.
const DISTRIBUTION: [Check; 4] = [
    Check {
        name: "package",
        summary: "A Debian package has the right Architecture, depends on every system library that it needs, with a minimum version of libstdc++, and conflicts with the known packages that own the same paths.",
        rule: LinuxOnly(package::check),
    },
    Check {
        name: "licenses",
        summary: "The archive and each wheel in it include a licence, which is required of Crossdock's own releases and only a warning for other archives.",
        rule: Everywhere(licenses::check),
    },
    Check {
        name: "duplicates",
        summary: "The same contents should not be stored twice, which is only a warning.",
        rule: Everywhere(duplicates::check),
    },
    Check {
        name: "size",
        summary: "Every file to upload is smaller than 2 GiB, with a warning for a zip that unpacks to more than 2.5 GB.",
        rule: Everywhere(size::check),
    },
];

/// Every check, in the order of the report.
pub fn all() -> impl Iterator<Item = Check> {
    let of_gpus = gpu::checks();
    let of_gpus = of_gpus.map(|check| Check {
        name: check.name,
        summary: check.summary,
        rule: Rule::OfGpu(check),
    });
    LOADING.into_iter().chain(of_gpus).chain(DISTRIBUTION)
}

impl Check {
    pub(super) fn run(&self, subject: &Subject) -> Outcome {
        let is_linux = subject.view.os == Os::Linux;
        match self.rule {
            Everywhere(check) => check(subject),
            LinuxOnly(linux) | PerSystem { linux, .. } if is_linux => linux(subject),
            PerSystem { windows, .. } => windows(subject),
            Rule::OfGpu(check) if is_linux || check.applies_to_windows => {
                (check.run)(&subject.artifact())
            }
            LinuxOnly(_) | Rule::OfGpu(_) => Err("it does not apply to Windows"),
        }
    }
}

/// A check that has nothing to inspect is reported as not run, and never as passed.
fn require_binaries(subject: &Subject) -> Result<(), &'static str> {
    if subject.view.gpu_views().next().is_none() {
        return Err(NO_BINARIES);
    }
    Ok(())
}
