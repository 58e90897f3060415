//! What the report, the notes and the job summary all say.

use itertools::Itertools;

use super::Facts;
use crate::formats::manifest::{Asset, AssetReport, Status};
use crate::sys::ui;

pub struct Cell {
    pub check: String,
    pub status: Status,
    pub detail: Option<String>,
}

pub struct List {
    pub heading: &'static str,
    pub items: Vec<String>,
    /// Whether it says why this is not a whole, passed release.
    pub is_verdict: bool,
}

/// The audit's checks, then the smoke tests.
pub fn cells(report: &AssetReport) -> Vec<Cell> {
    let audit = report.audit.checks.iter().map(|each| Cell {
        check: each.check.clone(),
        status: each.status,
        detail: each.detail.clone(),
    });
    let smoke = report.smoke.iter().map(|each| Cell {
        check: format!("{} ({})", each.name, each.runner),
        status: each.status,
        detail: Some(ui::one_line(&each.detail)),
    });
    audit.chain(smoke).collect()
}

/// The lists that have items, apart from those about GPUs.
pub fn lists(Facts { manifest, qualification, .. }: &Facts) -> Vec<List> {
    let reports = || qualification.assets.iter();
    let warnings = reports().flat_map(|report| {
        report.audit.warnings().map(|finding| format!("{}: {}", report.name, finding.message))
    });
    let waived = reports().flat_map(|report| {
        let waived = report.audit.waived.iter();
        waived.map(|each| format!("{}: {}. {}", report.name, each.finding.message, each.reason))
    });
    let local = manifest
        .source
        .local
        .then(|| "It was built from a local checkout or SDK, and cannot be published.".to_owned());
    let failures = qualification.all_failures().map(|text| ui::one_line(&text));
    let missing = manifest.missing.iter().map(ToString::to_string);
    let defects = qualification.known_defects.iter().map(|text| ui::one_line(text));
    let mut lists = vec![
        List { heading: "Failures", items: failures.collect(), is_verdict: true },
        List { heading: "Not a release", items: local.into_iter().collect(), is_verdict: true },
        List {
            heading: "This release is partial, and lacks",
            items: missing.collect(),
            is_verdict: true,
        },
        List { heading: "Known defects", items: defects.collect(), is_verdict: false },
        List { heading: "Warnings", items: warnings.collect(), is_verdict: false },
        List { heading: "Waived", items: waived.collect(), is_verdict: false },
    ];
    lists.retain(|list| !list.items.is_empty());
    lists
}

pub fn serves(asset: &Asset) -> String {
    let gpus = asset.gpus().join(", ");
    if gpus.is_empty() { asset.target.to_string() } else { gpus }
}

pub fn needs(asset: &Asset) -> String {
    let glibc = asset.glibc.iter().map(|glibc| format!(", glibc {glibc}"));
    let sdk = asset.required_sdk().map(|sdk| format!(", {sdk}"));
    format!("{} {}{}", asset.os, asset.arch, String::from_iter(glibc.chain(sdk)))
}
