//! The files that describe a release to people and to other tools. All are derived from the
//! manifest.

pub mod notes;
mod overview;
mod provenance;
pub mod report;
mod sbom;

use crate::formats::manifest::{self, Manifest, Qualification};
use crate::formats::plan::Release;
use crate::sys::openpgp::Keys;

pub struct Facts<'a> {
    pub release: &'a Release,
    pub manifest: &'a Manifest,
    pub qualification: &'a Qualification,
    /// The keys that sign SHA256SUMS.
    pub keys: &'a Keys,
}

/// A file of a release folder.
pub struct Document {
    pub name: &'static str,
    /// Returns `None` if this release has no use for the file.
    pub write: fn(&Facts) -> Option<String>,
}

/// The documents that every release has.
pub const STANDARD: &[Document] = &[
    Document { name: manifest::REPORT, write: report::write },
    Document { name: manifest::NOTES, write: notes::write },
    Document { name: "sbom.cdx.json", write: sbom::write },
    Document { name: "provenance.intoto.json", write: provenance::write },
];
