//! Version numbers, dates, upstream tags, and the release and Debian versions derived from them.

use std::cmp::Ordering;
use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use itertools::Itertools;
use jiff::civil;
use serde::{Deserialize, Serialize};

use crate::sys::pattern;

/// Dotted numbers, compared as numbers: 10.1 is above 7.14, and 2.0 equals 2.
#[derive(Debug, Clone)]
pub struct Version(Vec<u32>);

impl Version {
    /// The numbers that a longer version starts with, as in `6.4.3-128` or `10.3.0a20261105`.
    pub fn at_start_of(text: &str) -> Option<Self> {
        let numbers = text.trim_start().split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        numbers.trim_end_matches('.').parse().ok()
    }

    pub fn major_minor(&self) -> Self {
        Self(vec![self.0[0], self.0.get(1).copied().unwrap_or(0)])
    }

    /// Whether its first parts equal those of `start`: 7.14.2 starts with 7.14.
    pub fn starts_with(&self, start: &Self) -> bool {
        start.0.iter().enumerate().all(|(index, part)| self.0.get(index).unwrap_or(&0) == part)
    }

    pub fn major(&self) -> u32 {
        self.0[0]
    }

    /// The parts without trailing zeros.
    fn significant(&self) -> &[u32] {
        &self.0[..self.0.iter().rposition(|part| *part != 0).map_or(0, |last| last + 1)]
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| if part.starts_with('+') { None } else { part.parse().ok() };
        let parts = text.split('.').map(number).collect::<Option<_>>();
        parts
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a version of dotted numbers, such as 2.36"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(u32::to_string).join("."))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.significant().cmp(other.significant())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

super::stored_as_text!(Version);

/// A day in UTC, written as it is in versions: `20261105`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date(civil::Date);

const FORMAT: &str = "%Y%m%d";

impl From<jiff::Timestamp> for Date {
    fn from(moment: jiff::Timestamp) -> Self {
        Self(jiff::tz::Offset::UTC.to_datetime(moment).date())
    }
}

impl FromStr for Date {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match civil::Date::strptime(FORMAT, text) {
            Ok(date) if text.len() == 8 => Ok(Self(date)),
            _ => Err(format!("{text:?} is not a date such as 20261105")),
        }
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime(FORMAT).fmt(f)
    }
}

super::stored_as_text!(Date);

pattern!(
    TAG_PATTERN = r"^(?:b(?<build>[0-9]+)|(?<prefix>(?:[A-Za-z]{2}[A-Za-z0-9.+]*-)*)[vV]?(?<number>[0-9]+(?:\.[0-9]+)*)(?:[-.]?(?<stage>(?:alpha|beta|rc|pre|post)\.?[0-9]*))?(?:-build(?<at>[0-9]+))?)$"
);

super::checked_text!(
    /// A build number, such as `b7992`, or a version, such as `v1.8.4`, `v2.0-rc1` or `release-1.2`.
    UpstreamTag,
    "a tag like b7992, v1.8.4, v2.0-rc1 or release-1.2; name a build number or a version",
    |text| TAG_PATTERN.is_match(text) && !text.contains("..")
);

/// Numbers the different builds of one upstream tag, starting at 1.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    derive_more::Display,
)]
pub struct Revision(NonZeroU32);

impl Default for Revision {
    fn default() -> Self {
        Self(NonZeroU32::MIN)
    }
}

impl std::str::FromStr for Revision {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("{text:?} is not a revision"))
    }
}

impl From<Revision> for u32 {
    fn from(revision: Revision) -> Self {
        revision.0.get()
    }
}

impl Revision {
    pub fn next(self) -> u32 {
        self.0.get().saturating_add(1)
    }

    /// The suffix of the release's tag, as in `b7992-r2`. Consumers compare only tags, so a
    /// different build needs a different tag.
    pub fn suffix(self) -> String {
        match self.0.get() {
            1 => String::new(),
            later => format!("-r{later}"),
        }
    }
}

impl UpstreamTag {
    pub fn of_build(number: u32) -> Self {
        Self(format!("b{number}"))
    }

    pub fn is_build(&self) -> bool {
        self.prefix().is_empty() && self.starts_with('b')
    }

    /// The words before the version, such as `release-`.
    pub fn prefix(&self) -> &str {
        let parts = TAG_PATTERN.captures(self).expect("checked when read");
        parts.name("prefix").map_or("", |found| found.as_str())
    }

    pub fn is_before(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|tag| tag.debian_version(None, Revision::default()));
        deb_version::compare_versions(&own, &other).is_lt()
    }

    /// The form in which a version sorts among its project's build numbers: `v0.7.0-build12000`.
    pub fn at_build(&self, build: Option<u32>) -> Self {
        let sortable = build.and_then(|number| format!("{self}-build{number}").parse().ok());
        sortable.unwrap_or_else(|| self.clone())
    }

    /// The tag without its prefix and its leading letter: `7992`, `1.8.4`.
    pub fn number(&self) -> &str {
        self[self.prefix().len()..].trim_start_matches(['b', 'v', 'V'])
    }

    /// The newest final release among `others` if that is newer than this tag, and otherwise this
    /// tag.
    pub fn newest_of(&self, others: Vec<Self>) -> Self {
        let is_prerelease = !self.is_final() && !self.contains("post");
        match self.highest_final(others) {
            Some(tag) if tag.version() > self.version() => tag,
            Some(tag) if tag.version() == self.version() && is_prerelease => tag,
            _ => self.clone(),
        }
    }

    /// The highest final release in `tags` that has the same form as this tag: a build number, or a
    /// version with the same prefix. Release candidates and the like are ignored.
    pub fn highest_final(&self, tags: Vec<Self>) -> Option<Self> {
        let is_alike =
            |tag: &Self| (tag.is_build(), tag.prefix()) == (self.is_build(), self.prefix());
        let finals = tags.into_iter().filter(|tag| tag.is_final() && is_alike(tag));
        finals.max_by_key(|tag| (tag.version(), tag == self))
    }

    /// The highest build number in `tags`, or the highest final version.
    pub fn highest_of_series(is_build: bool, tags: Vec<Self>) -> Option<Self> {
        Self(if is_build { "b0" } else { "v0" }.to_owned()).highest_final(tags)
    }

    fn version(&self) -> Option<Version> {
        Version::at_start_of(self.number())
    }

    fn is_final(&self) -> bool {
        self.number().parse::<Version>().is_ok()
    }

    /// The version of a release: `b7992`, `b7992-r2`, or for a later commit `b7992-20261105`.
    pub fn release_version(&self, date: Option<Date>, revision: Revision) -> String {
        let date = date.map(|date| format!("-{date}")).unwrap_or_default();
        format!("{self}{date}{}", revision.suffix())
    }

    /// Build numbers become `0.0.N`, which sorts below any version that upstream may adopt. A
    /// version that has a build number becomes `0.0.N+X.Y.Z`, so that the two series sort by age.
    /// A commit of a later `date` sorts between this tag and the next.
    pub fn debian_version(&self, date: Option<Date>, revision: Revision) -> String {
        let parts = TAG_PATTERN.captures(self).expect("checked when read");
        let part = |name| parts.name(name).map(|found| found.as_str());
        let upstream = match (part("build"), part("stage")) {
            (Some(build), _) => format!("0.0.{build}"),
            (_, Some(stage)) if stage.starts_with("post") => {
                format!("{}+{stage}", &parts["number"])
            }
            (_, Some(stage)) => format!("{}~{stage}", &parts["number"]),
            _ => parts["number"].to_owned(),
        };
        let date = date.map(|date| format!("+git{date}")).unwrap_or_default();
        let build = part("at").map(|build| format!("0.0.{build}+")).unwrap_or_default();
        format!("{build}{upstream}{date}-{}", revision.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let version = |text: &str| text.parse::<Version>().unwrap();
        assert!(version("10.1") > version("7.14") && version("7.14") > version("7.9"));
        assert_eq!(version("7.14.0"), version("7.14"));
        assert!(["", "1..2", "1.x", "+1"].iter().all(|text| text.parse::<Version>().is_err()));
    }

    fn revision(number: u32) -> Revision {
        Revision(number.try_into().unwrap())
    }

    fn debian(tag: &str, number: u32) -> String {
        let (tag, date) =
            tag.split_once(' ').map_or((tag, None), |(tag, date)| (tag, date.parse().ok()));
        tag.parse::<UpstreamTag>().unwrap().debian_version(date, revision(number))
    }

    #[test]
    fn a_revision_enters_the_tag_above_one_and_the_debian_version_always() {
        let tag: UpstreamTag = "b7992".parse().unwrap();
        assert_eq!(
            [1, 2].map(|number| tag.release_version(None, revision(number))),
            ["b7992", "b7992-r2"]
        );
        assert_eq!([debian("b7992", 1), debian("v1.8.4", 2)], ["0.0.7992-1", "1.8.4-2"]);
        assert!("latest".parse::<UpstreamTag>().is_err());
    }

    #[test]
    fn a_prefix_is_no_part_of_the_version_and_names_a_series() {
        let tag = |text: &str| text.parse::<UpstreamTag>().unwrap();
        assert_eq!([debian("release-1.2", 1), debian("boost-v1.2-rc1", 2)], ["1.2-1", "1.2~rc1-2"]);
        assert_eq!((tag("boost-1.2").is_build(), tag("boost-V1.2").number()), (false, "1.2"));
        let tags = || ["gguf-v9.0", "release-1.10", "v2.0"].map(tag).to_vec();
        assert_eq!(tag("release-1.2").newest_of(tags()), tag("release-1.10"));
        assert_eq!(tag("v1.0").newest_of(tags()), tag("v2.0"));
        assert!(
            ["b7992-1", "v1.0-2", "release-"].iter().all(|bad| bad.parse::<UpstreamTag>().is_err())
        );
    }

    #[test]
    #[ignore = "needs dpkg"]
    fn dpkg_sorts_versions_in_order_of_release() {
        let in_order = [
            debian("b9999", 1),
            debian("b9999", 2),
            debian("b9999", 10),
            debian("b9999 20261105", 1),
            debian("b9999 20261105", 2),
            debian("b9999 20261106", 1),
            debian("b10000", 1),
            debian("v0.1.0-build10000", 1),
            debian("v0.1.0-build10000", 2),
            debian("b10000 20261106", 1),
            debian("b10001", 1),
            debian("v0.1.0-build10002 20261107", 1),
            debian("v0.2.0-build10400", 1),
            debian("v0.6.0-rc1", 1),
            debian("v0.6.0-rc1 20261107", 1),
            debian("v0.6.0", 1),
            debian("v0.6.0 20261108", 1),
            debian("v0.6.0.post1", 1),
            debian("v0.6.0.1", 1),
            debian("v0.6.1", 1),
            debian("v0.10.0", 1),
        ];
        for pair in in_order.windows(2) {
            let compared = duct::cmd!("dpkg", "--compare-versions", &pair[0], "lt", &pair[1]).run();
            assert!(compared.is_ok(), "{pair:?}");
        }
    }
}
