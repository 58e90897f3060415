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

/// The lists that have items, each with its heading.
pub fn lists(Facts { manifest, qualification, .. }: &Facts) -> Vec<(&'static str, Vec<String>)> {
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
    let mut lists = vec![
        ("Failures", qualification.all_failures().map(|text| ui::one_line(&text)).collect()),
        ("Not a release", Vec::from_iter(local)),
        (
            "This release is partial, and lacks",
            manifest.missing.iter().map(ToString::to_string).collect(),
        ),
        ("GPU runs", qualification.gpu_runs.iter().map(ToString::to_string).collect()),
        ("Not tested", qualification.not_tested.clone()),
        (
            "Known defects",
            qualification.known_defects.iter().map(|text| ui::one_line(text)).collect(),
        ),
        ("Warnings", warnings.collect()),
        ("Waived", waived.collect()),
    ];
    lists.retain(|(_, items)| !items.is_empty());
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
