//! The result of auditing one artifact.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Status;
use crate::formats::types::Version;
use crate::sys::ui::escape;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AuditReport {
    /// The errors and warnings that no waiver covers.
    pub findings: Vec<Finding>,
    /// The findings that a waiver covers.
    pub waived: Vec<Waived>,
    /// The status of every check.
    pub checks: Vec<CheckResult>,
    /// The libraries that the artifact needs from the user's system.
    pub host_libraries: Vec<String>,
    /// The oldest glibc that it can run on.
    pub glibc_floor: Option<Version>,
    /// The artifact's largest files and folders.
    #[serde(default)]
    pub shares: Vec<Share>,
}

/// The size of one part of an artifact.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Share {
    /// The path of a file or a folder. An empty path means all remaining files.
    pub path: String,
    /// In bytes.
    pub size: u64,
}

/// One problem, with every file that it affects.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    /// The name of the check that found it.
    pub check: String,
    pub severity: Severity,
    /// The first affected file, relative to the bundle's top folder.
    pub path: String,
    pub message: String,
    /// How to fix it.
    pub remedy: String,
    /// Each affected file, with the library, symbol or ISA that a waiver would have to name.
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
    /// The reason, if the check did not run.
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
    /// Creates a finding without `concerns`, which therefore cannot be waived.
    pub fn new(check: &str, severity: Severity, path: &str, message: String, remedy: &str) -> Self {
        Self {
            check: check.to_owned(),
            severity,
            path: path.to_owned(),
            message,
            remedy: remedy.to_owned(),
            concerns: Vec::new(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        let path = escape(&self.path);
        let message = escape(&self.message);
        let remedy = escape(&self.remedy);
        write!(f, "{severity}[{}] {path}: {message}\n    help: {remedy}", self.check)
    }
}
