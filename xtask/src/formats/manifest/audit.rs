//! What an audit found in one artifact.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Status;
use crate::formats::types::Version;
use crate::sys::ui::escape;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AuditReport {
    pub findings: Vec<Finding>,
    pub waived: Vec<Waived>,
    pub checks: Vec<CheckResult>,
    /// The libraries that it takes from the system.
    pub host_libraries: Vec<String>,
    /// The oldest glibc that it can run on.
    pub glibc_floor: Option<Version>,
    /// Its largest files and folders.
    #[serde(default)]
    pub shares: Vec<Share>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Share {
    /// A file or a folder. Empty for all the rest.
    pub path: String,
    pub size: u64,
}

/// One cause, with every file that it affects.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub severity: Severity,
    /// The first of the files, from the bundle's top folder.
    pub path: String,
    pub message: String,
    pub remedy: String,
    /// Each file, with the library, symbol or ISA that a waiver would have to name.
    pub concerns: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Waived {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckResult {
    pub check: String,
    pub status: Status,
    /// Why it did not run.
    pub detail: Option<String>,
}

impl AuditReport {
    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Warning)
    }

    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error)
    }
}

impl Finding {
    /// A finding that no waiver can name.
    pub fn new(check: &str, severity: Severity, path: &str, message: String, remedy: &str) -> Self {
        let [check, path, remedy] = [check, path, remedy].map(str::to_owned);
        Self { check, severity, path, message, remedy, concerns: Vec::new() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        let [path, message, remedy] =
            [&self.path, &self.message, &self.remedy].map(|text| escape(text));
        write!(f, "{severity}[{}] {path}: {message}\n    help: {remedy}", self.check)
    }
}
