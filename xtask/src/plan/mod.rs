//! Decides everything before anything is built: every job, tag and asset name. It reads the
//! recipes and nothing else.

mod deb;
mod model;
mod release;

pub use self::model::*;
use crate::error::{Error, Result};
use crate::recipe::{Folder, Policy};
use crate::types::Name;

/// What was asked for.
#[derive(Debug, Default)]
pub struct Request {
    /// All, if empty.
    pub recipes: Vec<String>,
    pub pins: String,
    pub gpus: Vec<String>,
    /// One job's ID.
    pub only: Option<String>,
}

pub fn plan(folder: &Folder, policy: &Policy, request: &Request) -> Result<Plan> {
    let pins = folder.pin_set(&request.pins)?;
    let mut names: Vec<String> = request.recipes.clone();
    if names.is_empty() {
        names = folder.recipe_names()?.iter().map(Name::to_string).collect();
    }
    let mut releases: Vec<Release> = Vec::new();
    for name in &names {
        if releases.iter().all(|planned| *planned.recipe != **name) {
            releases
                .push(release::Planner::new(folder, policy, &pins, name)?.release(&request.gpus)?);
        }
    }
    // A tag is just as taken by a recipe that was not asked for. One that cannot be planned with
    // these pins takes none.
    let others =
        folder.recipe_names()?.into_iter().filter(|name| !names.contains(&name.to_string()));
    let others: Vec<Release> = others
        .filter_map(|name| {
            release::Planner::new(folder, policy, &pins, &name).ok()?.release(&[]).ok()
        })
        .collect();
    reject_collisions(&releases, &others)?;
    if let Some(id) = &request.only {
        keep_only(&mut releases, id)?;
    }
    Ok(Plan { schema: SCHEMA, releases })
}

fn reject_collisions(releases: &[Release], others: &[Release]) -> Result<()> {
    for (index, a) in releases.iter().enumerate() {
        let collides =
            |b: &&Release| a.tag == b.tag && a.destination.shares_tags_with(&b.destination);
        if let Some(b) = releases[index + 1..].iter().chain(others).find(collides) {
            return Err(Error::cannot_run(format!(
                "{} and {} would both publish the tag {} to {}",
                a.recipe, b.recipe, a.tag, a.destination
            ))
            .help("give one of them another `tag` or `destination`"));
        }
    }
    Ok(())
}

fn keep_only(releases: &mut Vec<Release>, id: &str) -> Result<()> {
    let known: Vec<Name> =
        releases.iter().flat_map(|release| &release.jobs).map(|job| job.id.clone()).collect();
    for release in releases.iter_mut() {
        release.partial |= release.jobs.len() > 1;
        release.jobs.retain(|job| *job.id == *id);
        release.assets.retain(|asset| *asset.job == *id);
    }
    releases.retain(|release| !release.jobs.is_empty());
    if releases.is_empty() { Err(Error::unknown("job", id, known)) } else { Ok(()) }
}
