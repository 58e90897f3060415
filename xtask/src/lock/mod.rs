//! Keeps the pins, the gitlinks and the files derived from them in step.

mod containers;
mod debian;
mod edit;
mod gitlinks;
mod ownership;
mod resolve;
mod save;
mod sdks;
mod sources;
mod update;
mod wheels;

use std::collections::BTreeMap;

use camino::Utf8PathBuf;

pub use self::resolve::resolve;
pub use self::update::{Update, followed, update};
use crate::formats::plan::Request;
use crate::formats::recipe::{Folder, Origin, schema};
use crate::formats::types::Commit;
use crate::stages::plan;
use crate::sys::exec::git;
use crate::sys::{Error, Result, files, json, ui};

/// How a file starts that `lock` wrote, if its format has comments.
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
    /// The path and the text of each file that follows from the recipes.
    derived_files: Vec<(String, String)>,
}

impl Expected {
    /// Works out what the checkout must hold. It fails if any pin set cannot be planned.
    pub fn from_pins(recipes: &Folder) -> Result<Self> {
        let checkout = checkout(recipes)?;
        let policy = recipes.policy()?;
        let (mut submodules, mut stale_locks) = (BTreeMap::new(), Vec::new());
        let (mut plans, mut untagged) = (BTreeMap::new(), BTreeMap::new());
        for set in recipes.pin_set_names()? {
            let request = Request { pins: set.to_string(), ..Request::default() };
            let plan = plan::plan(recipes, &policy, &request)?;
            let bundles =
                plan.jobs().map(|(_, job)| job).filter_map(|job| job.build.python.as_ref());
            let stale =
                bundles.filter(|job| job.lock_sha256.is_none() && recipes.path(&job.lock).exists());
            stale_locks.extend(stale.map(|job| job.lock.clone()));
            plans.insert(set.to_string(), plan);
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
        let old = files::read_text(&checkout.join(GITMODULES)).unwrap_or_default();
        let (gitmodules, others) = gitlinks::gitmodules(&submodules, &old);
        let mut derived_files = vec![(GITMODULES.to_owned(), gitmodules)];
        derived_files
            .extend(plans.get("release").into_iter().flat_map(|plan| debian::files(plan, &policy)));
        derived_files.extend(containers::files(plans.values(), &policy));
        for (name, schema) in [("recipe", schema::recipe()), ("pins", schema::pins())] {
            derived_files.push((format!("recipes/schemas/{name}.json"), json::text(&schema)));
        }
        derived_files.retain(|(path, text)| {
            let is_ours = ownership::is_ours(&checkout, path, text);
            if !is_ours && checkout.join(path).exists() {
                ui::step("Leaving", format!("{path}, which `lock` did not write"));
            }
            is_ours
        });
        let other_submodules =
            derived_files.iter().any(|(path, _)| path == GITMODULES).then_some(others);
        Ok(Self { checkout, submodules, other_submodules, stale_locks, derived_files })
    }

    pub fn disagreements(&self) -> Result<Vec<String>> {
        let mut found: Vec<String> =
            gitlinks::differences(self)?.iter().map(ToString::to_string).collect();
        for (path, text) in &self.derived_files {
            if files::read_text(&self.checkout.join(path)).unwrap_or_default() != *text {
                found.push(format!("{path} is not what the recipes and pins give"));
            }
        }
        let stale = self.stale_locks.iter();
        found.extend(stale.map(|lock| format!("{lock} is stale; `lock --resolve` renews it")));
        Ok(found)
    }

    /// Saves the changes to `recipes` together with all that follows from them.
    pub fn write(&self, recipes: &Folder) -> Result<()> {
        let derived =
            self.derived_files.iter().map(|(path, text)| (self.checkout.join(path), text.clone()));
        let changes = Vec::from_iter(recipes.changes().into_iter().chain(derived));
        let differences = gitlinks::differences(self)?;
        differences.iter().for_each(|difference| ui::step("Mending", difference));
        let paths = Vec::from_iter(self.derived_files.iter().map(|(path, _)| path.as_str()));
        save::all_or_none(&changes, || gitlinks::update_index(&self.checkout, &paths, &differences))
    }
}

/// Saves changes that nothing is derived from, as digests are.
pub fn save(recipes: &Folder) -> Result<()> {
    save::all_or_none(&recipes.changes(), || Ok(()))
}

/// The git checkout that holds the recipes.
pub fn checkout(recipes: &Folder) -> Result<Utf8PathBuf> {
    let folder = recipes.checkout().ok_or_else(|| {
Error::cannot_run("there is no folder of recipes here, and the built-in ones are not in a git checkout")
.help("run `git init` and `crossdock init` for a copy of your own, or name one with --recipes")
})?;
    git::run(&folder, &["rev-parse", "--git-dir"]).map_err(|error| {
error.within("the recipes are not in a git checkout").help(format!("`lock` keeps each git pin in git's index too, so run `git init {folder}`; only `lock --resolve` works without"))
})?;
    Ok(folder)
}
