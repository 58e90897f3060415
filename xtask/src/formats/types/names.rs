//! Text from recipes that ends up in paths, commands and control files.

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
    /// Text that cannot start a new field in a control file.
    Line,
    "one line of text",
    |text| !text.trim().is_empty() && !text.contains(char::is_control)
);

checked_text!(
    /// A Debian package's name, in which `*` stands for any text, as it does for apt.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_escape_its_place() {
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
