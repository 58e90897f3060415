//! Keeps `.gitmodules` and the gitlinks in `submodules/` up to date. A gitlink is the entry in
//! git's index that records a submodule's commit, so no submodule has to be cloned.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use camino::Utf8Path;

use super::{Expected, MARK, Submodule};
use crate::formats::types::Commit;
use crate::sys::Result;
use crate::sys::exec::git;

const GITLINK_MODE: &str = "160000";

/// A gitlink that does not match its pin.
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
        let (fields, path) = row.strip_prefix(GITLINK_MODE)?.split_once('\t')?;
        Some((path.to_owned(), fields.split_whitespace().next()?.parse().ok()?))
    };
    let found: BTreeMap<String, Commit> = listing.split('\0').filter_map(gitlink).collect();
    let mut paths: BTreeSet<&String> = found.keys().chain(expected.submodules.keys()).collect();
    paths.retain(|path| !expected.other_submodules.contains(path));
    let compare = |path: &String| Difference {
        path: path.clone(),
        found: found.get(path).copied(),
        pinned: expected.submodules.get(path).map(|submodule| submodule.commit),
    };
    Ok(paths.into_iter().map(compare).filter(|each| each.found != each.pinned).collect())
}

/// Stages the files and fixes the gitlinks in one git command, which makes the change atomic.
pub fn update_index(checkout: &Utf8Path, files: &[&str], differences: &[Difference]) -> Result<()> {
    let prefix = git::run(checkout, &["rev-parse", "--show-prefix"])?;
    let mut arguments = vec!["update-index".to_owned(), "--add".to_owned()];
    arguments.extend(files.iter().map(|file| format!("./{file}")));
    for Difference { path, pinned, .. } in differences {
        match pinned {
            Some(commit) => {
                // Without the folder, git would report the submodule as deleted.
                fs_err::create_dir_all(checkout.join(path))?;
                arguments.extend([
                    "--cacheinfo".to_owned(),
                    format!("{GITLINK_MODE},{commit},{prefix}{path}"),
                ]);
            }
            None => arguments.extend(["--force-remove".to_owned(), path.clone()]),
        }
    }
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    git::run(checkout, &arguments).map(drop)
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

/// Returns the new text of `.gitmodules`, which keeps the sections of `old` that the user added,
/// and the paths of those sections. `update = none` stops `cargo install --git` from cloning ours.
pub fn gitmodules(submodules: &BTreeMap<String, Submodule>, old: &str) -> (String, Vec<String>) {
    let mut kept = String::new();
    let mut other_paths = Vec::new();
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
    let ours: String = ours.map(section).collect();
    (format!("{MARK} from recipes/pins/.\n{ours}{kept}"), other_paths)
}
