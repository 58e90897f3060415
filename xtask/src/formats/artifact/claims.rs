//! What an artifact is said to be, and what the systems that it lands on provide.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;

use super::View;
use crate::formats::recipe::{Gpu, Waiver};
use crate::formats::types::{Arch, Isa, Os, Version};

#[derive(Debug, Clone, Default)]
pub struct Claims {
    /// The system that it is for. If `None`, that of most of its programs and libraries.
    pub os: Option<Os>,
    pub arch: Option<Arch>,
    pub isas: BTreeSet<Isa>,
    /// It is said to run on an OpenCL GPU.
    pub uses_opencl: bool,
    pub opencl: Option<Version>,
    pub glibc: Option<Version>,
    /// Sonames, besides those that every system has.
    pub host_libraries: BTreeSet<String>,
    /// By soname: the files of an SDK that the system has installed.
    pub sdk_libraries: BTreeMap<String, Utf8PathBuf>,
    /// Folders of the bundle that its launcher puts in LD_LIBRARY_PATH.
    pub library_path: Vec<String>,
    /// It is a release of ours, in which a missing licence is an error.
    pub is_own: bool,
    pub waivers: Vec<Waiver>,
    /// For a package of ours: the folder that holds the bundle, where waivers' paths start.
    pub package_folder: Option<String>,
}

impl Claims {
    pub fn add_gpu(&mut self, gpu: Gpu) {
        self.isas.extend(gpu.isas());
        if let Gpu::Board(_, board) = gpu {
            self.uses_opencl = true;
            self.arch.get_or_insert(board.arch);
            self.opencl.get_or_insert(board.opencl.clone());
            self.host_libraries.extend(board.host_libraries.iter().map(ToString::to_string));
        }
    }

    /// What was said, else what a package says of itself, else amd64.
    pub fn arch_of(&self, view: &View) -> Arch {
        let stated =
            || clap::ValueEnum::from_str(view.control_field("Architecture")?.as_str(), false).ok();
        self.arch.or_else(stated).unwrap_or(Arch::Amd64)
    }
}
