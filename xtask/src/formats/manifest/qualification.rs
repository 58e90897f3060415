//! qualification.json: what was checked, on which bytes, and what was not.

use std::collections::BTreeMap;
use std::fmt;

use camino::Utf8Path;
use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::AuditReport;
use crate::formats::types::{Name, Sha256};
use crate::sys::Result;

#[derive(Debug, Serialize, Deserialize)]
pub struct Qualification {
    pub schema: u64,
    pub recipe: Name,
    pub tag: Name,
    pub status: Status,
    /// What failed besides the checks of `assets`, such as a build.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
    /// Whether any of `gpu_runs` was on hardware.
    pub gpu_tested: bool,
    /// For each ISA and board: whether every archive that serves it has run on that hardware.
    #[serde(default)]
    pub gpu_tested_targets: BTreeMap<String, bool>,
    /// The archives of test programs in a folder that failed, which has no manifest to list them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub test_archives: Vec<Name>,
    #[serde(default)]
    pub gpu_runs: Vec<GpuRun>,
    pub not_tested: Vec<String>,
    pub known_defects: Vec<String>,
    pub assets: Vec<AssetReport>,
    /// A release that failed has no manifest to hold its plan, and `run` needs that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AssetReport {
    pub name: Name,
    pub sha256: Sha256,
    #[serde(default)]
    pub audit: AuditReport,
    pub smoke: Vec<Check>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    /// Where it ran, such as `native` or `qemu-aarch64 -cpu cortex-a76`.
    pub runner: String,
    pub status: Status,
    /// What was seen, or why it failed or did not run.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    #[display("not run")]
    NotRun,
}

/// An asset's GPU code ran on this device, and passed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GpuRun {
    pub asset: Name,
    /// The board or ISA.
    pub target: String,
    pub device: String,
    pub evidence: Evidence,
    /// How many kernels were compiled for the device or loaded into it. Hardware does not tell.
    pub kernels_ready: Option<usize>,
    pub kernels_launched: Option<usize>,
    /// The names of those that were compiled and never launched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels_not_launched: Vec<String>,
    /// The pairs of operator and data type that the backend says it supports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operators_supported: Option<usize>,
    /// Those of them with a case that ran and agreed with the CPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operators_passed: Option<usize>,
    /// The target whose results stand for this one too, since the engine treats the two alike.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_with: Option<String>,
}

/// What a run of GPU code shows. The variants are in order, from the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// The vendor's runtime loaded the kernels, on a device that computes nothing.
    Loaded,
    /// A simulator executed the kernels.
    Simulated,
    Hardware,
}

impl Qualification {
    pub const FILE: &str = "qualification.json";

    pub fn read(folder: &Utf8Path) -> Result<Self> {
        super::read_versioned(&folder.join(Self::FILE))
    }

    pub fn all_failures(&self) -> impl Iterator<Item = String> {
        self.failures.iter().cloned().chain(self.assets.iter().flat_map(AssetReport::failures))
    }
}

impl Check {
    /// The runner of a check that only reads files.
    pub const FILE_CONTENTS: &str = "file contents";
}

impl AssetReport {
    pub fn has_run_a_program(&self) -> bool {
        self.smoke
            .iter()
            .any(|check| check.status != Status::NotRun && check.runner != Check::FILE_CONTENTS)
    }

    /// One line or paragraph for each reason why this asset must not be published.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let failed = self.smoke.iter().filter(|check| check.status == Status::Failed);
        let found = self.audit.errors().map(|finding| format!("{}: {finding}", self.name));
        found.chain(failed.map(|check| format!("{}: {check}", self.name)))
    }
}

impl fmt::Display for GpuRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { asset, target, device, .. } = self;
        let [ready, launched] =
            [self.kernels_ready, self.kernels_launched].map(Option::unwrap_or_default);
        write!(f, "{asset} for {target}: ")?;
        match self.evidence {
            Evidence::Loaded => write!(
                f,
                "loaded, on a simulated {device} that computes nothing. {ready} kernels loaded, and {launched} were launched."
            ),
            Evidence::Simulated => {
                write!(
                    f,
                    "simulated, as an {device}. {ready} kernels compiled, and {launched} ran."
                )
            }
            Evidence::Hardware => write!(f, "hardware, {device}."),
        }?;
        if let Some((passed, supported)) = self.operators_passed.zip(self.operators_supported) {
            write!(f, " {passed} of {supported} pairs of operator and type agreed with the CPU.")?;
        }
        if let Some(other) = &self.shared_with {
            write!(f, " The engine treats it as it does {other}, so most tests ran only there.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = if self.status == Status::Failed {
            "FAILED".to_owned()
        } else {
            self.status.to_string()
        };
        write!(f, "{} ({}) {status}: {}", self.name, self.runner, self.detail)
    }
}
