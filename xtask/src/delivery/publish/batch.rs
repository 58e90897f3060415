//! Publishes all the releases that one command names. Every release is checked before the first
//! upload. A release that was found inside a named folder is published only if it is clearly the
//! intended one.

use camino::Utf8PathBuf;
use itertools::Itertools;

use super::candidate::{Candidate, Outcome, Verdict};
use crate::delivery::gate::Admitted;
use crate::delivery::store::State;
use crate::formats::types::Destination;
use crate::stages::seal;
use crate::sys::{Result, cannot_run, files};

pub struct Options {
    /// Overrides each recipe's own store.
    pub to: Option<Destination>,
    pub allow_partial: bool,
    pub is_prerelease: bool,
    pub dry_run: bool,
}

/// Calls `report` for each release as soon as that release is done.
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
    // Publish the oldest first, because other tools treat the most recently published release as
    // the latest.
    candidates.sort_by_cached_key(|each| {
        (each.release.manifest.recipe.clone(), each.release.manifest.version())
    });
    let releases: Vec<_> = candidates.iter().map(|candidate| &candidate.release).collect();
    require_no_conflict(&releases)?;

    let mut verdicts = Vec::new();
    for candidate in &candidates {
        let release = &candidate.release;
        let verdict = candidate.check();
        let would_change = match &verdict {
            Ok(verdict) => matches!(verdict, Verdict::Absent(_)),
            Err(error) => error.is_fault(),
        };
        if would_change && !roots.contains(&release.folder) {
            require_intended(release, &releases, options)?;
        }
        verdicts.push(verdict?);
    }
    // The first upload needs no access check: without access, it fails before anything has changed.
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

/// Detects conflicts that a store would report only after it had accepted the first of two
/// releases.
fn require_no_conflict(releases: &[&Admitted]) -> Result<()> {
    for [one, other] in releases.iter().array_combinations() {
        let first = &one.manifest;
        let second = &other.manifest;
        let shares_tags = one.destination.shares_tags_with(&other.destination);
        if one.destination != other.destination && !shares_tags {
            continue;
        }
        let conflict = if first.channel != second.channel {
            "belong to different channels, and a store holds only one"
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

/// A published tag never changes, so a leftover release must not be published just because it is
/// next to a new one.
fn require_intended(release: &Admitted, all: &[&Admitted], options: &Options) -> Result<()> {
    let own = &release.manifest;
    let refuse = |other: &Admitted, why: &str| {
        Err(cannot_run!("{} was found next to {}, {why}", release.folder, other.folder)
            .help(format!("name each release folder to publish, as in `publish {}`", other.folder)))
    };
    for other in all.iter().rev().filter(|other| other.folder != release.folder) {
        let is_same_recipe = other.manifest.recipe == own.recipe;
        if !is_same_recipe && options.to.is_some() {
            return refuse(other, "which belongs to another recipe");
        }
        // A recipe with a tag for each target has several releases that belong together.
        let is_sibling = release.plan.siblings.contains(&other.manifest.tag);
        if is_same_recipe && !is_sibling && other.manifest.version() >= own.version() {
            return refuse(other, "which is a later release");
        }
    }
    Ok(())
}
