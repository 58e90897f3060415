//! Plans a package's changelog. It comes from the recipe and the pin, and not from a store, so that
//! the same inputs give the same package.

use std::collections::BTreeMap;

use super::planner::Planner;
use crate::formats::plan::PlannedChanges;
use crate::formats::recipe::Pin;
use crate::formats::types::{Line, ReleaseVersion, Revision};

impl Planner<'_> {
    /// An entry for each release that the pin or the recipe lists, up to this one.
    pub fn changelog(&self, epoch: &str) -> Vec<PlannedChanges> {
        let Pin { tag, build, date, revision, .. } = self.pin.clone();
        let current = ReleaseVersion { upstream: tag.at_build(build), date, revision, sdk: None };
        let mut releases = BTreeMap::<ReleaseVersion, Vec<String>>::new();
        let mut add = |last: ReleaseVersion, text: Option<&Line>| {
            // A version starts at revision 1, whether or not that is listed.
            let first = ReleaseVersion { revision: Revision::default(), ..last.clone() };
            releases.entry(first).or_default();
            releases.entry(last).or_default().extend(text.map(Line::to_string));
        };
        add(current.clone(), None);
        for entry in self.pin.changelog.iter().chain(&self.recipe.changelog) {
            let build = if entry.tag == tag { build } else { entry.build };
            let upstream = entry.tag.at_build(build);
            let version =
                ReleaseVersion { upstream, date: None, revision: entry.revision, sdk: None };
            if version <= current {
                add(version, entry.text.as_ref());
            }
        }
        let mut changelog = Vec::new();
        for (version, mut lines) in releases.into_iter().rev() {
            let ReleaseVersion { upstream, date, revision, .. } = &version;
            let mut number = format!("{epoch}{}", upstream.debian_version(*date, *revision));
            if version == current {
                number += &self.local_mark('+');
            } else if lines.is_empty() {
                let built = upstream.release_version(*date, *revision);
                lines.push(format!("Build {} {built}.", self.recipe.project.name));
            }
            if !lines.is_empty() {
                changelog.push(PlannedChanges { version: number, lines });
            }
        }
        changelog
    }

    /// A warning if users of the package would not learn why it was built again.
    pub fn missing_reason(&self) -> Option<String> {
        let Pin { tag, revision, date, .. } = &self.pin;
        let has_package = self.recipe.deb.as_ref().is_some_and(|deb| deb.package.is_some());
        let mut entries = self.pin.changelog.iter().chain(&self.recipe.changelog);
        let has_reason = entries
            .any(|each| each.tag == *tag && each.revision == *revision && each.text.is_some());
        if !has_package || has_reason || date.is_some() || *revision == Revision::default() {
            return None;
        }
        Some(format!(
            "revision {revision} of {} {tag} has no reason; add {{ tag = \"{tag}\", revision = \
             {revision}, text = \"...\" }} to the `changelog` of its recipe or its pin",
            self.name
        ))
    }
}
