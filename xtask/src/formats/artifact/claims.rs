//! The requirements that an artifact is audited against, and the kinds of packaging.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use derive_more::Display;

use super::archive::Listing;
use super::{Container, View};
use crate::formats::archive::read;
use crate::formats::recipe::{Board, Gpu, Waiver};
use crate::formats::types::{Arch, CpuLevel, Glob, Isa, Name, Os, Version};

/// What an artifact claims to support, and what it may expect of the user's system. The values come
/// from a recipe, from command-line options or from the package's own metadata.
#[derive(Debug, Clone, Default)]
pub struct Claims {
    /// The target system. If `None`, the system that most of its programs and libraries are for.
    pub os: Option<Os>,
    pub arch: Option<Arch>,
    pub isas: BTreeSet<Isa>,
    /// Whether it claims to run on an OpenCL GPU.
    pub uses_opencl: bool,
    pub opencl: Option<Version>,
    /// The vendor-neutral GPU APIs that it uses, each with the newest version allowed.
    pub apis: BTreeMap<Name, Version>,
    /// Folders of pinned programs that a check may run, such as the SPIR-V validator.
    pub program_folders: Vec<Utf8PathBuf>,
    pub glibc: Option<Version>,
    pub gcc: GccLimit,
    pub cpu: Option<CpuLevel>,
    /// The versions of CPython that may import its extensions.
    pub python: Option<PythonAbi>,
    /// The platforms that its metadata says it runs on.
    pub platforms: Vec<Platform>,
    /// Whether its metadata says that it runs on every platform.
    pub is_for_any_platform: bool,
    /// Whether its metadata promises no compiled code.
    pub has_no_binaries: bool,
    /// Whether it depends on packages with unknown contents, which may provide a missing library.
    pub has_unknown_dependencies: bool,
    /// The sonames that the user's system provides, besides those that every system has.
    pub host_libraries: BTreeSet<String>,
    /// For each library of which it depends on another version, the package that it depends on.
    pub other_versions: BTreeMap<String, String>,
    /// The libraries of the SDK that the user's system must have, by soname.
    pub sdk_libraries: BTreeMap<String, Utf8PathBuf>,
    /// Folders of the bundle that its launcher puts in LD_LIBRARY_PATH.
    pub library_path: Vec<String>,
    /// Whether Crossdock built it. Some findings, such as a missing licence, are then errors.
    pub is_own: bool,
    pub waivers: Vec<Waiver>,
    /// Waivers for every finding of a check in the files that match.
    pub broad_waivers: Vec<(Name, Glob)>,
    /// For a Crossdock package: the folder that holds the bundle. Waivers' paths are relative to
    /// it.
    pub package_folder: Option<String>,
}

/// A platform that a package states. A part that it does not state is `None`.
#[derive(Debug, Clone, Default)]
pub struct Platform {
    /// As the package writes it.
    pub name: String,
    pub os: Option<Os>,
    pub arch: Option<Arch>,
    pub libc: Option<Libc>,
    /// Whether it names a system or a CPU whose binaries the audit cannot read.
    pub is_unsupported: bool,
    /// Whether the package's name says that it is for another CPU. Some npm packages allow a second
    /// one only so that an application can be packed there.
    pub is_nominal: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display(rename_all = "lowercase")]
pub enum Libc {
    Glibc,
    Musl,
}

/// The newest GCC whose libstdc++ and libgcc_s may be needed.
#[derive(Debug, Clone, Default)]
pub enum GccLimit {
    #[default]
    UsualWithGlibc,
    Version(Version),
    None,
}

/// The versions of Python 3 that a wheel's tag supports.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PythonAbi {
    /// Specific versions, from tags such as `cp311`. They are written `311`, or `313t` for a
    /// free-threaded build.
    Versions(Vec<String>),
    /// `abi3`: this minor version and every later one.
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

    /// The claimed architecture, else that of most of its files.
    pub fn arch_of(&self, view: &View) -> Arch {
        self.arch.or_else(|| view.main_arch()).unwrap_or(Arch::Amd64)
    }
}

/// The packaging system, which decides where files are installed and where dependencies come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packaging {
    /// A folder or an archive. It can be unpacked anywhere, so it must be self-contained.
    Bundle,
    Deb,
    Wheel,
    Npm,
    Conda,
    /// A single program or library, without the files that it is installed with.
    LoneBinary,
}

impl Packaging {
    pub(super) fn of(container: Container, name: &str, listed: &Listing) -> Self {
        let has = |wanted: &str| {
            listed
                .iter()
                .any(|(member, _)| read::normalise_name(&member.name).as_deref() == Some(wanted))
        };
        match container {
            Container::Deb => Self::Deb,
            Container::Zip if name.to_lowercase().ends_with(".whl") => Self::Wheel,
            Container::Tar if has("package/package.json") => Self::Npm,
            _ if has("info/index.json") => Self::Conda,
            _ => Self::Bundle,
        }
    }

    /// A member's path after installation, given its normalised name. pip moves a wheel's
    /// `.data/platlib` and `.data/purelib` folders to the top.
    pub(super) fn installed_name(self, name: &str) -> &str {
        if self == Self::Wheel
            && let Some((top, rest)) = name.split_once('/')
            && top.ends_with(".data")
            && let Some(inside) = rest.strip_prefix("platlib/").or(rest.strip_prefix("purelib/"))
        {
            return inside;
        }
        name
    }

    /// Whether it is installed among the files of other packages.
    pub fn is_installed_with_other_files(self) -> bool {
        self != Self::Bundle
    }
}

impl View {
    /// The path in the view of a file that a wheel's RECORD lists. `site` is the folder that holds
    /// the wheel's `.dist-info`.
    pub fn recorded_path(&self, site: &str, name: &str) -> String {
        format!("{site}/{}", self.packaging.installed_name(name))
    }
}
