use std::str::FromStr;

use derive_more::Display;

/// A shell-style pattern: `*` stays within one folder, `**` crosses folders.
#[derive(Debug, Clone, Display)]
#[display("{}", _0.glob())]
pub struct Glob(globset::GlobMatcher);

impl Glob {
    /// Windows ignores case, so its programs and libraries also match as they are in lower case.
    pub fn matches(&self, path: &str) -> bool {
        self.0.is_match(path)
            || (super::Os::is_pe_name(path) && self.0.is_match(path.to_lowercase()))
    }

    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn any(patterns: &[Self], path: &str) -> bool {
        patterns.iter().any(|pattern| pattern.matches(path))
    }
}

impl FromStr for Glob {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(globset::GlobBuilder::new(text).literal_separator(true).build()?.compile_matcher()))
    }
}

/// A regular expression.
#[derive(Debug, Clone, Display)]
pub struct Regex(pub regex::Regex);

impl FromStr for Regex {
    type Err = regex::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

super::stored_as_text!(Glob, Regex);
