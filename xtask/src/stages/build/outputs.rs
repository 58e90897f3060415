//! The programs and libraries of a configured project, as CMake's file API describes them.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;

use super::settings::BINARIES;
use crate::formats::plan::PlannedInput;
use crate::sys::{Result, files, platform};

const API: &str = "build/.cmake/api/v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    #[serde(rename = "type")]
    kind: String,
    name_on_disk: Option<String>,
    paths: Paths,
    #[serde(default)]
    artifacts: Vec<Artifact>,
}

#[derive(Deserialize)]
struct Paths {
    /// The folder that defines the target, relative to the top of the source.
    source: Utf8PathBuf,
}

#[derive(Deserialize)]
struct Artifact {
    /// Relative to the build folder, if it is inside that.
    path: Utf8PathBuf,
}

/// Makes CMake describe its targets whenever it configures this tree.
pub fn ask_for_targets(tree: &Utf8Path) -> Result<()> {
    files::write(&tree.join(API).join("query/codemodel-v2"), "")
}

/// The project's targets, except those that an input defines.
pub fn read(tree: &Utf8Path, inputs: &[PlannedInput]) -> Result<Vec<Target>> {
    let reply = tree.join(API).join("reply");
    let mut targets = Vec::new();
    for name in files::list(&reply)?.iter().filter(|name| name.starts_with("target-")) {
        let target: Target = files::read_json(&reply.join(name))?;
        if !inputs.iter().any(|input| target.paths.source.starts_with(input.into.as_str())) {
            targets.push(target);
        }
    }
    Ok(targets)
}

/// The file names of the programs, whether or not they were built.
pub fn programs(targets: Vec<Target>) -> BTreeSet<String> {
    let programs = targets.into_iter().filter(|target| target.kind == "EXECUTABLE");
    programs.filter_map(|target| target.name_on_disk).collect()
}

/// Links what the project has written to folders of its own, such as `build/lib`, into the folder
/// that bundles are taken from.
pub fn gather(targets: &[Target], tree: &Utf8Path) -> Result<()> {
    let binaries = tree.join(BINARIES);
    let is_loadable = |target: &&Target| {
        matches!(target.kind.as_str(), "EXECUTABLE" | "SHARED_LIBRARY" | "MODULE_LIBRARY")
    };
    let paths = targets.iter().filter(is_loadable).filter_map(|target| target.artifacts.first());
    let (in_place, elsewhere): (Vec<_>, Vec<_>) = paths
        .map(|artifact| tree.join("build").join(&artifact.path))
        .filter(|path| path.is_file())
        .partition(|path| files::parent(path) == binaries);
    for path in elsewhere {
        if in_place.iter().any(|other| other.file_name() == path.file_name()) {
            continue;
        }
        let real = files::canonical(&path)?;
        let real_name = real.file_name().unwrap_or_default();
        let folder = files::parent(&path);
        fs_err::create_dir_all(&binaries)?;
        // A library's soname and its unversioned name are symlinks beside it.
        for name in files::list(folder)? {
            if files::canonical(folder.join(&name)).is_ok_and(|found| found == real) {
                let new = binaries.join(&name);
                files::remove(&new)?;
                if name == real_name {
                    files::link_or_copy(&real, &new)?;
                } else {
                    platform::symlink(Utf8Path::new(real_name), &new)?;
                }
            }
        }
    }
    Ok(())
}
