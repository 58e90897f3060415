//! What changed between two releases, or two archives.

mod earlier;
mod previous;
mod side;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use serde::Serialize;

pub use self::previous::Previous;
use self::side::Artifact;
use crate::formats::recipe::Policy;
use crate::formats::types::Version;
use crate::sys::{Result, cannot_run};

#[derive(Serialize)]
pub struct Diff {
    /// The names of the assets that only one side has.
    pub assets: Changes,
    /// The assets that both have, in other bytes.
    pub changed: Vec<AssetDiff>,
    pub unchanged: Vec<String>,
}

#[derive(Serialize)]
pub struct Changes {
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

#[derive(Serialize)]
pub struct OldAndNew<T> {
    pub old: T,
    pub new: T,
}

#[derive(Serialize)]
pub struct AssetDiff {
    pub name: OldAndNew<String>,
    pub size: OldAndNew<u64>,
    pub glibc_floor: OldAndNew<Option<Version>>,
    pub isas: Changes,
    pub programs: Changes,
    pub outside_libraries: Changes,
    /// By path, the size of each that differs. `None` where it is absent, and 0 for a link.
    pub files: BTreeMap<String, OldAndNew<Option<u64>>>,
}

pub fn diff(old: &Utf8Path, new: &Utf8Path, policy: &Policy) -> Result<Diff> {
    let (olds, news) = (side::artifacts(old)?, side::artifacts(new)?);
    let is_lone = |side: &BTreeMap<String, Artifact>| side.contains_key("");
    if is_lone(&olds) != is_lone(&news) {
        return Err(cannot_run!("only one of {old} and {new} is a release")
            .help("name two release folders, or two archives"));
    }
    let only_in = |one: &BTreeMap<String, Artifact>, other: &BTreeMap<String, Artifact>| {
        one.iter()
            .filter(|(role, _)| !other.contains_key(*role))
            .map(|(_, each)| each.name.clone())
            .collect()
    };
    let assets = Changes { added: only_in(&news, &olds), removed: only_in(&olds, &news) };
    let mut diff = Diff { assets, changed: Vec::new(), unchanged: Vec::new() };
    for (old, new) in olds.iter().filter_map(|(role, old)| Some((old, news.get(role)?))) {
        if old.sha256.is_some() && old.sha256 == new.sha256 {
            diff.unchanged.push(new.name.clone());
        } else {
            diff.changed.push(compare(old, new, policy)?);
        }
    }
    Ok(diff)
}

fn compare(old: &Artifact, new: &Artifact, policy: &Policy) -> Result<AssetDiff> {
    let (was, is) = (old.profile(policy)?, new.profile(policy)?);
    let sizes =
        |path: &String| OldAndNew { old: was.files.size_of(path), new: is.files.size_of(path) };
    Ok(AssetDiff {
        name: OldAndNew { old: old.name.clone(), new: new.name.clone() },
        size: OldAndNew {
            old: old.size.unwrap_or(was.files.size()),
            new: new.size.unwrap_or(is.files.size()),
        },
        files: was.files.differences(&is.files).map(|path| (path.clone(), sizes(path))).collect(),
        isas: Changes::between(&was.isas, &is.isas),
        programs: Changes::between(&was.programs, &is.programs),
        outside_libraries: Changes::between(&was.outside_libraries, &is.outside_libraries),
        glibc_floor: OldAndNew { old: was.glibc_floor, new: is.glibc_floor },
    })
}

impl Changes {
    fn between(old: &BTreeSet<String>, new: &BTreeSet<String>) -> Self {
        Self {
            added: new.difference(old).cloned().collect(),
            removed: old.difference(new).cloned().collect(),
        }
    }
}
