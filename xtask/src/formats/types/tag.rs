//! Upstream tags, and the release and Debian versions that follow from them.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

static FORM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:b(?<build>[0-9]+)|v?(?<number>[0-9]+(?:\.[0-9]+)*)(?:[-.]?(?<stage>(?:alpha|beta|rc|pre|post)\.?[0-9]*))?)$")
        .expect("a valid pattern")
});

super::checked_text!(
    /// A build number, such as `b7992`, or a version, such as `v1.8.4` or `v2.0-rc1`.
    UpstreamTag,
    "a tag like b7992, v1.8.4 or v2.0-rc1",
    |text| FORM.is_match(text)
);

/// Counts releases of different bytes from one upstream tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Revision(NonZeroU32);

impl Default for Revision {
    fn default() -> Self {
        Self(NonZeroU32::MIN)
    }
}

impl Revision {
    pub fn next(self) -> u32 {
        self.0.get().saturating_add(1)
    }
}

impl UpstreamTag {
    /// The tag less its leading letter: `7992`, `1.8.4`.
    pub fn number(&self) -> &str {
        self.trim_start_matches(['b', 'v'])
    }

    /// The highest of this tag and those of its kind, less release candidates and the like.
    pub fn newest_of(&self, others: Vec<Self>) -> Self {
        let version = |tag: &Self| {
            tag.number()
                .split(|c: char| !c.is_ascii_digit() && c != '.')
                .next()?
                .trim_end_matches('.')
                .parse::<super::Version>()
                .ok()
        };
        let is_final = |tag: &Self| {
            tag.starts_with('b') == self.starts_with('b')
                && tag.number().parse::<super::Version>().is_ok()
        };
        let finals = others.into_iter().filter(|tag| {
            is_final(tag)
                && version(tag) >= version(self)
                && !(version(tag) == version(self) && self.contains("post"))
        });
        finals.max_by_key(|tag| (version(tag), tag == self)).unwrap_or_else(|| self.clone())
    }

    /// Consumers compare tags only, so new bytes need a new tag: `b7992-r2`.
    pub fn revised(&self, revision: Revision) -> String {
        match revision.0.get() {
            1 => self.to_string(),
            later => format!("{self}-r{later}"),
        }
    }

    /// Build numbers become `0.0.N`, which sorts below any version that upstream may adopt.
    pub fn debian_version(&self, revision: Revision) -> String {
        let parts = FORM.captures(self).expect("checked when read");
        let part = |name| parts.name(name).map(|found| found.as_str());
        let upstream = match (part("build"), part("stage")) {
            (Some(build), _) => format!("0.0.{build}"),
            (_, Some(stage)) if stage.starts_with("post") => {
                format!("{}+{stage}", &parts["number"])
            }
            (_, Some(stage)) => format!("{}~{stage}", &parts["number"]),
            _ => parts["number"].to_owned(),
        };
        format!("{upstream}-{}", revision.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revision(number: u32) -> Revision {
        Revision(number.try_into().unwrap())
    }

    fn debian(tag: &str, number: u32) -> String {
        tag.parse::<UpstreamTag>().unwrap().debian_version(revision(number))
    }

    #[test]
    fn a_revision_enters_the_tag_above_one_and_the_debian_version_always() {
        let tag: UpstreamTag = "b7992".parse().unwrap();
        assert_eq!([tag.revised(revision(1)), tag.revised(revision(2))], ["b7992", "b7992-r2"]);
        assert_eq!([debian("b7992", 1), debian("v1.8.4", 2)], ["0.0.7992-1", "1.8.4-2"]);
        assert!("latest".parse::<UpstreamTag>().is_err());
    }

    #[test]
    #[ignore = "needs dpkg"]
    fn dpkg_sorts_versions_in_order_of_release() {
        let in_order = [
            debian("b9999", 1),
            debian("b9999", 2),
            debian("b9999", 10),
            debian("b10000", 1),
            debian("v0.6.0-rc1", 1),
            debian("v0.6.0", 1),
            debian("v0.6.0.post1", 1),
            debian("v0.6.1", 1),
            debian("v0.10.0", 1),
        ];
        for pair in in_order.windows(2) {
            let compared = duct::cmd!("dpkg", "--compare-versions", &pair[0], "lt", &pair[1]).run();
            assert!(compared.is_ok(), "{pair:?}");
        }
    }
}
