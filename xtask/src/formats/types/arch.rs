use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Os;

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

    /// The name of a GNU tool that builds for it and `os`. Of mingw-w64's two kinds of compiler,
    /// only the `posix` one has `std::thread`.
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
