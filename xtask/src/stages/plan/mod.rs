//! Decides every job, tag and asset name before anything is built. Planning reads only the recipes,
//! and needs neither the network nor the cache.

mod changelog;
mod deb;
mod job;
mod planner;
mod python;
mod rocm;
mod smoke;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use itertools::Itertools;

use self::planner::{Catalog, Planner};
use crate::formats::plan::{Checkout, Job, Plan, Release, Request, Resolved, SCHEMA};
use crate::formats::recipe::{Folder, Origin, PinSet, Policy, When};
use crate::formats::types::{Name, Os};
use crate::sys::{Error, Result, cannot_run, platform};

/// The channel and the version suffix of a build from a local checkout or an unpinned SDK.
const LOCAL: &str = "local";

pub fn plan(folder: &Folder, policy: &Policy, request: &Request) -> Result<Plan> {
    let pins = pins(folder, request)?;
    let catalog = Catalog { folder, policy, pins: &pins };
    let available =
        folder.recipe_names()?.into_iter().filter(|name| !pins.unavailable.contains_key(name));
    let mut available: Vec<String> = available.map(|name| name.to_string()).collect();
    let names = if request.recipes.is_empty() {
        catalog.default_recipes(request, &available)?
    } else {
        request.recipes.clone()
    };

    let mut releases: Vec<Release> = Vec::new();
    for name in &names {
        if !releases.iter().any(|release| release.recipe == name.as_str()) {
            releases.extend(catalog.releases_of(request, name)?);
        }
    }
    reject_shared_ids(&releases)?;
    if let Some(id) = &request.only {
        keep_only(&mut releases, id)?;
    }
    if request.is_for_this_machine {
        keep_buildable(&mut releases, request)?;
    }

    // A built-in recipe that the folder lacks counts only if it is named.
    available = available.into_iter().chain(names.iter().cloned()).unique().collect();
    let mut complete = catalog.complete_releases(request, &available, &names)?;
    if let Some(destination) = &request.destination {
        for release in releases.iter_mut().chain(&mut complete) {
            if names.iter().any(|name| release.recipe == name.as_str()) {
                release.destination = destination.clone();
            }
        }
    }
    for release in &mut releases {
        reject_collisions(release, &complete)?;
        deb::reject_shared_paths(release, &complete)?;
        record_what_is_left_out(release, &complete);
        release.unresolved = unresolved_pins(release);
    }
    Ok(Plan { schema: SCHEMA, releases })
}

/// Compares a release, which the request may have narrowed, with its complete form in `all`.
fn record_what_is_left_out(release: &mut Release, all: &[Release]) {
    let of_recipe: Vec<&Release> =
        all.iter().filter(|other| other.recipe == release.recipe).collect();
    if let Some(complete) = of_recipe.iter().find(|other| other.tag == release.tag) {
        release.missing = complete.assets.clone();
        release.missing.retain(|asset| release.jobs.iter().all(|job| job.id != asset.job));
        release.partial = !release.missing.is_empty();
        let tags = of_recipe.iter().map(|other| other.tag.clone());
        release.siblings = tags.filter(|tag| *tag != release.tag).collect();
        release.job_digests =
            complete.jobs.iter().map(|job| (job.id.clone(), job.digest())).collect();
    }
    release.job_digests.extend(release.jobs.iter().map(|job| (job.id.clone(), job.digest())));
}

fn unresolved_pins(release: &Release) -> Vec<String> {
    let mut pins: BTreeSet<String> = release.jobs.iter().flat_map(Job::unresolved).collect();
    if !release.source.from.is_resolved() {
        pins.insert(release.source.from.to_string());
    }
    pins.into_iter().collect()
}

/// The requested pin set, with the request's local checkout in place of its source.
fn pins(folder: &Folder, request: &Request) -> Result<PinSet> {
    let mut pins = folder.pin_set(&request.pins)?;
    let Some(Checkout { path, digest, commit, tags }) = request.checkout.clone() else {
        return Ok(pins);
    };
    let mut used = BTreeSet::new();
    for name in &request.recipes {
        let (recipe, _) = folder.recipe(name, Os::Linux)?;
        used.insert(recipe.pin);
    }
    let Ok(used) = used.iter().exactly_one() else {
        return Err(Error::cannot_run("--source can replace only one source")
            .help("name recipes that have the same `pin`"));
    };
    if let Some(pin) = pins.sources.get_mut(used) {
        // The checkout may be far from the pin, as it is during a bisection.
        let versions = folder.versions(pin)?;
        if let Some(tag) = pin.position().highest_final(tags)
            && versions.iter().all(|each| each.range_of(&tag).is_some())
        {
            pin.like = Some(tag);
        }
        for each in &versions {
            if let Some(tag) = each.correction(&pin.position(), |file| path.join(file).exists()) {
                pin.like = Some(tag.clone());
            }
        }
        pin.from = Origin::Local { path, digest };
        pin.commit = commit.unwrap_or(pin.commit);
    }
    Ok(pins)
}

impl Catalog<'_> {
    /// The recipes to plan if none is named. A recipe whose source is only in another pin set is
    /// left out, so that users can add a recipe with its own pin set beside the built-in ones.
    fn default_recipes(&self, request: &Request, available: &[String]) -> Result<Vec<String>> {
        let set_names = [self.folder.pin_set_names()?, Folder::BuiltIn.pin_set_names()?].concat();
        let all_sets: Vec<PinSet> =
            set_names.iter().filter_map(|name| self.folder.pin_set(name).ok()).collect();
        let mut names = Vec::new();
        for name in available {
            let (recipe, _) = self.folder.recipe(name, Os::Linux)?;
            let has_source = |set: &PinSet| set.sources.contains_key(&recipe.pin);
            let is_for_other_pins = !has_source(self.pins) && all_sets.iter().any(has_source);
            let supports_os = request.os != Some(Os::Windows) || recipe.for_windows != When::Never;
            if supports_os && !is_for_other_pins {
                names.push(name.clone());
            }
        }
        Ok(names)
    }

    fn releases_of(&self, request: &Request, recipe: &str) -> Result<Vec<Release>> {
        let when = self.folder.for_windows(recipe)?;
        let with_windows =
            when == When::Always || (when == When::OnRequest && request.only.is_some());
        let systems = match request.os {
            Some(os) => vec![os],
            None if with_windows => vec![Os::Linux, Os::Windows],
            None => vec![Os::Linux],
        };
        let mut releases = Vec::new();
        for os in systems {
            Planner::new(self, request, recipe, os)?.add_jobs(&mut releases)?;
        }
        Ok(releases)
    }

    /// Plans every available recipe with all its jobs. That shows what a narrowed release lacks,
    /// and which tags other recipes use. Errors are reported only for the `requested` recipes.
    fn complete_releases(
        &self,
        request: &Request,
        available: &[String],
        requested: &[String],
    ) -> Result<Vec<Release>> {
        let everything = Request {
            pins: request.pins.clone(),
            uses_installed_rocm: request.uses_installed_rocm,
            ..Request::default()
        };
        let mut complete = Vec::new();
        for name in available {
            let releases = self.releases_of(&everything, name);
            if requested.contains(name) {
                let releases = releases?;
                reject_shared_ids(&releases)?;
                complete.extend(releases);
            } else {
                complete.extend(releases.unwrap_or_default());
            }
        }
        Ok(complete)
    }
}

/// IDs must be unique, because they identify jobs in `--only`, in the CI matrix and in the cache.
fn reject_shared_ids(releases: &[Release]) -> Result<()> {
    let mut ids = BTreeSet::new();
    let mut jobs = releases.iter().flat_map(|release| &release.jobs);
    match jobs.find(|job| !ids.insert(job.id.to_lowercase())) {
        None => Ok(()),
        Some(job) => Err(cannot_run!("two jobs would both have the ID {}", job.id).help(
            "list each SDK and target once, and give each SDK version its own recipe or pin set",
        )),
    }
}

/// Rejects a tag that another recipe publishes to the same store, and two assets with one name.
fn reject_collisions(release: &Release, all: &[Release]) -> Result<()> {
    let collides = |other: &&Release| {
        other.recipe != release.recipe
            && other.tag == release.tag
            && other.destination.shares_tags_with(&release.destination)
    };
    if let Some(other) = all.iter().find(collides) {
        let Release { recipe, tag, destination, .. } = release;
        let other = &other.recipe;
        return Err(cannot_run!(
            "{recipe} and {other} would both publish the tag {tag} to {destination}"
        )
        .help("give one of them a different `tag` or `destination`"));
    }
    let mut names = BTreeSet::new();
    match release.assets.iter().find(|asset| !names.insert(asset.name.to_lowercase())) {
        Some(twice) => {
            Err(cannot_run!("two jobs of {} would both make {}", release.recipe, twice.name)
                .help("put `{target}`, or the SDK's version, in the name"))
        }
        None => Ok(()),
    }
}

/// Removes all jobs except the one with this ID.
fn keep_only(releases: &mut Vec<Release>, id: &str) -> Result<()> {
    let known: Vec<Name> =
        releases.iter().flat_map(|release| &release.jobs).map(|job| job.id.clone()).collect();
    retain_jobs(releases, |job| job.id == id);
    if releases.is_empty() { Err(Error::unknown("job", id, known)) } else { Ok(()) }
}

/// Removes the jobs that this machine cannot build. That is an error if `--os` asked for them, or
/// if no job is left.
fn keep_buildable(releases: &mut Vec<Release>, request: &Request) -> Result<()> {
    let is_here = |job: &Job| job.host() == platform::OS;
    let elsewhere = releases.iter().flat_map(|release| &release.jobs).find(|job| !is_here(job));
    let elsewhere = elsewhere.map(|job| (job.id.clone(), job.host()));
    retain_jobs(releases, is_here);
    match elsewhere {
        Some((job, host)) if request.os.is_some() || releases.is_empty() => {
            Err(cannot_run!("{job} can be built only on {host}")
                .help("run it there, and `merge` the release folders"))
        }
        _ => Ok(()),
    }
}

fn retain_jobs(releases: &mut Vec<Release>, keep: impl Fn(&Job) -> bool) {
    for release in releases.iter_mut() {
        release.jobs.retain(&keep);
        release.assets = release.jobs.iter().flat_map(Job::assets).collect();
    }
    releases.retain(|release| !release.jobs.is_empty());
}

/// Finds the tag and asset for a GPU. The request's tag and SDK version need not be pinned, because
/// they may belong to a release that someone else has published.
pub fn resolve(
    folder: &Folder,
    policy: &Policy,
    request: &Request,
    recipe: &str,
    gpu: &str,
) -> Result<Resolved> {
    let pins = folder.pin_set(&request.pins)?;
    let catalog = Catalog { folder, policy, pins: &pins };
    let planner = Planner::new(&catalog, request, recipe, request.os.unwrap_or_default())?;
    let variant = planner.variant_serving(gpu)?;
    let values = planner.values(&variant)?;
    let archive = planner.archive(&values)?;
    Ok(Resolved {
        target: variant.target,
        tag: values.get("tag").to_owned(),
        asset: archive.name,
        rocm: variant.rocm,
        split: archive.split.is_some(),
    })
}
