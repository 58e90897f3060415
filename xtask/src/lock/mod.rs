//! Moves pins and records their digests, and keeps the git submodules at the pinned commits.

mod edit;
mod gitlinks;
mod resolve;
mod update;

use std::collections::BTreeMap;

use camino::Utf8PathBuf;

pub use self::resolve::resolve;
pub use self::update::{Update, followed, update};
use crate::formats::plan::Request;
use crate::formats::recipe::{Folder, Origin};
use crate::formats::types::Commit;
use crate::stages::plan;
use crate::sys::exec::git;
use crate::sys::{Error, Result, files, ui};

/// How `.gitmodules` starts if `lock` wrote it.
const MARK: &str = "# Written by `cargo xtask lock`";
const GITMODULES: &str = ".gitmodules";

#[derive(PartialEq)]
struct Submodule {
    url: String,
    commit: Commit,
}

/// What a checkout must hold, given its pins.
pub struct Expected {
    checkout: Utf8PathBuf,
    /// The submodules that the git pins call for, by path.
    submodules: BTreeMap<String, Submodule>,
    /// The paths of the user's own submodules. `None` if all of `.gitmodules` is theirs.
    other_submodules: Option<Vec<String>>,
    stale_locks: Vec<String>,
    /// The text for `.gitmodules`, unless that file is the user's own.
    gitmodules: Option<String>,
}

impl Expected {
    /// Works out what the checkout must hold. It fails if any pin set cannot be planned.
    pub fn from_pins(recipes: &Folder) -> Result<Self> {
        let checkout = checkout(recipes)?;
        let policy = recipes.policy()?;
        let (mut submodules, mut stale_locks) = (BTreeMap::new(), Vec::new());
        let mut untagged = BTreeMap::new();
        for set in recipes.pin_set_names()? {
            let request = Request { pins: set.to_string(), ..Request::default() };
            let plan = plan::plan(recipes, &policy, &request)?;
            let bundles =
                plan.jobs().map(|(_, job)| job).filter_map(|job| job.build.python.as_ref());
            let stale =
                bundles.filter(|job| job.lock_sha256.is_none() && recipes.path(&job.lock).exists());
            stale_locks.extend(stale.map(|job| job.lock.clone()));
            let pins = recipes.pin_set(&set)?;
            for (name, pin) in &pins.sources {
                let Origin::Git(url) = &pin.from else { continue };
                let submodule = Submodule { url: url.to_string(), commit: pin.commit };
                let path = git::submodule_path(name);
                if pin.date.is_some() {
                    untagged.insert(path, submodule);
                    continue;
                }
                if submodules.get(&path).is_some_and(|other| *other != submodule) {
                    let cause = format!("another pin set has another git source for {path}");
                    let error = pins.places.error(&format!("sources.{name}"), cause);
                    return Err(error.help("make them agree"));
                }
                submodules.insert(path, submodule);
            }
        }
        // A path has one gitlink, and a tagged pin has the first claim to it.
        let submodules = BTreeMap::from_iter(untagged.into_iter().chain(submodules));
        let path = checkout.join(GITMODULES);
        let old = files::read_text(&path).unwrap_or_default();
        if path.is_symlink() || (path.exists() && !old.starts_with(MARK)) {
            ui::step("Leaving", format!("{GITMODULES}, which `lock` did not write"));
            return Ok(Self {
                checkout,
                submodules,
                other_submodules: None,
                stale_locks,
                gitmodules: None,
            });
        }
        let (text, others) = gitlinks::gitmodules(&submodules, &old);
        Ok(Self {
            checkout,
            submodules,
            other_submodules: Some(others),
            stale_locks,
            gitmodules: Some(text),
        })
    }

    pub fn disagreements(&self) -> Result<Vec<String>> {
        let mut found: Vec<String> =
            gitlinks::differences(self)?.iter().map(ToString::to_string).collect();
        let old = files::read_text(&self.checkout.join(GITMODULES)).unwrap_or_default();
        if self.gitmodules.as_ref().is_some_and(|text| *text != old) {
            found.push(format!("{GITMODULES} does not match the pins"));
        }
        let stale = self.stale_locks.iter();
        found.extend(stale.map(|lock| format!("{lock} is stale; `lock --resolve` renews it")));
        Ok(found)
    }

    /// Saves the changes to `recipes` together with all that follows from them.
    pub fn write(&self, recipes: &Folder) -> Result<()> {
        let (mut changes, mut paths) = (recipes.changes(), Vec::new());
        if let Some(text) = &self.gitmodules {
            changes.push((self.checkout.join(GITMODULES), text.clone()));
            paths.push(GITMODULES);
        }
        let differences = gitlinks::differences(self)?;
        differences.iter().for_each(|difference| ui::step("Mending", difference));
        write_all_or_none(&changes, || gitlinks::update_index(&self.checkout, &paths, &differences))
    }
}

/// Saves changes that nothing is derived from, as digests are.
pub fn save(recipes: &Folder) -> Result<()> {
    write_all_or_none(&recipes.changes(), || Ok(()))
}

/// The git checkout that holds the recipes.
pub fn checkout(recipes: &Folder) -> Result<Utf8PathBuf> {
    let Some(folder) = recipes.checkout() else {
        let cause =
            "there is no folder of recipes here, and the built-in ones are not in a git checkout";
        let remedy = "run `git init` and `crossdock init` for a copy of your own, or name one with --recipes";
        return Err(Error::cannot_run(cause).help(remedy));
    };
    if let Err(error) = git::run(&folder, &["rev-parse", "--git-dir"]) {
        return Err(error.within("the recipes are not in a git checkout").help(format!(
            "`lock` keeps each git pin in git's index too, so run `git init {folder}`; \
             only `lock --resolve` works without"
        )));
    }
    Ok(folder)
}

// Writes all the files of one `lock`, or none.

/// Writes the files, then calls `finish`. If anything fails, each file is put back as it was.
///
/// All that takes time is done before this. The pins come first, so after a kill among these
/// renames, `lock` with no option completes the rest.
fn write_all_or_none(
    changes: &[(Utf8PathBuf, String)],
    finish: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut written = Vec::new();
    let result = changes.iter().try_for_each(|(path, text)| {
        let old = path.exists().then(|| fs_err::read(path)).transpose()?;
        if old.as_deref() != Some(text.as_bytes()) {
            files::write(path, text)?;
            written.push((path, old));
        }
        Ok(())
    });
    let Err(error) = result.and_then(|()| finish()) else { return Ok(()) };
    for (path, old) in written {
        old.map_or_else(|| files::remove(path), |old| files::write(path, old))?;
    }
    Err(error.or_help("no file was changed; mend that, and run `lock` again"))
}
