//! The table of checks. Each has a file, and returns its findings or why it could not run.

mod baseline;
mod duplicates;
mod gpu_code;
mod integrity;
mod kernel_data;
mod kernel_packs;
mod libraries;
mod licenses;
mod machine;
mod members;
mod modes;
mod opencl;
mod owners;
mod package;
mod run_time;
mod search_paths;
mod segments;
mod shebangs;
mod size;
mod sonames;
mod symbols;
mod symlinks;
mod system_libraries;
mod wheels;

pub use self::baseline::glibc_floor;
use super::Subject;
use crate::manifest::Finding;

type Outcome = Result<Vec<Finding>, &'static str>;
type Check = fn(&Subject) -> Outcome;

pub const INTEGRITY: &str = "integrity";
const NO_BINARIES: &str = "there is no program or library";
const NO_ISA: &str = "no AMD GPU is claimed";

pub const ALL: [(&str, Check); 24] = [
    (INTEGRITY, integrity::check),
    ("members", members::check),
    ("symlinks", symlinks::check),
    ("modes", modes::check),
    ("owners", owners::check),
    ("machine", machine::check),
    ("segments", segments::check),
    ("libraries", libraries::check),
    ("symbols", symbols::check),
    ("baseline", baseline::check),
    ("system-libraries", system_libraries::check),
    ("sonames", sonames::check),
    ("search-paths", search_paths::check),
    ("shebangs", shebangs::check),
    ("run-time-files", run_time::check),
    ("wheels", wheels::check),
    ("gpu-code", gpu_code::check),
    ("kernel-packs", kernel_packs::check),
    ("kernel-data", kernel_data::check),
    ("opencl", opencl::check),
    ("package", package::check),
    ("licenses", licenses::check),
    ("duplicates", duplicates::check),
    ("size", size::check),
];

/// A check with nothing to inspect has not passed.
fn require_binaries(subject: &Subject) -> Result<(), &'static str> {
    subject.view.binaries().next().map(drop).ok_or(NO_BINARIES)
}
