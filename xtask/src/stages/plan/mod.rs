//! Decides everything before anything is built: every job, tag and asset name. It reads the
//! recipes and nothing else.

mod deb;
mod job;
mod planner;
mod python;
mod rocm;
mod smoke;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use self::planner::Planner;
use crate::formats::plan::{Checkout, Job, Plan, Release, Request, Resolved, SCHEMA};
use crate::formats::recipe::{Folder, Origin, PinSet, Policy, When};
use crate::formats::types::{Name, Os};
use crate::sys::{Error, Result, cannot_run, platform};

/// The channel of a build from a checkout or an SDK that is not pinned, and the end of its version.
const LOCAL: &str = "local";

pub fn plan(folder: &Folder, policy: &Policy, request: &Request) -> Result<Plan> {
    let pins = pins(folder, request)?;
    let available =
        folder.recipe_names()?.into_iter().filter(|name| !pins.unavailable.contains_key(name));
    let available: Vec<String> = available.map(|name| name.to_string()).collect();
    let names = match request.recipes.is_empty() {
        true => default_recipes(folder, &pins, request, &available)?,
        false => request.recipes.clone(),
    };

    let mut releases: Vec<Release> = Vec::new();
    for name in &names {
        if releases.iter().all(|planned| *planned.recipe != **name) {
            releases.extend(releases_of(folder, policy, &pins, request, name)?);
        }
    }
    reject_shared_ids(&releases)?;
    if let Some(id) = &request.only {
        keep_only(&mut releases, id)?;
    }
    if request.is_for_this_machine {
        keep_buildable(&mut releases, request)?;
    }
    let unnarrowed = Request {
        pins: request.pins.clone(),
        uses_installed_rocm: request.uses_installed_rocm,
        ..Request::default()
    };
    // A tag is just as taken by a recipe that was not asked for, unless that cannot be planned.
    // One that was asked for must plan whole, or nothing would tell what a narrowed release lacks.
    let mut wholes = Vec::new();
    for name in &available {
        match releases_of(folder, policy, &pins, &unnarrowed, name) {
            Ok(whole) if names.contains(name) => {
                reject_shared_ids(&whole)?;
                wholes.extend(whole);
            }
            Ok(whole) => wholes.extend(whole),
            Err(error) if names.contains(name) => return Err(error),
            Err(_) => {}
        }
    }
    if let Some(destination) = &request.destination {
        let all = releases.iter_mut().chain(&mut wholes);
        for release in all.filter(|release| names.iter().any(|name| *release.recipe == **name)) {
            release.destination = destination.clone();
        }
    }
    for release in &mut releases {
        reject_collisions(release, &wholes)?;
        deb::reject_shared_paths(release, &wholes)?;
        let whole =
            wholes.iter().find(|whole| whole.recipe == release.recipe && whole.tag == release.tag);
        let mut missing = whole.map(|whole| whole.assets.clone()).unwrap_or_default();
        missing.retain(|asset| release.jobs.iter().all(|job| job.id != asset.job));
        let jobs = whole.iter().flat_map(|whole| &whole.jobs).chain(&release.jobs);
        release.job_digests = jobs.map(|job| (job.id.clone(), job.digest())).collect();
        release.partial = !missing.is_empty();
        release.missing = missing;
        let siblings = wholes.iter().filter(|other| {
            whole.is_some() && other.recipe == release.recipe && other.tag != release.tag
        });
        release.siblings = siblings.map(|other| other.tag.clone()).collect();
        let source = (!release.source.from.is_resolved()).then(|| release.source.from.to_string());
        let unresolved = source.into_iter().chain(release.jobs.iter().flat_map(Job::unresolved));
        release.unresolved = Vec::from_iter(unresolved.collect::<BTreeSet<_>>());
    }
    Ok(Plan { schema: SCHEMA, releases })
}

/// Every recipe that these pins are for. One whose source only another pin set has is left out, so
/// that a recipe and a pin set of the user's can stand beside the built-in ones.
fn default_recipes(
    folder: &Folder,
    pins: &PinSet,
    request: &Request,
    available: &[String],
) -> Result<Vec<String>> {
    let all_sets = folder.pin_set_names()?;
    let all_sets = Vec::from_iter(all_sets.iter().filter_map(|name| folder.pin_set(name).ok()));
    let mut names = Vec::new();
    for name in available {
        let (recipe, _) = folder.recipe(name, Os::Linux)?;
        let has_source = |set: &PinSet| set.sources.contains_key(&recipe.pin);
        let is_for_other_pins = !has_source(pins) && all_sets.iter().any(has_source);
        let has_os = request.os != Some(Os::Windows) || recipe.for_windows != When::Never;
        names.extend((has_os && !is_for_other_pins).then(|| name.clone()));
    }
    Ok(names)
}

fn pins(folder: &Folder, request: &Request) -> Result<PinSet> {
    let mut pins = folder.pin_set(&request.pins)?;
    let Some(Checkout { path, digest, commit }) = request.checkout.clone() else { return Ok(pins) };
    let used = request.recipes.iter().map(|name| Ok(folder.recipe(name, Os::Linux)?.0.pin));
    let [used] = &Vec::from_iter(used.collect::<Result<BTreeSet<_>>>()?)[..] else {
        return Err(Error::cannot_run("--source stands in for one source")
            .help("name recipes that have the same `pin`"));
    };
    if let Some(pin) = pins.sources.get_mut(used) {
        (pin.from, pin.commit) = (Origin::Local { path, digest }, commit.unwrap_or(pin.commit));
    }
    Ok(pins)
}

fn releases_of(
    folder: &Folder,
    policy: &Policy,
    pins: &PinSet,
    request: &Request,
    name: &str,
) -> Result<Vec<Release>> {
    let when = folder.for_windows(name)?;
    let with_windows = when == When::Always || (when == When::OnRequest && request.only.is_some());
    let unasked = [Os::Linux].into_iter().chain(with_windows.then_some(Os::Windows));
    let mut releases = Vec::new();
    for os in request.os.map_or_else(|| unasked.collect(), |os| vec![os]) {
        Planner::new(folder, policy, pins, request, name, os)?.add_jobs(&mut releases)?;
    }
    Ok(releases)
}

/// An ID names a job in `--only`, in the matrix and in the cache.
fn reject_shared_ids(releases: &[Release]) -> Result<()> {
    let mut ids = BTreeSet::new();
    let mut jobs = releases.iter().flat_map(|release| &release.jobs);
    match jobs.find(|job| !ids.insert(job.id.to_lowercase())) {
        None => Ok(()),
        Some(job) => Err(cannot_run!("two jobs would both have the ID {}", job.id)
            .help("list each SDK and target once, and give each SDK version a recipe or a pin set of its own")),
    }
}

fn reject_collisions(release: &Release, all: &[Release]) -> Result<()> {
    let collides = |other: &&Release| {
        other.recipe != release.recipe
            && other.tag == release.tag
            && other.destination.shares_tags_with(&release.destination)
    };
    if let Some(other) = all.iter().find(collides) {
        let (Release { recipe, tag, destination, .. }, other) = (release, &other.recipe);
        return Err(cannot_run!(
            "{recipe} and {other} would both publish the tag {tag} to {destination}"
        )
        .help("give one of them another `tag` or `destination`"));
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

// Leaves out the jobs that were not asked for, or that this machine cannot build.

fn keep_only(releases: &mut Vec<Release>, id: &str) -> Result<()> {
    let known: Vec<Name> =
        releases.iter().flat_map(|release| &release.jobs).map(|job| job.id.clone()).collect();
    retain_jobs(releases, |job| *job.id == *id);
    if releases.is_empty() { Err(Error::unknown("job", id, known)) } else { Ok(()) }
}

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

// Which tag and asset serve a GPU.

/// The request's tag and SDK version need not be pinned, since they may name anyone's release.
pub fn resolve(
    folder: &Folder,
    policy: &Policy,
    request: &Request,
    recipe: &str,
    gpu: &str,
) -> Result<Resolved> {
    let pins = folder.pin_set(&request.pins)?;
    let planner =
        Planner::new(folder, policy, &pins, request, recipe, request.os.unwrap_or_default())?;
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
