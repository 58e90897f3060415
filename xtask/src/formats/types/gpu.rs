//! The kinds of GPU, and AMD's ISAs.

use std::str::FromStr;

use derive_more::{Deref, Display};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An AMD GPU instruction set, such as `gfx1201`. Read in any letter case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Deref)]
#[deref(forward)]
pub struct Isa(String);

impl Isa {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The ISAs that a file name mentions, as `Kernels-gfx90a-xnack-.hsaco` does.
    pub fn all_in(name: &str) -> impl Iterator<Item = Self> {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric());
        words.filter_map(|word| word.parse().ok())
    }

    /// From the kernel's `gfx_target_version`, in which gfx90a is 90010 and a CPU is 0.
    pub fn from_kfd_version(version: u32) -> Option<Self> {
        if version == 0 {
            return None;
        }
        let name = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
        name.parse().ok()
    }

    pub fn kfd_version(&self) -> u32 {
        let digits = self.0.trim_start_matches("gfx").chars().filter_map(|c| c.to_digit(16));
        digits.rev().zip([1, 100, 10_000, 100_000]).map(|(digit, weight)| digit * weight).sum()
    }
}

impl FromStr for Isa {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        match lower.strip_prefix("gfx") {
            Some(digits)
                if matches!(digits.len(), 3 | 4)
                    && digits.chars().all(|c| c.is_ascii_hexdigit()) =>
            {
                Ok(Self(lower))
            }
            _ => Err(format!("{text:?} is not an ISA such as gfx1201")),
        }
    }
}

super::stored_as_text!(Isa);

/// The GPU API that a build uses.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "lowercase")]
pub enum GpuKind {
    /// No GPU: the build runs only on the CPU.
    #[default]
    None,
    /// AMD GPUs, through ROCm.
    #[display("ROCm")]
    Rocm,
    /// Qualcomm's Adreno, through OpenCL.
    #[display("OpenCL")]
    OpenCl,
    /// Any GPU with a Vulkan driver.
    Vulkan,
}

impl GpuKind {
    /// Vulkan's key in a recipe's `audit.apis`.
    pub const VULKAN_API: &str = "vulkan";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_number_goes_both_ways() {
        for (name, version) in [("gfx90a", 90_010), ("gfx942", 90_402), ("gfx1151", 110_501)] {
            let isa = Isa::from_kfd_version(version).unwrap();
            assert_eq!((isa.as_str(), isa.kfd_version()), (name, version));
        }
        assert_eq!(Isa::from_kfd_version(0), None);
    }
}
