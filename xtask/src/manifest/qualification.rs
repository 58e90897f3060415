//! qualification.json: what was checked, on which bytes, and what was not.

use std::fmt;

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::AuditReport;
use crate::error::Result;
use crate::types::{Name, Sha256};

#[derive(Debug, Serialize, Deserialize)]
pub struct Qualification {
    pub schema: u64,
    pub recipe: Name,
    pub tag: Name,
    pub status: Status,
    pub gpu_tested: bool,
    pub not_tested: Vec<String>,
    pub known_defects: Vec<String>,
    pub assets: Vec<AssetReport>,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Failed,
    NotRun,
}

impl Qualification {
    pub const FILE: &str = "qualification.json";

    pub fn read(folder: &Utf8Path) -> Result<Self> {
        super::read_versioned(&folder.join(Self::FILE))
    }
}

impl AssetReport {
    /// One line or paragraph for each reason why this asset must not be published.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let failed = self.smoke.iter().filter(|check| check.status == Status::Failed);
        let found = self.audit.errors().map(|finding| format!("{}: {finding}", self.name));
        found.chain(failed.map(|check| format!("{}: {check}", self.name)))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::NotRun => "not run",
        })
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
