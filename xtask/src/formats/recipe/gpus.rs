//! `policy/gpus.toml`: AMD's GPU families with their ISAs, and the supported boards.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::formats::binary::gpu::Device;
use crate::formats::types::{Arch, CpuLevel, Isa, Line, Name, Version};
use crate::sys::{Error, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Gpus {
    pub families: Vec<Family>,
    pub boards: BTreeMap<Name, Board>,
    /// The functions that each version of OpenCL added.
    pub opencl: BTreeMap<Version, Vec<String>>,
}

/// The ISAs that are published together as one target.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Family {
    pub target: Name,
    /// The family's name in the URL of its TheRock tarball.
    pub sdk: Name,
    /// The first ROCm version that supports the family.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since_rocm: Option<Version>,
    /// The generic target whose code these GPUs can also run.
    pub generic: Option<Name>,
    /// Whether the GPUs have the XNACK feature, which is off by default.
    #[serde(default)]
    pub xnack: bool,
    /// The SRAM ECC settings that the family's products run with.
    #[serde(default)]
    pub sramecc: Vec<bool>,
    /// Libraries that have no kernel data for this family, and work without it.
    #[serde(default)]
    pub lacks: Vec<String>,
    pub isas: BTreeMap<Isa, Processor>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Processor {
    /// The ISA's number in the `e_flags` of a code object.
    pub machine: u8,
    pub products: Line,
    #[serde(default)]
    pub integrated: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Board {
    pub product: Line,
    pub arch: Arch,
    pub cpu: Option<CpuLevel>,
    pub opencl: Version,
    pub host_libraries: Vec<Name>,
    /// The board is detected if the device tree's `compatible` property has any of these.
    pub device_tree: Vec<String>,
}

/// What `--gpu` named.
#[derive(Debug, Clone, Copy)]
pub enum Gpu<'a> {
    Family(&'a Family),
    Isa(&'a Isa, &'a Family),
    Board(&'a Name, &'a Board),
}

impl Gpus {
    /// Finds a family, an ISA or a board by its name, in any letter case.
    pub fn find(&self, name: &str) -> Result<Gpu<'_>> {
        let families = self.families.iter().map(Gpu::Family);
        let isas = self
            .families
            .iter()
            .flat_map(|family| family.isas.keys().map(move |isa| Gpu::Isa(isa, family)));
        let boards = self.boards.iter().map(|(name, board)| Gpu::Board(name, board));
        let all: Vec<Gpu> = families.chain(isas).chain(boards).collect();
        let found = all.iter().find(|gpu| gpu.name().eq_ignore_ascii_case(name.trim())).copied();
        found.ok_or_else(|| Error::unknown("GPU", name, all.iter().map(Gpu::name).sorted().dedup()))
    }

    /// Whether a word has the form of a family's or an ISA's name, known or not.
    pub fn is_target_name(word: &str) -> bool {
        word.to_ascii_lowercase().starts_with("gfx")
    }

    pub fn family_of(&self, isa: &Isa) -> Option<&Family> {
        self.families.iter().find(|family| family.isas.contains_key(isa))
    }

    /// Whether a library such as rocBLAS must have kernel data for this ISA.
    pub fn needs_kernel_data(&self, isa: &Isa, library: &String) -> bool {
        self.family_of(isa).is_none_or(|family| !family.lacks.contains(library))
    }

    pub fn processors(&self) -> impl Iterator<Item = (&Isa, &Processor)> {
        self.families.iter().flat_map(|family| &family.isas)
    }

    /// The ISA that a code object's header names, if it is a known one.
    pub fn with_machine(&self, machine: u8) -> Option<&Isa> {
        self.processors().find(|(_, processor)| processor.machine == machine).map(|(isa, _)| isa)
    }

    /// Each combination of feature settings that GPUs of this ISA run with.
    pub fn devices<'a>(&'a self, isa: &'a Isa) -> Vec<Device<'a>> {
        let family = self.family_of(isa);
        let plain = Device {
            isa,
            generic: family.and_then(|family| family.generic.as_deref()),
            sramecc: None,
            xnack: family.is_some_and(|family| family.xnack).then_some(false),
        };
        match family.map(|family| &family.sramecc[..]).unwrap_or_default() {
            [] => vec![plain],
            states => states.iter().map(|on| Device { sramecc: Some(*on), ..plain }).collect(),
        }
    }
}

impl<'a> Gpu<'a> {
    pub fn name(&self) -> &'a str {
        match self {
            Self::Family(family) => &family.target,
            Self::Isa(isa, _) => isa,
            Self::Board(name, _) => name,
        }
    }

    /// A family means all its ISAs, and an ISA only itself.
    pub fn isas(&self) -> Vec<Isa> {
        match self {
            Self::Family(family) => family.isas.keys().cloned().collect(),
            Self::Isa(isa, _) => vec![(*isa).clone()],
            Self::Board(..) => Vec::new(),
        }
    }
}
