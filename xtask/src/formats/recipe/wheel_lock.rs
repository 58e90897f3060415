//! A lock: every wheel of a job, with its digests. pip and uv read it as a requirements file.

use std::fmt;

use itertools::chain;

use crate::formats::types::Sha256;

const SCHEMA_LINE: &str = "# schema 1, written by `crossdock lock --resolve`";
const INPUTS: &str = "# inputs ";
const BUILD_ONLY: &str = "# only to build:";

#[derive(Debug)]
pub struct WheelLock {
    /// Stands for all that it was resolved from, so that a stale lock shows.
    pub inputs: String,
    /// Lines such as `torch==2.11.0 --hash=sha256:…`.
    pub bundled: Vec<String>,
    pub build_only: Vec<String>,
}

impl WheelLock {
    pub fn line(name: &str, version: &str, digests: impl IntoIterator<Item = Sha256>) -> String {
        digests.into_iter().fold(format!("{name}=={version}"), |line, digest| {
            format!("{line} --hash=sha256:{digest}")
        })
    }

    /// The name, the version and the first digest of a line.
    pub fn split(line: &str) -> Option<(&str, &str, Sha256)> {
        let mut words = line.split_whitespace();
        let (name, version) = words.next()?.split_once("==")?;
        Some((name, version, words.next()?.strip_prefix("--hash=")?.parse().ok()?))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let mut lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
        let header = lines.next().filter(|(line, _)| *line == SCHEMA_LINE);
        let inputs = header.and_then(|_| lines.next()?.0.strip_prefix(INPUTS));
        let inputs = inputs.ok_or("1: it does not start as a lock of schema 1 does")?.to_owned();
        let mut lock = Self { inputs, bundled: Vec::new(), build_only: Vec::new() };
        let mut section = &mut lock.bundled;
        for (line, number) in lines {
            if line == BUILD_ONLY {
                section = &mut lock.build_only;
            } else if is_pinned(line) {
                section.push(line.to_owned());
            } else if !line.starts_with('#') {
                return Err(format!("{number}: expected `name==version --hash=sha256:…`"));
            }
        }
        Ok(lock)
    }
}

fn is_pinned(line: &str) -> bool {
    let is_digest = |word: &str| {
        word.strip_prefix("--hash=").is_some_and(|digest| digest.parse::<Sha256>().is_ok())
    };
    line.split_once(' ').is_some_and(|(package, digests)| {
        package.contains("==")
            && !package.starts_with('-')
            && digests.split_whitespace().all(is_digest)
    })
}

impl fmt::Display for WheelLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{SCHEMA_LINE}\n{INPUTS}{}", self.inputs)?;
        let divider = (!self.build_only.is_empty()).then(|| BUILD_ONLY.to_owned());
        chain!(&self.bundled, &divider, &self.build_only).try_for_each(|line| writeln!(f, "{line}"))
    }
}
