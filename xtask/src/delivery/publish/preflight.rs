//! Checks, before anything is built, whether `publish` would accept the release.

use super::refusals;
use crate::delivery::gate;
use crate::delivery::store::{self, RemoteRelease, Sealed, State, Store};
use crate::formats::plan::{Job, Release};
use crate::sys::retry::retrying;
use crate::sys::{Result, fault};

/// Returns the state of the release's tag in its store, or `None` if the release still has to be
/// built.
pub fn check(release: &Release, will_be_signed: bool) -> Result<Option<State>> {
    let Release { recipe, tag, channel, destination, .. } = release;
    let store = &*store::open(destination)?;
    let attempt = || {
        let listed = store.list(&[tag])?;
        refusals::require_channel(store, &listed, channel)?;
        let own = store.releases_among(&listed, Some(recipe))?;
        if refusals::same_tag(&listed, destination, recipe, tag).is_none() {
            gate::require_publishable_plan(release, destination)?;
            if !will_be_signed {
                refusals::require_unsigned_store(&own, destination)?;
            }
            store.check_access(recipe)?;
            return Ok(None);
        }
        let Some(stored) =
            own.iter().find(|each| each.tag == tag.as_str() && each.state != State::Draft)
        else {
            return Err(fault!("another recipe or tool already uses the tag {tag}")
                .help("give each recipe its own repository, or a `tag` that includes its name"));
        };
        if !stored.is_withdrawn() {
            require_unchanged(store, stored, release)?;
        }
        Ok(Some(stored.state.clone()))
    };
    retrying(attempt).map_err(|error| error.within(destination))
}

/// Fails if the recipe has changed since its tag was published. Otherwise the change would go
/// unreleased and unnoticed until upstream's next tag.
fn require_unchanged(store: &dyn Store, stored: &RemoteRelease, release: &Release) -> Result<()> {
    let Release { recipe, tag, source, .. } = release;
    let sealed = Sealed::read(store, stored);
    let sealed = sealed.map_err(|error| error.within(tag).or_help("withdraw it"))?;
    let published = Release::of(&sealed.manifest)?;
    let is_changed = |job: &&Job| match published.jobs.iter().find(|other| other.id == job.id) {
        Some(other) => other.digest() != job.digest(),
        None => published.missing.iter().all(|asset| asset.job != job.id),
    };
    let what = if !published.has_same_source(release) {
        "its pin".to_owned()
    } else if let Some(job) = release.jobs.iter().find(is_changed) {
        format!("the job {}", job.id)
    } else {
        return Ok(());
    };
    Err(fault!("{recipe} {tag} is published, and {what} has changed since").help(format!(
        "set `revision = {}` in the source's pin to release the change, or undo it",
        source.revision.next()
    )))
}
