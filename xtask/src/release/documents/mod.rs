//! The files that describe a release to people and to other tools. Each follows from the manifest.

mod commands;
mod lemonade;
mod notes;
mod overview;
mod provenance;
mod radxa;
pub mod report;
mod sbom;
pub mod summary;

use crate::manifest::{self, Manifest, Qualification};
use crate::openpgp::Key;
use crate::plan::Release;

pub struct Facts<'a> {
    pub release: &'a Release,
    pub manifest: &'a Manifest,
    pub qualification: &'a Qualification,
    /// The key that signs SHA256SUMS.
    pub key: Option<&'a Key>,
}

/// `None` if this release has no use for the file.
type Writer = fn(&Facts) -> Option<String>;

pub const ALL: [(&str, Writer); 7] = [
    (manifest::REPORT, report::write),
    (manifest::NOTES, notes::write),
    ("sbom.cdx.json", sbom::write),
    ("provenance.intoto.json", provenance::write),
    ("backend_versions.json", lemonade::write),
    ("pkg.conf", radxa::suites),
    ("VERSION", radxa::version),
];
