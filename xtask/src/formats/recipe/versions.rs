//! What differs between the versions of an upstream project. A pin names files of such ranges, so
//! that moving it needs no other edit.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;

use super::{InputOrigin, InputSpecs, License, Options, Pin};
use crate::formats::types::{InnerPath, Line, Name, UpstreamTag};
use crate::sys::{Result, cannot_run};

/// A file of `pins/versions/`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Versions {
    #[serde(skip)]
    pub path: String,
    /// Oldest first.
    pub ranges: Vec<Range>,
}

/// The settings for some consecutive versions. Keys that a pin has too mean the same here.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Range {
    pub since: UpstreamTag,
    /// The first version after the range. Default: where the next range starts, if there is one.
    pub before: Option<UpstreamTag>,
    /// A file that only these versions have. Where the source is at hand, it decides between
    /// ranges, because the exact commit of a change is often unknown.
    pub holds: Option<InnerPath>,
    pub patches: Option<Vec<Name>>,
    #[serde(default)]
    pub cmake: Options,
    /// Further options for a pin that is exactly at a version's tag.
    #[serde(default)]
    pub stable_cmake: Options,
    /// How the version that the engine reports ends, in any other build.
    pub dev_suffix: Option<Line>,
    #[serde(default)]
    pub inputs: InputSpecs,
    pub lacks: Option<Vec<Name>>,
    #[serde(default)]
    pub targets: BTreeMap<Name, Name>,
    /// Added to the recipe's licences. Each replaces the one for the same component.
    #[serde(default)]
    pub licenses: Vec<License>,
}

impl Versions {
    /// Fails unless the ranges are of one series, in order, and apart.
    pub fn check(&self) -> Result<(), String> {
        if self.ranges.is_empty() {
            return Err("there is none".to_owned());
        }
        for (index, range) in self.ranges.iter().enumerate() {
            let since = &range.since;
            let next = self.ranges.get(index + 1).map(|next| &next.since);
            for end in range.before.iter().chain(next) {
                if end.is_build() != since.is_build() {
                    return Err(format!("{since} and {end} are of different series"));
                }
                if !since.is_before(end) {
                    return Err(format!("the range that starts at {since} would end at {end}"));
                }
            }
            if let Some((before, next)) = range.before.as_ref().zip(next)
                && next.is_before(before)
            {
                return Err(format!("the ranges that start at {since} and {next} overlap"));
            }
        }
        Ok(())
    }

    /// Whether the ranges are given as build numbers.
    pub fn counts_builds(&self) -> bool {
        self.ranges.iter().any(|range| range.since.is_build())
    }

    pub fn range_of(&self, tag: &UpstreamTag) -> Option<&Range> {
        if tag.is_build() != self.counts_builds() {
            return None;
        }
        let range = self.ranges.iter().rfind(|range| !tag.is_before(&range.since))?;
        range.before.as_ref().is_none_or(|end| tag.is_before(end)).then_some(range)
    }

    /// The range of the pin `name`.
    fn require(&self, name: &Name, pin: &Pin) -> Result<&Range> {
        let position = pin.position();
        if let Some(range) = self.range_of(&position) {
            return Ok(range);
        }
        let Self { path, ranges } = self;
        if self.counts_builds() && !position.is_build() {
            return Err(cannot_run!("the build number of {position} is unknown").help(format!(
                "run `lock --update {name}={position}`, or set `build` to the number of the `b` \
                 tag at that commit"
            )));
        }
        let describe = |range: &Range| match &range.before {
            Some(end) => format!("from {} to before {end}", range.since),
            None => format!("from {}", range.since),
        };
        let known = ranges.iter().map(describe).join(", ");
        Err(cannot_run!("no range of {path} covers {position}").help(format!(
            "add a range there, or set the pin's `like` to a version that is built in the same \
             way; the ranges are {known}"
        )))
    }

    /// If a tree of the version `tag` is laid out as that of another range, where that range starts.
    pub fn correction(
        &self,
        tag: &UpstreamTag,
        has_file: impl Fn(&str) -> bool,
    ) -> Option<&UpstreamTag> {
        let fits = |range: &&Range| range.holds.as_deref().is_none_or(&has_file);
        if fits(&self.range_of(tag)?) {
            return None;
        }
        let marked = self.ranges.iter().filter(|range| range.holds.is_some());
        marked.rev().find(fits).map(|range| &range.since)
    }
}

impl Pin {
    /// Lays this pin, which is called `name`, over its range in `versions`, and returns that range.
    pub fn inherit<'v>(&mut self, versions: &'v Versions, name: &Name) -> Result<&'v Range> {
        let range = versions.require(name, self)?;
        self.patches = self.patches.take().or_else(|| range.patches.clone());
        self.replaced_patches.extend(range.patches.iter().flatten().cloned());
        self.lacks = self.lacks.take().or_else(|| range.lacks.clone());
        for (program, target) in &range.targets {
            self.targets.entry(program.clone()).or_insert_with(|| target.clone());
        }
        let stable = if self.is_stable() { Some(&range.stable_cmake) } else { None };
        for (name, value) in stable.into_iter().flatten().chain(&range.cmake) {
            self.cmake.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let is_untagged = self.is_untagged();
        for (name, base) in &range.inputs {
            let own = self.inputs.entry(name.clone()).or_insert_with(|| base.clone());
            // Upstream publishes nothing for a commit between its tags.
            if is_untagged && own.from.depends_on_tag() {
                own.from = base.from.clone();
            }
            own.inherit(base);
        }
        // The pin may say where to download an input that only other versions have.
        self.inputs.retain(|name, input| {
            input.into.is_some() || !versions.ranges.iter().any(|any| any.inputs.contains_key(name))
        });
        Ok(range)
    }
}

impl InputOrigin {
    /// Whether it is a download that upstream publishes for each tag.
    pub fn depends_on_tag(&self) -> bool {
        let Self::Archive { url, .. } = self else { return false };
        url.mentions(Pin::UPSTREAM_TAG) || url.mentions(Pin::BUILD_TAG)
    }
}
