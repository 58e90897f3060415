//! The keys of a recipe's Debian package. Their doc comments become the descriptions in the JSON
//! Schema and in the reference.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SmokeRequest, Variable};
use crate::formats::types::{InnerPath, Line, Name, Revision, Template, UpstreamTag, checked_text};

/// The Debian package.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Deb {
    /// The package's name. Without it, no package is made.
    pub package: Option<Template>,
    /// The Maintainer field, as `Name <address>`. The value in `shared/defaults.toml` is a
    /// placeholder, and no remote store accepts a package until you replace it.
    pub maintainer: Line,
    /// The Section field. `shared/defaults.toml` sets it to `science`.
    pub section: Name,
    /// The one-line description. It is required if `package` is set.
    pub summary: Option<Template>,
    /// The paragraphs of the long description.
    #[serde(default)]
    pub description: Vec<Template>,
    /// Extra dependencies, such as `"a (>= 1.0)"` or `"a | b"`. Those on shared libraries are
    /// derived from the ELF files.
    #[serde(default)]
    pub depends: Vec<Relation>,
    /// Extra conflicts. Those with other builds of the project, and with the packages in
    /// `policy/packages.toml` that own the same commands, are added automatically.
    #[serde(default)]
    pub conflicts: Vec<Relation>,
    /// The Recommends field.
    #[serde(default)]
    pub recommends: Vec<Relation>,
    /// Packages that this one can stand in for, such as `"a"` or `"a (= {number})"`.
    #[serde(default)]
    pub provides: Vec<Template>,
    /// Packages whose files this one may overwrite. To take over from one, name it in `breaks` or
    /// `conflicts` too.
    #[serde(default)]
    pub replaces: Vec<Relation>,
    /// Packages that stop working when this one is installed, such as `"a (<< 2.0)"`.
    #[serde(default)]
    pub breaks: Vec<Relation>,
    /// The epoch of the version, to upgrade from a package whose version was higher. It can never
    /// be lowered again. Default: 0.
    #[serde(default)]
    pub epoch: u16,
    /// Extra files for the package. One in `/etc` is a conffile, and one that starts with `#!` is
    /// executable.
    #[serde(default)]
    pub files: Vec<ExtraFile>,
    /// A command of the bundle that prints a bash completion script. The script is installed for
    /// each shipped program that it names.
    pub completion: Option<Completion>,
    /// Moves third-party libraries and their kernel data to a separate `<package>-runtime` package,
    /// so that an upgrade downloads them only if they changed. Default: false.
    #[serde(default)]
    pub runtime_package: bool,
    /// The text of each program's manual page, by program. Default: a page with the package's
    /// `summary`.
    #[serde(default)]
    pub manuals: BTreeMap<Name, Manual>,
    /// A systemd service that runs one of the programs. It is installed disabled.
    pub service: Option<Service>,
    /// The lintian tags that do not apply to this package, each with the reason.
    #[serde(default)]
    pub lintian_overrides: BTreeMap<Name, Line>,
    /// The suites of Radxa's apt repositories that should include the package. They are written to
    /// the release's `pkg.conf`.
    #[serde(default)]
    pub radxa_suites: Vec<Name>,
}

/// The text of a program's manual page.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Manual {
    /// A one-line description of the program.
    pub summary: Line,
    /// The arguments of an example command, without the program's name.
    pub example: Line,
}

/// A systemd service, which is named after the package.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Service {
    /// The program to run. It must be one of `bundle.programs`.
    pub program: Name,
    /// Default environment variables, which the settings file can override.
    #[serde(default)]
    pub environment: BTreeMap<Variable, Line>,
    /// The initial text of the settings file, `/etc/default/<package>`. Only root can read that
    /// file.
    #[serde(default)]
    pub settings: String,
    /// The program's arguments. One that is just `${NAME}` gets the value of a variable in
    /// `environment` or `settings`, and `$NAME` gets its words. All others are literal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<Template>,
    /// An empty folder for the models, which the service can read, such as
    /// `/var/lib/llama.cpp/models`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub models: Option<InstalledPath>,
    /// A smoke test that starts the program with the service's own arguments and variables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<ServiceTest>,
}

/// A smoke test of a service's command line.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceTest {
    /// Arguments that follow the service's own, to set a test model and `{port}`.
    #[serde(default)]
    pub args: Vec<Template>,
    /// HTTP requests to send, as in `smoke.commands`.
    #[serde(default)]
    pub requests: Vec<SmokeRequest>,
    /// Strings that the program's output must contain.
    #[serde(default)]
    pub expect: Vec<Template>,
}

/// An extra file of a package.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExtraFile {
    /// Its path in the folder of recipes.
    pub from: InnerPath,
    /// The absolute path at which it is installed.
    pub to: InstalledPath,
}

/// A command that prints a bash completion script.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Completion {
    /// The program to run. It must be one of `bundle.programs`.
    pub program: Name,
    /// The program's arguments.
    #[serde(default)]
    pub args: Vec<Line>,
}

/// What a release changed.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangelogEntry {
    /// The release's upstream tag.
    pub tag: UpstreamTag,
    /// The `build` of that tag's pin, if it had one.
    pub build: Option<u32>,
    /// The release's revision. Default: 1.
    #[serde(default)]
    pub revision: Revision,
    /// What changed, in a sentence. Without it, the entry only says that there was such a release.
    pub text: Option<Line>,
}

impl Service {
    /// The variable that an argument stands for, and whether its value is split into words.
    pub fn variable_of<'a>(&self, argument: &'a str) -> Option<(&'a str, bool)> {
        let after_dollar = argument.strip_prefix('$')?;
        let in_braces = after_dollar.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let name = in_braces.unwrap_or(after_dollar);
        let mut settings = self.settings.lines().map(|line| line.trim_start_matches(['#', ' ']));
        let is_known = self.environment.keys().any(|known| known.as_str() == name)
            || settings.any(|line| line.split_once('=').is_some_and(|(known, _)| known == name));
        (is_known && name.parse::<Variable>().is_ok()).then_some((name, in_braces.is_none()))
    }
}

checked_text!(
    /// A path on the system that a package is installed on.
    InstalledPath,
    "an absolute path with no `.` or `..`, such as /usr/share/acme/notes.txt",
    |text| text == text.trim_end()
        && text.strip_prefix('/').is_some_and(|inner| inner.parse::<InnerPath>().is_ok())
);

impl InstalledPath {
    /// The path inside the package.
    pub fn relative(&self) -> &str {
        &self[1..]
    }
}

checked_text!(
    PackageName,
    "a Debian package name: use lower-case letters, digits and `.+-`",
    |text| text.len() >= 2
        && text.parse::<Name>().is_ok()
        && !text.contains(|c: char| c == '_' || c.is_ascii_uppercase())
);

checked_text!(
    /// One item of a field such as Depends.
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
