//! The files that other projects' installers read from a release.

mod lemonade;
mod radxa;

use crate::stages::seal::{Document, Sealer};
use crate::sys::openpgp::Keys;

const DOCUMENTS: &[Document] = &[
    Document { name: "backend_versions.json", write: lemonade::write },
    Document { name: "pkg.conf", write: radxa::suites },
    Document { name: "VERSION", write: radxa::version },
];

/// Seals releases with the files of every consumer.
pub fn sealer(keys: &Keys) -> Sealer<'_> {
    Sealer { keys, extra_documents: DOCUMENTS }
}
