//! CPU architectures, and the optional instruction sets of each.

use std::collections::BTreeSet;
use std::str::FromStr;

use CpuFeature::*;
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Os;

/// A group of instructions that a CPU supports as a whole. For x86-64, these are the psABI levels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display(rename_all = "lowercase")]
pub enum CpuFeature {
    #[display("x86-64-v2")]
    V2,
    #[display("x86-64-v3")]
    V3,
    #[display("x86-64-v4")]
    V4,
    /// Such as AMX, SHA and the later parts of AVX-512.
    #[display("more than x86-64-v4")]
    BeyondV4,
    Crc,
    Crypto,
    Lse,
    Rdma,
    Rcpc,
    Fp16,
    Dotprod,
    I8mm,
    Bf16,
    Sve,
    Sve2,
}

/// The levels of each architecture in order, with what each adds to the one before it.
const AMD64: [(&str, &[CpuFeature]); 4] =
    [("x86-64", &[]), ("x86-64-v2", &[V2]), ("x86-64-v3", &[V3]), ("x86-64-v4", &[V4])];
const ARM64: [(&str, &[CpuFeature]); 7] = [
    ("armv8-a", &[]),
    ("armv8.1-a", &[Crc, Lse, Rdma]),
    ("armv8.2-a", &[]),
    ("armv8.3-a", &[Rcpc]),
    ("armv8.4-a", &[Dotprod]),
    ("armv8.5-a", &[]),
    ("armv8.6-a", &[I8mm, Bf16]),
];
const ARM64_OPTIONS: [CpuFeature; 11] =
    [Crc, Crypto, Lse, Rdma, Rcpc, Fp16, Dotprod, I8mm, Bf16, Sve, Sve2];

/// The minimum CPU that an asset must run on, written as for GCC's `-march`.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("{name}")]
pub struct CpuLevel {
    name: String,
    pub arch: Arch,
    features: BTreeSet<CpuFeature>,
}

impl CpuLevel {
    /// What every CPU of the architecture has.
    pub fn base(arch: Arch) -> Self {
        let name = if arch == Arch::Amd64 { AMD64[0].0 } else { ARM64[0].0 };
        Self { name: name.to_owned(), arch, features: BTreeSet::new() }
    }

    pub fn has(&self, feature: CpuFeature) -> bool {
        self.features.contains(&feature)
    }

    pub fn features(&self) -> impl Iterator<Item = CpuFeature> {
        self.features.iter().copied()
    }
}

impl FromStr for CpuLevel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.to_lowercase().replace('_', "-");
        let unknown = || {
            format!(
                "{text:?} is not a CPU level; write x86-64 or x86-64-v2 to -v4, or an Arm level such as armv8-a, armv8.2-a+dotprod+fp16 or armv9-a"
            )
        };
        let whole = match name.split('+').next().unwrap_or_default() {
            "v1" | "x86-64-v1" => "x86-64".to_owned(),
            "v2" | "v3" | "v4" => format!("x86-64-{name}"),
            "armv9-a" => name.replace("armv9-a", "armv8.5-a+fp16+sve2"),
            _ => name.replace("armv8.0-a", "armv8-a"),
        };
        let mut parts = whole.split('+');
        let level = parts.next().unwrap_or_default();
        let (arch, levels, options) = if level.starts_with("arm") {
            (Arch::Arm64, &ARM64[..], &ARM64_OPTIONS[..])
        } else {
            (Arch::Amd64, &AMD64[..], &[][..])
        };
        let last = levels.iter().position(|(known, _)| *known == level).ok_or_else(unknown)?;
        let mut features: BTreeSet<CpuFeature> =
            levels[..=last].iter().flat_map(|(_, added)| *added).copied().collect();
        for option in parts {
            features.insert(
                *options.iter().find(|known| known.to_string() == option).ok_or_else(unknown)?,
            );
        }
        if features.contains(&Sve2) {
            features.insert(Sve);
        }
        if features.contains(&Sve) {
            features.insert(Fp16);
        }
        Ok(Self { name, arch, features })
    }
}

super::stored_as_text!(CpuLevel);

/// A CPU architecture, under its Debian name.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Arch {
    #[value(alias = "x86_64")]
    Amd64,
    #[value(alias = "aarch64")]
    Arm64,
}

impl Arch {
    /// The name that GNU tools, CMake and qemu use.
    pub fn cpu(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    pub fn is_host(self) -> bool {
        self.cpu() == std::env::consts::ARCH
    }

    /// The name of a GNU tool that targets this architecture and `os`. mingw-w64 has two variants
    /// of its compilers, and only the `posix` one supports `std::thread`.
    pub fn gnu_tool(self, os: Os, tool: &str) -> String {
        match (os, tool) {
            (Os::Linux, _) => format!("{}-{tool}", self.gnu_triple()),
            (Os::Windows, "gcc" | "g++") => format!("{}-w64-mingw32-{tool}-posix", self.cpu()),
            (Os::Windows, _) => format!("{}-w64-mingw32-{tool}", self.cpu()),
        }
    }

    /// The prefix of its GNU tools, and its library folder on Debian.
    pub fn gnu_triple(self) -> String {
        format!("{}-linux-gnu", self.cpu())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_has_all_that_those_below_it_have() {
        let features =
            |text: &str| text.parse::<CpuLevel>().unwrap().features().collect::<Vec<_>>();
        assert_eq!([features("X86_64-v3"), features("v3")], [[V2, V3], [V2, V3]]);
        assert_eq!(features("armv8.2-a+dotprod"), [Crc, Lse, Rdma, Dotprod]);
        assert!(
            ["", "haswell", "x86-64+sve", "armv8-a+"]
                .iter()
                .all(|text| text.parse::<CpuLevel>().is_err())
        );
    }
}
