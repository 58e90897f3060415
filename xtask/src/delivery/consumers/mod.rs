//! The files that other projects' installers read from a release.

mod lemonade;
mod radxa;

use crate::stages::seal::{Document, Sealer};
use crate::sys::openpgp::Key;

const DOCUMENTS: &[Document] = &[
    Document { name: "backend_versions.json", write: lemonade::write },
    Document { name: "pkg.conf", write: radxa::suites },
    Document { name: "VERSION", write: radxa::version },
];

/// Seals releases with the files of every consumer.
pub fn sealer(key: Option<&Key>) -> Sealer<'_> {
    Sealer { key, extra_documents: DOCUMENTS }
}
