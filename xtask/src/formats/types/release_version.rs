//! The order of a recipe's releases, which depends neither on their tags nor on when they were
//! published.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use super::{Date, Revision, UpstreamTag, Version};
use crate::sys::pattern;

/// A release's version. It sorts like the release's Debian packages, and then by SDK version.
///
/// It is written `v1.8.4-20261105-r2_7.13.0`. Without the SDK, that is also a recipe's default tag,
/// so the version of a stored release or receipt that records none is parsed from its tag.
#[derive(Debug, Clone)]
pub struct ReleaseVersion {
    /// With its build number, if it has one: see [`UpstreamTag::at_build`].
    pub upstream: UpstreamTag,
    pub date: Option<Date>,
    pub revision: Revision,
    /// The latest SDK that it was built with.
    pub sdk: Option<Version>,
}

impl ReleaseVersion {
    pub fn without_sdk(&self) -> Self {
        Self { sdk: None, ..self.clone() }
    }

    fn debian(&self) -> String {
        self.upstream.debian_version(self.date, self.revision)
    }
}

impl Ord for ReleaseVersion {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_source = deb_version::compare_versions(&self.debian(), &other.debian());
        by_source.then_with(|| self.sdk.cmp(&other.sdk))
    }
}

impl PartialOrd for ReleaseVersion {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ReleaseVersion {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ReleaseVersion {}

impl fmt::Display for ReleaseVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.upstream.release_version(self.date, self.revision))?;
        if let Some(sdk) = &self.sdk {
            write!(f, "_{sdk}")?;
        }
        Ok(())
    }
}

impl FromStr for ReleaseVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        pattern!(
            FORM = r"^((?:.*?-)??[bvV]?[0-9].*?)(?:-([0-9]{8}))?(?:-r([0-9]+))?(?:_([0-9.]+))?$"
        );
        let parts = FORM.captures(text).ok_or_else(|| format!("{text:?} is not a version"))?;
        let part = |number| parts.get(number).map(|found| found.as_str());
        Ok(Self {
            upstream: parts[1].parse()?,
            date: part(2).map(str::parse).transpose()?,
            revision: part(3).map(str::parse).transpose()?.unwrap_or_default(),
            sdk: part(4).map(str::parse).transpose()?,
        })
    }
}

super::stored_as_text!(ReleaseVersion);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_and_are_read_as_they_were_written() {
        for in_order in [
            "b9999 b9999-r2 b9999-r10 b10000 v0.6.0-beta2 v0.6.0rc1 v0.6.0-rc1-r2 v0.6.0 \
             v0.6.0-r2 v0.6.0.post1 0.6.1 v0.10 v2 v99999999999999999999998 v99999999999999999999999",
            "v1.8 v1.8-r2 v1.8-20261105 v1.8-20261105-r2 v1.8-20261106 v1.8.1",
            "b12000 v0.7.0-build12000 v0.7.0-build12000-r2_7.14 b12001 v0.7.0-build12002-20261105",
            "release-1.2 release-1.2-r2 release-1.2-20261105 release-20260101 release-20260101-r2",
            "v0.9.2_7.13.0 v0.22.1_7.9.0 v0.22.1_7.13.0 v0.22.1-r2_7.9.0",
        ] {
            let versions = in_order.split_whitespace().map(|text| {
                let version: ReleaseVersion = text.parse().unwrap();
                assert_eq!(version.to_string(), text);
                version
            });
            for pair in versions.collect::<Vec<_>>().windows(2) {
                assert!(pair[0] < pair[1], "{pair:?}");
            }
        }
        for tag in ["latest", "v1-gfx1151", "v1-612db6188", "v1-r0"] {
            assert!(tag.parse::<ReleaseVersion>().is_err(), "{tag}");
        }
    }
}
