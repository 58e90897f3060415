//! The gitlinks in `submodules/`. They live in git's index; no submodule is ever cloned.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use camino::Utf8Path;

use super::{Expected, MARK, Submodule};
use crate::formats::types::Commit;
use crate::sys::Result;
use crate::sys::exec::git;

const GITLINK_MODE: &str = "160000";

pub struct Difference {
    path: String,
    found: Option<Commit>,
    pinned: Option<Commit>,
}

pub fn differences(expected: &Expected) -> Result<Vec<Difference>> {
    let Some(others) = &expected.other_submodules else { return Ok(Vec::new()) };
    let listing = git::run(
        &expected.checkout,
        &["ls-files", "--stage", "-z", "--", &git::submodule_path("")],
    )?;
    let gitlink = |row: &str| {
        let (facts, path) = row.strip_prefix(GITLINK_MODE)?.split_once('\t')?;
        Some((path.to_owned(), facts.split_whitespace().next()?.parse().ok()?))
    };
    let found: BTreeMap<String, Commit> = listing.split('\0').filter_map(gitlink).collect();
    let mut paths: BTreeSet<&String> = found.keys().chain(expected.submodules.keys()).collect();
    paths.retain(|path| !others.contains(path));
    let compare = |path: &String| Difference {
        path: path.clone(),
        found: found.get(path).copied(),
        pinned: expected.submodules.get(path).map(|submodule| submodule.commit),
    };
    Ok(paths.into_iter().map(compare).filter(|each| each.found != each.pinned).collect())
}

/// Stages the files and mends the gitlinks in one command, so that git does all of it or none.
pub fn update_index(checkout: &Utf8Path, files: &[&str], differences: &[Difference]) -> Result<()> {
    let prefix = git::run(checkout, &["rev-parse", "--show-prefix"])?;
    let mut arguments = vec!["update-index".to_owned(), "--add".to_owned()];
    arguments.extend(files.iter().map(|file| format!("./{file}")));
    for Difference { path, pinned, .. } in differences {
        match pinned {
            Some(commit) => {
                // Without its folder, git would take the gitlink for deleted.
                fs_err::create_dir_all(checkout.join(path))?;
                arguments.extend([
                    "--cacheinfo".to_owned(),
                    format!("{GITLINK_MODE},{commit},{prefix}{path}"),
                ]);
            }
            None => arguments.extend(["--force-remove".to_owned(), path.clone()]),
        }
    }
    git::run(checkout, &Vec::from_iter(arguments.iter().map(String::as_str))).map(drop)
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

/// The file, with the sections of `old` that someone else added, and the paths that those name.
/// `update = none` keeps `cargo install --git` from cloning ours.
pub fn gitmodules(submodules: &BTreeMap<String, Submodule>, old: &str) -> (String, Vec<String>) {
    let (mut kept, mut other_paths) = (String::new(), Vec::new());
    for section in old.split("[submodule").skip(1) {
        let value = |key: &str| {
            let mut settings = section.lines().filter_map(|line| line.split_once('='));
            settings.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
        };
        let path = value("path").unwrap_or_default();
        let has_our_settings = value("update") == Some("none");
        if !(path.starts_with(&git::submodule_path("")) && has_our_settings) {
            kept += &format!("[submodule{}\n", section.trim_end());
            other_paths.push(path.to_owned());
        }
    }
    let section = |(path, submodule): (&String, &Submodule)| {
        let mut url = submodule.url.clone();
        if url.contains(['"', '\\', '#', ';', ' ']) {
            url = format!("\"{}\"", url.replace('\\', r"\\").replace('"', "\\\""));
        }
        format!(
            "[submodule \"{path}\"]\n\tpath = {path}\n\turl = {url}\n\tupdate = none\n\tshallow = true\n"
        )
    };
    let ours = submodules.iter().filter(|(path, _)| !other_paths.contains(path));
    let ours = String::from_iter(ours.map(section));
    (format!("{MARK} from recipes/pins/.\n{ours}{kept}"), other_paths)
}
