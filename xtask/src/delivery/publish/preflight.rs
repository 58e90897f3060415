//! Finds out before anything is built whether `publish` would take it.

use super::refusals;
use crate::delivery::gate;
use crate::delivery::store::{self, RemoteRelease, Sealed, State, Store};
use crate::formats::plan::Release;
use crate::sys::retry::retrying;
use crate::sys::{Result, fault};

/// The state that the release's tag has in its destination, or `None` if it is still to be built.
pub fn check(release: &Release, will_be_signed: bool) -> Result<Option<State>> {
    let Release { recipe, tag, channel, destination, .. } = release;
    let store = &*store::open(destination)?;
    let attempt = || {
        let listed = store.list(&[tag])?;
        refusals::require_channel(store, &listed, channel)?;
        let own = store.releases_among(&listed, Some(recipe))?;
        if refusals::same_tag(&listed, destination, recipe, tag).is_none() {
            gate::require_fit_plan(release, destination)?;
            if !will_be_signed {
                refusals::require_unsigned_store(&own, destination)?;
            }
            return store.check_access(recipe).map(|()| None);
        }
        let Some(stored) = own.iter().find(|each| each.tag == **tag && each.state != State::Draft)
        else {
            return Err(fault!("another recipe or tool has the tag {tag} there")
                .help("give each recipe a repository of its own, or a `tag` that names it"));
        };
        if !stored.is_withdrawn() {
            require_unchanged(store, stored, release)?;
        }
        Ok(Some(stored.state.clone()))
    };
    retrying(attempt).map_err(|error| error.within(destination))
}

/// Else a change to the recipe would wait, unnoticed, for upstream's next tag.
fn require_unchanged(store: &dyn Store, stored: &RemoteRelease, release: &Release) -> Result<()> {
    let Release { recipe, tag, source, .. } = release;
    let sealed = Sealed::read(store, stored);
    let sealed = sealed.map_err(|error| error.within(tag).or_help("withdraw it"))?;
    let published = Release::of(&sealed.manifest)?;
    let is_changed = |job: &&crate::formats::plan::Job| match published
        .jobs
        .iter()
        .find(|other| other.id == job.id)
    {
        Some(other) => other.digest() != job.digest(),
        None => published.missing.iter().all(|asset| asset.job != job.id),
    };
    let what = match release.jobs.iter().find(is_changed) {
        _ if !published.has_same_source(release) => "its pin".to_owned(),
        Some(job) => format!("the job {}", job.id),
        None => return Ok(()),
    };
    Err(fault!("{recipe} {tag} is published, and {what} has changed since").help(format!(
        "set `revision = {}` in the source's pin to release the change, or undo it",
        source.revision.next()
    )))
}
