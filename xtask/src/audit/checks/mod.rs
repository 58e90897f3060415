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
mod windows;

pub use self::baseline::glibc_floor;
pub use self::gpu_code::served_isas;
use self::windows::{linking, no_such_rule};
use super::Subject;
use crate::manifest::Finding;

type Outcome = Result<Vec<Finding>, &'static str>;
type Check = fn(&Subject) -> Outcome;

pub const INTEGRITY: &str = "integrity";
const NO_BINARIES: &str = "there is no program or library";
const NO_ISA: &str = "no AMD GPU is claimed";

/// Its name, and the check for Linux and for Windows.
pub const ALL: [(&str, Check, Check); 24] = [
    (INTEGRITY, integrity::check, integrity::check),
    ("members", members::check, windows::members::check),
    ("symlinks", symlinks::check, windows::members::symlinks),
    ("modes", modes::check, no_such_rule),
    ("owners", owners::check, no_such_rule),
    ("machine", machine::check, machine::check),
    ("segments", segments::check, no_such_rule),
    ("libraries", libraries::check, linking::libraries),
    ("symbols", symbols::check, linking::symbols),
    ("baseline", baseline::check, no_such_rule),
    ("system-libraries", system_libraries::check, linking::system_libraries),
    ("sonames", sonames::check, no_such_rule),
    ("search-paths", search_paths::check, no_such_rule),
    ("shebangs", shebangs::check, no_such_rule),
    ("run-time-files", run_time::check, linking::run_time),
    ("wheels", wheels::check, wheels::check),
    ("gpu-code", gpu_code::check, gpu_code::check),
    ("kernel-packs", kernel_packs::check, kernel_packs::check),
    ("kernel-data", kernel_data::check, kernel_data::check),
    ("opencl", opencl::check, no_such_rule),
    ("package", package::check, no_such_rule),
    ("licenses", licenses::check, licenses::check),
    ("duplicates", duplicates::check, duplicates::check),
    ("size", size::check, size::check),
];

/// A check with nothing to inspect has not passed.
fn require_binaries(subject: &Subject) -> Result<(), &'static str> {
    subject.view.payloads().next().map(drop).ok_or(NO_BINARIES)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_plan_knows_each_check_by_name() {
        assert_eq!(super::ALL.map(|(name, ..)| name), crate::manifest::CHECKS);
    }
}
