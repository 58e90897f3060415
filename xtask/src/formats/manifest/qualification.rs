//! `qualification.json`: which checks and tests ran on which assets, and what was not tested.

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
    /// The overall result.
    pub status: Status,
    /// Failures that belong to no asset, such as a failed build.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
    /// Whether any of `gpu_runs` was on hardware.
    pub gpu_tested: bool,
    /// For each ISA and board, whether every archive that supports it has run on that hardware.
    #[serde(default)]
    pub gpu_tested_targets: BTreeMap<String, bool>,
    /// The archives of test programs. Only a failed release lists them here, because it has no
    /// manifest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub test_archives: Vec<Name>,
    /// The GPU tests that passed.
    #[serde(default)]
    pub gpu_runs: Vec<GpuRun>,
    /// Sentences that say what the tests do not cover.
    pub not_tested: Vec<String>,
    /// The known problems of this version, from its pin.
    pub known_defects: Vec<String>,
    pub assets: Vec<AssetReport>,
    /// The plan of a failed release, which has no manifest to hold it. `run` needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<serde_json::Value>,
}

/// The results for one asset. `sha256` identifies the exact bytes that were checked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AssetReport {
    pub name: Name,
    pub sha256: Sha256,
    #[serde(default)]
    pub audit: AuditReport,
    pub smoke: Vec<Check>,
}

/// The result of one smoke test.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    /// Where it ran, such as `native` or `qemu-aarch64 -cpu cortex-a76`.
    pub runner: String,
    pub status: Status,
    /// What the test observed, or why it failed or did not run.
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

/// A successful run of an asset's GPU code on one device.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GpuRun {
    pub asset: Name,
    /// The board or ISA.
    pub target: String,
    pub device: String,
    pub evidence: Evidence,
    /// The number of kernels that were compiled for the device or loaded into it. It is unknown on
    /// real hardware.
    pub kernels_ready: Option<usize>,
    /// The number of kernels that ran. It is unknown on real hardware.
    pub kernels_launched: Option<usize>,
    /// The names of the kernels that were compiled but never launched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels_not_launched: Vec<String>,
    /// The number of pairs of operator and data type that the backend claims to support.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operators_supported: Option<usize>,
    /// The number of those pairs for which a test case agreed with the CPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operators_passed: Option<usize>,
    /// Another target whose results are reused for this one, because the engine treats the two
    /// alike.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_with: Option<String>,
    /// The recipe's reason for accepting that the kernels were only loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_because: Option<String>,
    /// An example of each instruction in the code that the simulator cannot execute. With the
    /// evidence `simulated`, no test reached one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_instructions: Vec<String>,
    /// For each test, how many instructions the GPU's waves executed. It is no measure of time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub instructions: BTreeMap<String, u64>,
    /// By symbol, each kernel that a test launched or that spills registers.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kernels: BTreeMap<String, KernelResources>,
    /// How `instructions` and `kernels` differ from those of the previous release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
}

/// What a kernel needs of the GPU, according to its compiler.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelResources {
    pub vgprs: u64,
    pub sgprs: u64,
    /// The number of registers that had to be kept elsewhere.
    pub spills: u64,
    /// The bytes of private memory for each lane.
    pub scratch: u64,
}

/// How much a run of GPU code proves, ordered from weakest to strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// The vendor's runtime loaded the kernels, on a device that computes nothing.
    Loaded,
    /// A simulator executed the kernels.
    Simulated,
    /// A real GPU executed the kernels.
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
        let ready = self.kernels_ready.unwrap_or(0);
        let launched = self.kernels_launched.unwrap_or(0);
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
        if let Some(reason) = &self.accepted_because {
            write!(f, " The recipe accepts that: {reason}")?;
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
