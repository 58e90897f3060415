//! Publishes all that one command names. Everything is checked before the first upload, and a
//! release that was only found in a folder goes along only if it is plainly the one that is meant.

use camino::Utf8PathBuf;
use itertools::Itertools;

use super::candidate::{Candidate, Outcome, Verdict};
use crate::delivery::gate::Admitted;
use crate::delivery::store::State;
use crate::formats::types::Destination;
use crate::stages::seal;
use crate::sys::{Error, Result, cannot_run, files};

pub struct Options {
    /// The store, in place of each recipe's.
    pub to: Option<Destination>,
    pub allow_partial: bool,
    pub is_prerelease: bool,
    pub dry_run: bool,
}

/// `report` is told of each release as soon as it is done.
pub fn publish(
    roots: &[Utf8PathBuf],
    options: &Options,
    mut report: impl FnMut(&Admitted, Outcome, State),
) -> Result<()> {
    let mut candidates = Vec::new();
    let folders = seal::find(roots)?.all_sealed()?;
    for folder in folders.iter().unique_by(|folder| files::canonical(folder).ok()) {
        let release = Admitted::open(folder, options.to.as_ref(), options.allow_partial)?;
        candidates.push(Candidate::new(release, options.is_prerelease)?);
    }
    // Other tools take the last that was published for the latest.
    candidates.sort_by_cached_key(|each| {
        (each.release.manifest.recipe.clone(), each.release.manifest.version())
    });
    let releases = Vec::from_iter(candidates.iter().map(|candidate| &candidate.release));
    require_no_conflict(&releases)?;

    let mut verdicts = Vec::new();
    for candidate in &candidates {
        let (release, verdict) = (&candidate.release, candidate.check());
        let would_change = match &verdict {
            Ok(verdict) => matches!(verdict, Verdict::Absent(_)),
            Err(error) => error.is_fault(),
        };
        if would_change && !roots.contains(&release.folder) {
            require_meant(release, &releases, options)?;
        }
        verdicts.push(verdict?);
    }
    // The first finds out by itself, before it has changed anything.
    let absent =
        candidates.iter().zip(&verdicts).filter(|(_, each)| matches!(each, Verdict::Absent(_)));
    if !options.dry_run {
        absent.skip(1).try_for_each(|(candidate, _)| candidate.check_access())?;
    }
    for (candidate, verdict) in candidates.iter().zip(verdicts) {
        let (outcome, state) = candidate.publish(verdict, options.dry_run)?;
        report(&candidate.release, outcome, state);
    }
    Ok(())
}

/// What a store would refuse only once it has taken the first of two.
fn require_no_conflict(releases: &[&Admitted]) -> Result<()> {
    for [one, other] in releases.iter().array_combinations() {
        let (first, second) = (&one.manifest, &other.manifest);
        let shares_tags = one.destination.shares_tags_with(&other.destination);
        if one.destination != other.destination && !shares_tags {
            continue;
        }
        let conflict = if first.channel != second.channel {
            "are of different channels, and a store holds one"
        } else if first.tag == second.tag && (shares_tags || first.recipe == second.recipe) {
            "have the same tag"
        } else {
            continue;
        };
        return Err(cannot_run!("{} and {} {conflict}", one.folder, other.folder)
            .help(format!("name only the folders that are for {}", one.destination)));
    }
    Ok(())
}

/// A published tag never changes, so a leftover must not get in by lying beside what was just built.
fn require_meant(release: &Admitted, all: &[&Admitted], options: &Options) -> Result<()> {
    let own = &release.manifest;
    let refuse = |other: &Admitted, why: &str| {
        Err(Error::cannot_run(format!(
            "{} was found beside {}, {why}",
            release.folder, other.folder
        ))
        .help(format!("name each release folder that you mean, as in `publish {}`", other.folder)))
    };
    for other in all.iter().rev().filter(|other| other.folder != release.folder) {
        let is_same_recipe = other.manifest.recipe == own.recipe;
        if !is_same_recipe && options.to.is_some() {
            return refuse(other, "which is of another recipe");
        }
        // A recipe with a tag for each target has several releases that belong together.
        let is_sibling = release.plan.siblings.contains(&other.manifest.tag);
        if is_same_recipe && !is_sibling && other.manifest.version() >= own.version() {
            return refuse(other, "which is a later release");
        }
    }
    Ok(())
}
