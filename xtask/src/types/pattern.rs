use std::fmt;
use std::str::FromStr;

/// A shell-style pattern: `*` stays within one folder, `**` crosses folders.
#[derive(Debug, Clone)]
pub struct Glob(globset::GlobMatcher);

impl Glob {
    pub fn matches(&self, path: &str) -> bool {
        self.0.is_match(path)
    }
}

impl FromStr for Glob {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(globset::GlobBuilder::new(text).literal_separator(true).build()?.compile_matcher()))
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.glob().fmt(f)
    }
}

super::stored_as_text!(Glob);
