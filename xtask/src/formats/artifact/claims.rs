//! What an artifact is said to be, and what the systems that it lands on provide.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;

use super::archive::Listing;
use super::{Container, View};
use crate::formats::archive::read;
use crate::formats::recipe::{Board, Gpu, Waiver};
use crate::formats::types::{Arch, CpuLevel, Glob, Isa, Name, Os, Version};

#[derive(Debug, Clone, Default)]
pub struct Claims {
    /// The system that it is for. If `None`, that of most of its programs and libraries.
    pub os: Option<Os>,
    pub arch: Option<Arch>,
    pub isas: BTreeSet<Isa>,
    /// It is said to run on an OpenCL GPU.
    pub uses_opencl: bool,
    pub opencl: Option<Version>,
    /// The APIs that it reaches any maker's GPU by, with the newest version that it may use.
    pub apis: BTreeMap<Name, Version>,
    /// Folders of pinned programs that a check may run, such as the validator of its compiler.
    pub program_folders: Vec<Utf8PathBuf>,
    pub glibc: Option<Version>,
    pub gcc: GccLimit,
    pub cpu: Option<CpuLevel>,
    /// The versions of CPython that may import its extensions.
    pub python: Option<PythonAbi>,
    /// Its packaging says that it has no compiled code.
    pub has_no_binaries: bool,
    /// It depends on packages whose files are not known, so what it lacks may be in those.
    pub has_unknown_dependencies: bool,
    /// Sonames, besides those that every system has.
    pub host_libraries: BTreeSet<String>,
    /// By soname: the files of an SDK that the system has installed.
    pub sdk_libraries: BTreeMap<String, Utf8PathBuf>,
    /// Folders of the bundle that its launcher puts in LD_LIBRARY_PATH.
    pub library_path: Vec<String>,
    /// It is a release of ours, in which a missing licence is an error.
    pub is_own: bool,
    pub waivers: Vec<Waiver>,
    /// Waivers for every finding of a check in the files that match.
    pub broad_waivers: Vec<(Name, Glob)>,
    /// For a package of ours: the folder that holds the bundle, where waivers' paths start.
    pub package_folder: Option<String>,
}

/// The newest GCC whose libstdc++ and libgcc_s may be needed.
#[derive(Debug, Clone, Default)]
pub enum GccLimit {
    #[default]
    UsualWithGlibc,
    Version(Version),
    None,
}

/// What the tag of a wheel says, with the minor version of Python 3.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PythonAbi {
    /// `cp311`, or with `t` for the free-threaded build. Each of these, as in `311` and `313t`.
    Versions(Vec<String>),
    /// `abi3`: this version, and every later one.
    Stable(u32),
    /// `py3-none`.
    Any,
}

impl Claims {
    pub fn add_gpu(&mut self, gpu: Gpu) {
        self.isas.extend(gpu.isas());
        if let Gpu::Board(_, board) = gpu {
            self.uses_opencl = true;
            self.add_board(board);
            self.opencl.get_or_insert(board.opencl.clone());
            self.host_libraries.extend(board.host_libraries.iter().map(ToString::to_string));
        }
    }

    /// Claims the board's CPU, and not its GPU.
    pub fn add_board(&mut self, board: &Board) {
        self.arch.get_or_insert(board.arch);
        self.cpu = self.cpu.take().or(board.cpu.clone());
    }

    /// What was said, else that of most of its files.
    pub fn arch_of(&self, view: &View) -> Arch {
        self.arch.or_else(|| view.main_arch()).unwrap_or(Arch::Amd64)
    }
}

// The kinds of package, and what tells them apart.

/// Whose rules put an artifact's files in place, and give it the libraries that it lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packaging {
    /// A folder or an archive, which is unpacked anywhere and must bring all that it needs.
    Bundle,
    Deb,
    Wheel,
    Npm,
    Conda,
    /// One program or library, away from whatever it is installed with.
    LoneBinary,
}

impl Packaging {
    pub(super) fn of(container: Container, name: &str, listed: &Listing) -> Self {
        let has = |wanted: &str| {
            listed.iter().any(|(member, _)| read::tidy(&member.name).as_deref() == Some(wanted))
        };
        match container {
            Container::Deb => Self::Deb,
            Container::Zip if name.to_lowercase().ends_with(".whl") => Self::Wheel,
            Container::Tar if has("package/package.json") => Self::Npm,
            _ if has("info/index.json") => Self::Conda,
            _ => Self::Bundle,
        }
    }

    /// Where a member lies once it is installed, given its tidy name. pip moves two folders of a wheel
    /// to the top, and the others far from it.
    pub(super) fn installed_name(self, name: &str) -> &str {
        let moved = || {
            let (data, rest) = name.split_once('/')?;
            let inside = rest.strip_prefix("platlib/").or(rest.strip_prefix("purelib/"));
            inside.filter(|_| self == Self::Wheel && data.ends_with(".data"))
        };
        moved().unwrap_or(name)
    }

    /// Whether it is installed among the files of other packages.
    pub fn has_neighbours(self) -> bool {
        self != Self::Bundle
    }
}

impl View {
    /// The path of what a wheel's RECORD names, from the folder that holds its `.dist-info`.
    pub fn recorded_path(&self, site: &str, name: &str) -> String {
        format!("{site}/{}", self.packaging.installed_name(name))
    }
}
