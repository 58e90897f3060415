//! Makes a shipped file look for its libraries in the bundle.

use camino::Utf8Path;

use crate::formats::archive::Node;
use crate::formats::binary::elf::Elf;
use crate::formats::types::Os;
use crate::sys::{Result, fault};

/// The file with `search_path` as its RPATH. Unlike a RUNPATH, an RPATH is inherited by vendor
/// libraries that have no search path, and takes precedence over any LD_LIBRARY_PATH that a
/// launcher sets.
pub(super) fn relocated(path: &Utf8Path, search_path: &str, os: Os) -> Result<Node> {
    if os != Os::Linux {
        return Node::on_disk(path);
    }
    let dynamic = Elf::open(path)?.dynamic;
    if dynamic.search_path().next().is_none() {
        return Node::on_disk(path);
    }
    let edits = dynamic.replace_search_path(search_path, true).ok_or_else(|| {
        fault!("the search path of {path} is too short to be replaced")
            .help("use a library that has no search path, or one that starts with $ORIGIN")
    })?;
    Ok(Node::on_disk(path)?.edited(edits))
}
