//! What a simulated GPU saw during one run of a program.
//!
//! The file is a series of records. Each is a word, a space, some text and a zero byte, and is
//! appended with one write, so that a program which is killed leaves whole records.

use std::collections::BTreeSet;
use std::io::Write;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use crate::sys::{Result, pattern};

/// The variable that gives the journal's path to a simulator that runs inside the program.
pub const VARIABLE: &str = "CROSSDOCK_DEVICE_JOURNAL";

#[derive(Debug, Default, Clone)]
pub struct Journal {
    /// The kernels that were compiled for the device or loaded into it. One source may be built
    /// with several sets of options, so a name may be followed by a space and a key for the build.
    pub ready: BTreeSet<String>,
    pub launched: BTreeSet<String>,
    /// Irregular behaviour that is tolerated, as long as the results are right.
    pub remarks: BTreeSet<String>,
    /// How many instructions the waves of the program's own kernels executed.
    pub executed: u64,
    /// Examples of the loaded instructions that the simulator could not execute.
    pub unknown: BTreeSet<String>,
    /// The ELF notes of each loaded code object, in hexadecimal.
    pub notes: Vec<String>,
    /// An instruction that a kernel reached, and that the simulator does not know.
    pub gap: Option<String>,
    /// What the program did wrong.
    pub fault: Option<String>,
    /// Why the simulator itself could not continue.
    pub broken: Option<String>,
}

impl Journal {
    pub fn path(folder: &Utf8Path) -> Utf8PathBuf {
        folder.join("journal")
    }

    /// Appends a record. `word` is the name of the field that it belongs to.
    pub fn append(folder: &Utf8Path, word: &str, text: &str) -> Result<()> {
        let mut file =
            fs_err::OpenOptions::new().create(true).append(true).open(Self::path(folder))?;
        Ok(file.write_all(format!("{word} {}\0", text.replace('\0', "")).as_bytes())?)
    }

    /// The journal is empty if the program never used the device.
    pub fn read(folder: &Utf8Path) -> Result<Self> {
        let path = Self::path(folder);
        let mut journal = Self::default();
        let bytes = if path.exists() { fs_err::read(path)? } else { Vec::new() };
        let records = String::from_utf8_lossy(&bytes);
        for (word, text) in records.split('\0').filter_map(|record| record.split_once(' ')) {
            let text = text.to_owned();
            match word {
                "ready" => {
                    journal.ready.insert(text);
                }
                "launched" => {
                    journal.launched.insert(text);
                }
                "remarks" => {
                    journal.remarks.insert(text);
                }
                "executed" => journal.executed += text.parse::<u64>().unwrap_or_default(),
                "unknown" => {
                    journal.unknown.insert(text);
                }
                "notes" => journal.notes.push(text),
                "gap" => {
                    journal.gap.get_or_insert(readable(&text));
                }
                "fault" => {
                    journal.fault.get_or_insert(readable(&text));
                }
                _ => {
                    journal.broken.get_or_insert(text);
                }
            }
        }
        Ok(journal)
    }

    /// Adds the kernels of another run.
    pub fn add(&mut self, other: Self) {
        self.ready.extend(other.ready);
        self.launched.extend(other.launched);
        self.unknown.extend(other.unknown);
        self.notes.extend(other.notes);
    }

    pub fn launched_names(&self) -> BTreeSet<&str> {
        self.launched.iter().map(|kernel| name_of(kernel)).collect()
    }

    /// The names of the kernels that are ready but were not launched. If a kernel has several
    /// builds, its entry says how many of them were not launched.
    pub fn never_launched(&self) -> Vec<String> {
        let builds = self.ready.iter().map(|kernel| name_of(kernel)).counts();
        let idle = self.ready.difference(&self.launched).map(|kernel| name_of(kernel));
        let describe = |(count, name): (usize, &str)| match builds[name] {
            1 => name.to_owned(),
            all => format!("{name} ({count} of {all} builds)"),
        };
        idle.dedup_with_count().map(describe).collect()
    }
}

/// Replaces the C++ names of kernels in `text` with readable ones, without their parameters.
/// Tensile's names have hundreds of letters, and are cut after the size of the tile.
pub fn readable(text: &str) -> String {
    pattern!(MANGLED = r"\b_Z\w+");
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let demangle = |found: &regex::Captures| {
        let symbol = cpp_demangle::Symbol::new(&found[0]).ok();
        let name = symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok());
        name.unwrap_or_else(|| found[0].to_owned())
    };
    pattern!(TENSILE = r"\b(Cijk_\w+?_MT\d+x\d+x\d+)_\w+");
    TENSILE.replace_all(&MANGLED.replace_all(text, demangle), "$1…").into_owned()
}

fn name_of(kernel: &str) -> &str {
    kernel.split_once(' ').map_or(kernel, |(name, _)| name)
}
