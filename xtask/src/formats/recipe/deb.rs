//! What a recipe says of its Debian package.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Variable;
use crate::formats::types::{Line, Name, Template, checked_text};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Deb {
    /// The package's name. Without it, no package is made.
    pub package: Option<Template>,
    pub maintainer: Line,
    pub section: Name,
    pub summary: Option<Template>,
    /// The paragraphs of the long description.
    #[serde(default)]
    pub description: Vec<Template>,
    /// Dependencies besides those that follow from the ELF files.
    #[serde(default)]
    pub depends: Vec<Relation>,
    #[serde(default)]
    pub conflicts: Vec<Relation>,
    /// Puts other people's libraries and their data into a package of their own.
    #[serde(default)]
    pub runtime_package: bool,
    /// What the manual page of each program says.
    #[serde(default)]
    pub manuals: BTreeMap<Name, Manual>,
    pub service: Option<Service>,
    /// Each of lintian's tags that does not apply, and why.
    #[serde(default)]
    pub lintian_overrides: BTreeMap<Name, Line>,
    /// The suites of Radxa's repositories that should take it.
    #[serde(default)]
    pub radxa_suites: Vec<Name>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Manual {
    pub summary: Line,
    /// The arguments of an example command.
    pub example: Line,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Service {
    pub program: Name,
    /// What holds unless the settings say otherwise.
    #[serde(default)]
    pub environment: BTreeMap<Variable, Line>,
    /// The text of its file in /etc/default.
    pub settings: String,
}

checked_text!(
    PackageName,
    "a Debian package name: use lower-case letters, digits and `.+-`",
    |text| text.len() >= 2
        && text.parse::<Name>().is_ok()
        && !text.contains(|c: char| c == '_' || c.is_ascii_uppercase())
);

checked_text!(
    /// One item of a Depends or Conflicts field.
    Relation,
    "a package relation such as `a`, `a (>= 1.0)` or `a | b`",
    |text| text.split(" | ").all(|alternative| {
        let (package, bound) = alternative.split_once(' ').unwrap_or((alternative, "(= 0)"));
        let bound = bound.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')?.split_once(' '));
        package.parse::<PackageName>().is_ok()
            && bound.is_some_and(|(operator, version)| {
                matches!(operator, "<<" | "<=" | "=" | ">=" | ">>")
                    && version.starts_with(|c: char| c.is_ascii_digit())
                    && version.chars().all(|c| c.is_ascii_alphanumeric() || ".+-~:".contains(c))
            })
    })
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relations_follow_debian_policy() {
        for good in ["libc6", "libstdc++6 (>= 12)", "a1 (<< 1:2~b) | b1"] {
            assert!(good.parse::<Relation>().is_ok(), "{good}");
        }
        for bad in ["", "Libc", "a1, b1", "a1 (> 1)", "a1 (>= )", "a1\nEssential: yes"] {
            assert!(bad.parse::<Relation>().is_err(), "{bad}");
        }
    }
}
