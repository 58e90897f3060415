//! Finds out before anything is built whether `publish` would take it.

use super::{refusals, same_tag};
use crate::delivery::store::{self, State};
use crate::formats::plan::Release;
use crate::sys::retry::retrying;
use crate::sys::{Result, fault};

/// The state that the release's tag has in its destination, or `None` if it is still to be built.
pub fn check(release: &Release) -> Result<Option<State>> {
    let Release { recipe, tag, channel, destination, .. } = release;
    let store = &*store::open(destination)?;
    let attempt = || {
        let releases = store.releases(&[tag])?;
        refusals::require_channel(store, &releases, channel)?;
        match same_tag(&releases, destination, recipe, tag) {
            None => store.check_access(recipe).map(|()| None),
            Some(stored) if stored.may_be_of(recipe) => Ok(Some(stored.state.clone())),
            Some(_) => Err(fault!("another recipe has the tag {tag} there")
                .help("give each recipe a repository of its own, or a `tag` that names it")),
        }
    };
    retrying(attempt).map_err(|error| error.within(destination))
}
