//! The gitlinks in `submodules/`. They live in git's index; no submodule is ever cloned.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use camino::Utf8Path;

use super::{Expected, Submodule};
use crate::error::Result;
use crate::exec::git;
use crate::types::Commit;

const GITLINK_MODE: &str = "160000";

pub struct Difference {
    path: String,
    found: Option<Commit>,
    pinned: Option<Commit>,
}

pub fn differences(expected: &Expected) -> Result<Vec<Difference>> {
    let listing = git::run(
        &expected.checkout,
        &["ls-files", "--stage", "-z", "--", &git::submodule_path("")],
    )?;
    let gitlink = |row: &str| {
        let (facts, path) = row.strip_prefix(GITLINK_MODE)?.split_once('\t')?;
        Some((path.to_owned(), facts.split_whitespace().next()?.parse().ok()?))
    };
    let found: BTreeMap<String, Commit> = listing.split('\0').filter_map(gitlink).collect();
    let paths: BTreeSet<&String> = found.keys().chain(expected.submodules.keys()).collect();
    let compare = |path: &String| Difference {
        path: path.clone(),
        found: found.get(path).copied(),
        pinned: expected.submodules.get(path).map(|submodule| submodule.commit),
    };
    Ok(paths.into_iter().map(compare).filter(|each| each.found != each.pinned).collect())
}

impl Difference {
    pub fn mend(&self, checkout: &Utf8Path) -> Result<()> {
        let Some(commit) = self.pinned else {
            return git::run(checkout, &["update-index", "--force-remove", "--", &self.path])
                .map(drop);
        };
        // Without its folder, git would take the gitlink for deleted.
        fs_err::create_dir_all(checkout.join(&self.path))?;
        let from_top = git::run(checkout, &["rev-parse", "--show-prefix"])? + &self.path;
        git::run(
            checkout,
            &["update-index", "--add", "--cacheinfo", GITLINK_MODE, &commit.to_string(), &from_top],
        )
        .map(drop)
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.found, self.pinned) {
            (Some(found), Some(pinned)) => {
                write!(f, "{} is at {found}, but its pin says {pinned}", self.path)
            }
            (None, _) => write!(f, "{} has a pin, but no gitlink", self.path),
            (_, None) => write!(f, "{} has a gitlink, but no git pin", self.path),
        }
    }
}

/// `update = none` keeps `cargo install --git` from cloning them.
pub fn gitmodules(submodules: &BTreeMap<String, Submodule>) -> String {
    let section = |(path, submodule): (&String, &Submodule)| {
        let mut url = submodule.url.clone();
        if url.contains(['"', '\\', '#', ';', ' ']) {
            url = format!("\"{}\"", url.replace('\\', r"\\").replace('"', "\\\""));
        }
        format!(
            "[submodule \"{path}\"]\n\tpath = {path}\n\turl = {url}\n\tupdate = none\n\tshallow = true\n"
        )
    };
    let header = "# Written by `cargo xtask lock` from recipes/pins/.\n".to_owned();
    [header].into_iter().chain(submodules.iter().map(section)).collect()
}
