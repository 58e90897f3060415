//! The programs that a configured project can make, from CMake's file API.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;

use crate::formats::plan::PlannedInput;
use crate::sys::{Result, files};

const API: &str = "build/.cmake/api/v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    #[serde(rename = "type")]
    kind: String,
    name_on_disk: Option<String>,
    paths: Paths,
}

#[derive(Deserialize)]
struct Paths {
    /// The folder that defines it, from the top of the source.
    source: Utf8PathBuf,
}

/// Makes CMake describe its targets whenever it configures this tree.
pub fn ask(tree: &Utf8Path) -> Result<()> {
    files::write(&tree.join(API).join("query/codemodel-v2"), "")
}

/// Their file names. An input's own programs are not the project's.
pub fn read(tree: &Utf8Path, inputs: &[PlannedInput]) -> Result<BTreeSet<String>> {
    let (reply, mut names) = (tree.join(API).join("reply"), BTreeSet::new());
    for name in files::list(&reply)?.iter().filter(|name| name.starts_with("target-")) {
        let target: Target = files::read_json(&reply.join(name))?;
        if target.kind == "EXECUTABLE"
            && !inputs.iter().any(|input| target.paths.source.starts_with(&*input.into))
        {
            names.extend(target.name_on_disk);
        }
    }
    Ok(names)
}
