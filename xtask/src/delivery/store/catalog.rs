//! Decides which entries of a store are Crossdock's releases, and sorts them.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::{RemoteRelease, State, Store};
use crate::formats::archive::sums;
use crate::formats::manifest::{self, Manifest, Qualification};
use crate::formats::types::ReleaseVersion;
use crate::sys::Result;

impl dyn Store + '_ {
    /// The releases and drafts of `recipe`, or of all recipes, latest first.
    pub fn releases(&self, recipe: Option<&str>, tags: &[&str]) -> Result<Vec<RemoteRelease>> {
        self.releases_among(&self.list(tags)?, recipe)
    }

    /// Like `releases`, for the result of an earlier `list`. The time of publishing only breaks
    /// ties. A damaged release with an unknown version comes first, since it may be the latest.
    pub fn releases_among(
        &self,
        listed: &[RemoteRelease],
        recipe: Option<&str>,
    ) -> Result<Vec<RemoteRelease>> {
        let is_wanted = |each: &RemoteRelease| recipe.is_none_or(|recipe| each.may_be_of(recipe));
        let wanted = listed.par_iter().filter(|each| is_wanted(each));
        let found = wanted.map(|each| self.identify(each.clone())).collect::<Result<Vec<_>>>()?;
        let mut ours: Vec<_> = found.into_iter().flatten().filter(is_wanted).collect();
        ours.sort_by_cached_key(|each| {
            Reverse((each.version.is_none(), each.version.clone(), each.time, each.tag.clone()))
        });
        Ok(ours)
    }

    /// Fills in the recipe and version from the manifest, if the listing lacks them. Returns `None`
    /// if Crossdock did not publish the release.
    fn identify(&self, mut release: RemoteRelease) -> Result<Option<RemoteRelease>> {
        if release.version.is_some() {
            return Ok(Some(release));
        }
        let bytes = self.document(&release.files, manifest::FILE)?;
        let manifest = bytes.and_then(|bytes| Manifest::parse(&bytes).ok());
        // A name such as `backup-20260101` is more probably a copy than an unmarked release.
        let by_tag = release.tag.parse::<ReleaseVersion>().ok();
        let by_tag = by_tag.filter(|version| version.upstream.prefix().is_empty());
        match manifest {
            Some(own) if own.tag == release.tag.as_str() && release.may_be_of(&own.recipe) => {
                release.recipe = Some(own.recipe.to_string());
                release.version = Some(own.version());
                return Ok(Some(release));
            }
            // A copy under another name, such as `latest`.
            Some(_) if by_tag.is_none() && !release.is_marked => return Ok(None),
            _ => release.version = by_tag,
        }
        let has = |name: &str| release.files.contains_key(name);
        let was_sealed = has(Qualification::FILE) && (has(sums::FILE) || has(manifest::FILE));
        Ok(if release.is_marked || was_sealed { Some(release) } else { None })
    }
}

/// The release that a store's "latest" link should point to. `releases` are those of one recipe,
/// latest first.
pub fn latest_full_release<'r>(
    releases: impl IntoIterator<Item = &'r RemoteRelease>,
) -> Option<&'r RemoteRelease> {
    let mut releases = releases.into_iter();
    releases
        .find(|each| each.state == State::Published && !each.is_partial && each.version.is_some())
}

#[cfg(test)]
mod tests {
    use crate::delivery::example;
    use crate::sys::files::{self, Scratch};

    #[test]
    fn releases_are_sorted_by_manifest_version_with_and_without_version_marks() {
        let scratch = Scratch::in_temp().unwrap();
        let store = &*example::open(scratch.path());
        for (tag, upstream) in [("b", "v1.9"), ("a", "v1.10"), ("c", "v1.2")] {
            let mut manifest = example::manifest(tag, "gfx1151");
            manifest.source.tag = upstream.parse().unwrap();
            example::publish_manifest(store, &manifest);
        }
        files::write(&scratch.path().join("tiny/v9/SHA256SUMS"), "").unwrap();
        let tags = || {
            store.releases(None, &[]).unwrap().into_iter().map(|each| each.tag).collect::<Vec<_>>()
        };
        assert_eq!(tags(), ["a", "b", "c"]);
        files::remove(&scratch.path().join(".versions")).unwrap();
        assert_eq!(tags(), ["a", "b", "c"]);
    }
}
