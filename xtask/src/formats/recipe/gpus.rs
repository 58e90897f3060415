//! The table of GPUs: which ISA is published under which target, and the boards.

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

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Family {
    pub target: Name,
    pub sdk: Name,
    pub generic: Option<Name>,
    #[serde(default)]
    pub xnack: bool,
    #[serde(default)]
    pub sramecc: Vec<bool>,
    /// Libraries that have no kernel data for it, and do without.
    #[serde(default)]
    pub lacks: Vec<String>,
    pub isas: BTreeMap<Isa, Processor>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Processor {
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
    /// Any of these in the device tree's `compatible` identifies it.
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

    /// Each state in which GPUs of this ISA run.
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
