//! The table of checks. Each has a file, and returns its findings or why it could not run.

mod baseline;
mod contents;
mod cpu;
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
    Check { name: INTEGRITY, rule: Everywhere(integrity::check) },
    Check { name: "contents", rule: Everywhere(contents::check) },
    Check { name: "members", rule: PerSystem { linux: members::check, windows: windows::members } },
    Check {
        name: "symlinks",
        rule: PerSystem { linux: symlinks::check, windows: windows::symlinks },
    },
    Check { name: "modes", rule: LinuxOnly(modes::check) },
    Check { name: "owners", rule: LinuxOnly(owners::check) },
    Check { name: "machine", rule: Everywhere(machine::check) },
    Check { name: "cpu", rule: LinuxOnly(cpu::check) },
    Check { name: "segments", rule: LinuxOnly(segments::check) },
    Check {
        name: "libraries",
        rule: PerSystem { linux: libraries::check, windows: windows::libraries },
    },
    Check { name: "symbols", rule: PerSystem { linux: symbols::check, windows: windows::symbols } },
    Check { name: "baseline", rule: LinuxOnly(baseline::check) },
    Check {
        name: "system-libraries",
        rule: PerSystem { linux: system_libraries::check, windows: windows::system_libraries },
    },
    Check { name: "static-tls", rule: LinuxOnly(static_tls::check) },
    Check { name: "sonames", rule: LinuxOnly(sonames::check) },
    Check { name: "search-paths", rule: LinuxOnly(search_paths::check) },
    Check { name: "shebangs", rule: LinuxOnly(shebangs::check) },
    Check {
        name: "run-time-files",
        rule: PerSystem { linux: run_time::check, windows: windows::run_time },
    },
    Check { name: "plug-ins", rule: LinuxOnly(plug_ins::check) },
    Check { name: "launchers", rule: LinuxOnly(launchers::check) },
    Check { name: "wheels", rule: Everywhere(wheels::check) },
    Check { name: "python-abi", rule: Everywhere(python_abi::check) },
];

/// Whether the artifact is fit to distribute.
const DISTRIBUTION: [Check; 4] = [
    Check { name: "package", rule: LinuxOnly(package::check) },
    Check { name: "licenses", rule: Everywhere(licenses::check) },
    Check { name: "duplicates", rule: Everywhere(duplicates::check) },
    Check { name: "size", rule: Everywhere(size::check) },
];

/// Every check, in the order of the report.
pub fn all() -> impl Iterator<Item = Check> {
    let of_gpus = gpu::checks();
    let of_gpus = of_gpus.map(|check| Check { name: check.name, rule: Rule::OfGpu(check) });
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
            LinuxOnly(_) | Rule::OfGpu(_) => Err("Windows has no such rule"),
        }
    }
}

/// A check with nothing to inspect has not passed.
fn require_binaries(subject: &Subject) -> Result<(), &'static str> {
    subject.view.gpu_views().next().map(drop).ok_or(NO_BINARIES)
}
