//! Moves pins and records their digests, and keeps the git submodules at the pinned commits.

mod edit;
mod gitlinks;
mod resolve;
mod source;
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
use crate::sys::{Error, Result, cannot_run, files, ui};

/// How `.gitmodules` starts if `lock` wrote it.
const MARK: &str = "# Written by `cargo xtask lock`";
const GITMODULES: &str = ".gitmodules";

#[derive(PartialEq)]
struct Submodule {
    url: String,
    commit: Commit,
}

/// The state that a git checkout must have to match its pins.
pub struct Expected {
    checkout: Utf8PathBuf,
    /// The submodules that the git pins need, by path.
    submodules: BTreeMap<String, Submodule>,
    /// The paths of the user's own submodules.
    other_submodules: Vec<String>,
    /// The text for `.gitmodules`.
    gitmodules: String,
}

impl Expected {
    pub fn from_pins(recipes: &Folder, checkout: Utf8PathBuf) -> Result<Self> {
        let mut submodules = BTreeMap::new();
        let mut untagged = BTreeMap::new();
        for set in recipes.pin_set_names()? {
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
                    let cause = format!("another pin set has a different git source for {path}");
                    let error = pins.locations.error(&format!("sources.{name}"), cause);
                    return Err(error.help("give both pin sets the same URL and commit"));
                }
                submodules.insert(path, submodule);
            }
        }
        // A path has only one gitlink, so a tagged pin takes priority over an untagged one.
        let submodules: BTreeMap<_, _> = untagged.into_iter().chain(submodules).collect();
        let old = files::read_text(&checkout.join(GITMODULES)).unwrap_or_default();
        let (gitmodules, other_submodules) = gitlinks::gitmodules(&submodules, &old);
        Ok(Self { checkout, submodules, other_submodules, gitmodules })
    }

    /// Describes each way in which the checkout differs from this state.
    pub fn disagreements(&self) -> Result<Vec<String>> {
        let mut found: Vec<String> =
            gitlinks::differences(self)?.iter().map(ToString::to_string).collect();
        let old = files::read_text(&self.checkout.join(GITMODULES)).unwrap_or_default();
        if self.gitmodules != old {
            found.push(format!("{GITMODULES} does not match the pins"));
        }
        Ok(found)
    }

    /// Saves the changes to `recipes`, together with `.gitmodules` and the gitlinks.
    pub fn write(&self, recipes: &Folder) -> Result<()> {
        let mut changes = recipes.changes();
        changes.push((self.checkout.join(GITMODULES), self.gitmodules.clone()));
        let differences = gitlinks::differences(self)?;
        differences.iter().for_each(|difference| ui::step("Fixing", difference));
        write_all_or_none(&changes, || {
            gitlinks::update_index(&self.checkout, &[GITMODULES], &differences)
        })
    }
}

/// Saves changes that do not affect the submodules, such as digests.
pub fn save(recipes: &Folder) -> Result<()> {
    write_all_or_none(&recipes.changes(), || Ok(()))
}

/// The wheel locks that no longer match their requirements. Fails if a pin set cannot be planned.
pub fn stale_wheel_locks(recipes: &Folder) -> Result<Vec<String>> {
    let policy = recipes.policy()?;
    let mut stale = Vec::new();
    for set in recipes.pin_set_names()? {
        let request = Request { pins: set.to_string(), ..Request::default() };
        let plan = plan::plan(recipes, &policy, &request)?;
        for python in plan.jobs().filter_map(|(_, job)| job.build.python.as_ref()) {
            if python.lock_sha256.is_none() && recipes.owns(&python.lock) {
                stale.push(python.lock.clone());
            }
        }
    }
    Ok(stale)
}

/// The git checkout that contains the recipes, if `lock` keeps submodules there. It does so once
/// it has been `asked` to, which its mark in `.gitmodules` records.
pub fn checkout_with_submodules(recipes: &Folder, asked: bool) -> Result<Option<Utf8PathBuf>> {
    let Some(folder) = recipes.checkout() else {
        return Err(Error::cannot_run("there is no folder of recipes here").help(
            "run `crossdock init --overlay` for one of your own, or name one with --recipes",
        ));
    };
    let path = folder.join(GITMODULES);
    let is_ours =
        !path.is_symlink() && files::read_text(&path).is_ok_and(|text| text.starts_with(MARK));
    if !is_ours && !asked {
        return Ok(None);
    }
    if !is_ours && path.symlink_metadata().is_ok() {
        return Err(cannot_run!("{path} was not written by `lock`")
            .help("leave out --submodules; the pins record each commit without them"));
    }
    if let Err(error) = git::run(&folder, &["rev-parse", "--git-dir"]) {
        return Err(error
            .within("the recipes are not in a git checkout")
            .help(format!("submodules are kept in git's index, so run `git init {folder}`")));
    }
    Ok(Some(folder))
}

/// Writes the files, and then calls `finish`. If anything fails, every file is restored.
///
/// The pins are written first, so if the process is killed here, a plain `lock` completes the rest.
fn write_all_or_none(
    changes: &[(Utf8PathBuf, String)],
    finish: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut written = Vec::new();
    let result = changes.iter().try_for_each(|(path, text)| {
        let old = if path.exists() { Some(fs_err::read(path)?) } else { None };
        if old.as_deref() != Some(text.as_bytes()) {
            files::write(path, text)?;
            written.push((path, old));
        }
        Ok(())
    });
    let Err(error) = result.and_then(|()| finish()) else { return Ok(()) };
    for (path, old) in written {
        match old {
            Some(old) => files::write(path, old)?,
            None => files::remove(path)?,
        }
    }
    Err(error.or_help("no file was changed; fix that, and run `lock` again"))
}
