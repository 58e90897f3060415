//! Which of two release tags is the later version, whatever order they were published in.

use std::sync::LazyLock;

use regex::Regex;

use super::Date;
use crate::sys::pattern;

/// The forms that a version takes in a tag, the surest first.
static VERSIONS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [r"(?:^|[-_.+])(v\d+|b\d+)(?:$|[-_.+]|alpha|beta|rc|pre|post)", r"(\d+\.\d+)", r"(\d+)"]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});
pattern!(PARTS = "[0-9]+|[a-zA-Z]+");

/// Sorts as the Debian versions do. What stands before the version, such as a name, does not count.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Precedence(Vec<Part>);

/// A piece of a version. The variants are in order, from the earliest to the latest.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Prerelease(String),
    End,
    /// All are equal, since the name of a GPU or a backend says nothing of age.
    Word,
    Revision,
    /// A nightly comes after every revision of the tag before it.
    Date(Date),
    Post,
    Number(u64),
}

impl Precedence {
    pub fn of(tag: &str) -> Self {
        let start = VERSIONS.iter().find_map(|form| Some(form.captures(tag)?.get(1)?.start()));
        let version = start.map_or("", |start| tag[start..].trim_start_matches('v'));
        let part = |text: &str| match text {
            "alpha" | "beta" | "pre" | "rc" => Part::Prerelease(text.to_owned()),
            "r" => Part::Revision,
            "post" => Part::Post,
            _ => text
                .parse()
                .map(Part::Date)
                .or(text.parse().map(Part::Number))
                .unwrap_or(Part::Word),
        };
        let parts = PARTS.find_iter(version).map(|found| part(found.as_str()));
        Self(parts.chain([Part::End]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_sort_by_their_version() {
        for in_order in [
            "latest b9999 b9999-r2 b9999-r10 b10000 v0.6.0-beta2 v0.6.0rc1 v0.6.0-rc1-r2 v0.6.0 \
             v0.6.0-r2 v0.6.0.post1 0.6.1 v0.10 v2",
            "v1.8 v1.8-r2 v1.8-20261105 v1.8-20261105-r2 v1.8-20261106 v1.8.1",
            "nightly-20261105 nightly-20261105-r2 nightly-20261106",
            "v1.8-adreno v1.8-r2-adreno v1.8.1-adreno",
            "b100 adreno-b101 rocm7.2-b102 f00ba41-b103 00ffee1-b104",
            "vllm0.9.2-rocm7.13.0-gfx1151 vllm0.22.1-rocm7.9.0-gfx1151 \
             vllm0.22.1-rocm7.13.0-gfx1151 vllm0.22.1-r2-rocm7.9.0-gfx1151",
        ] {
            for pair in Vec::from_iter(in_order.split_whitespace()).windows(2) {
                assert!(Precedence::of(pair[0]) < Precedence::of(pair[1]), "{pair:?}");
            }
        }
    }
}
