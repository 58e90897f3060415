//! Interprets the `[[opens]]` rules of `policy/runtime.toml`, which list the libraries that a file
//! opens with dlopen or LoadLibrary. Bundling uses them to choose what to ship, and the audit to
//! check that it was shipped.

use crate::formats::recipe::Opens;

/// What a file that a rule applies to tries to open.
pub enum Wanted<'a> {
    /// The file contains these names, and needs at least one of them to open.
    Named(Vec<&'a String>),
    /// The file builds the name at run time, so any library that matches the rule will do.
    AnyVersion,
}

impl<'a> Wanted<'a> {
    /// `strings` are the library names found in the file. Returns `None` if it opens nothing under
    /// this rule.
    pub fn of(rule: &Opens, strings: impl IntoIterator<Item = &'a String>) -> Option<Self> {
        let names: Vec<_> = strings.into_iter().filter(|name| rule.library.matches(name)).collect();
        if !names.is_empty() {
            Some(Self::Named(names))
        } else if rule.always {
            Some(Self::AnyVersion)
        } else {
            None
        }
    }

    /// The name to report if the library is missing. Waivers match on it.
    pub fn name(&self, rule: &Opens) -> String {
        match self {
            Self::Named(names) => names.last().map(ToString::to_string).unwrap_or_default(),
            Self::AnyVersion => rule.library.to_string(),
        }
    }
}
