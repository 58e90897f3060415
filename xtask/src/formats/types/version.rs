use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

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

    /// Whether it agrees with each part of `start`: 7.14.2 starts with 7.14.
    pub fn starts_with(&self, start: &Self) -> bool {
        start.0.iter().enumerate().all(|(index, part)| self.0.get(index).unwrap_or(&0) == part)
    }

    pub fn major(&self) -> u32 {
        self.0[0]
    }

    fn significant(&self) -> &[u32] {
        &self.0[..self.0.iter().rposition(|part| *part != 0).map_or(0, |last| last + 1)]
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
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
}
