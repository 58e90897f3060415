use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a build reaches a GPU. The plan decides it once for each job, and each asset stores it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "lowercase")]
pub enum GpuKind {
    /// It runs on the CPU alone.
    #[default]
    None,
    #[display("ROCm")]
    Rocm,
    /// Qualcomm's Adreno, through OpenCL.
    #[display("OpenCL")]
    OpenCl,
    Vulkan,
}

impl GpuKind {
    /// Its key in a recipe's `audit.apis`.
    pub const VULKAN_API: &str = "vulkan";
}
