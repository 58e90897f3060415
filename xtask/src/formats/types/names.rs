//! Validated text from recipes, which is safe to use in paths, commands and control files.

use std::str::FromStr;

use derive_more::Display;

use super::checked_text;

checked_text!(
    /// One path component that is also safe as a git tag, a command argument and an asset name.
    Name,
    "a name: use letters, digits and `._+-`, and start with a letter or digit",
    |text| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
            && !text.contains("..")
    }
);

checked_text!(
    /// A relative path that cannot leave its folder.
    InnerPath,
    "a relative path with `/` between its parts and no `.` or `..`",
    |text| {
        !text.contains(|c: char| c.is_control() || c == '\\')
            && text.split('/').all(|part| !matches!(part, "" | "." | ".."))
    }
);

checked_text!(
    /// One non-empty line of text. It cannot start a new field in a control file.
    Line,
    "one line of text",
    |text| !text.trim().is_empty() && !text.contains(char::is_control)
);

checked_text!(
    /// A package name in which `*` matches any text, as it does for apt.
    PackagePattern,
    "a package's name, in which `*` may stand for any text",
    |text| text.replace('*', "x").parse::<Name>().is_ok()
);

checked_text!(
    /// The name of a git branch.
    Branch,
    "the name of a branch, such as master or release/1.8",
    |text| text.split('/').all(|part| part.parse::<Name>().is_ok())
);

impl PackagePattern {
    pub fn matches(&self, package: &str) -> bool {
        self.parse().is_ok_and(|pattern: super::Glob| pattern.matches(package))
    }
}

/// A shell-style pattern: `*` stays within one folder, `**` crosses folders.
#[derive(Debug, Clone, Display)]
#[display("{}", _0.glob())]
pub struct Glob(globset::GlobMatcher);

impl Glob {
    /// Windows ignores case, so the name of a Windows program or DLL is also tried in lower case.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unsafe_names_paths_and_lines_are_rejected() {
        for bad in ["", "../x", "-rf", "a b", "a/b", "a\n", "a..b"] {
            assert!(bad.parse::<Name>().is_err(), "{bad:?}");
        }
        for bad in ["", "/etc", "a/../b", "./a", "a//b", "a\\b"] {
            assert!(bad.parse::<InnerPath>().is_err(), "{bad:?}");
        }
        assert!("x\nEssential: yes".parse::<Line>().is_err());
        assert!("g++-12".parse::<Name>().is_ok() && ".kpack/a b".parse::<InnerPath>().is_ok());
    }
}
