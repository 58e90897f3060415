//! The kinds of package, and what tells them apart.

use super::scan::Listing;
use super::{Container, View};
use crate::formats::archive::read;

/// Whose rules put an artifact's files in place, and give it the libraries that it lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packaging {
    /// A folder or an archive, which is unpacked anywhere and must bring all that it needs.
    Bundle,
    Deb,
    Wheel,
    Npm,
    Conda,
    /// One program or library, away from whatever it is installed with.
    LoneBinary,
}

impl Packaging {
    pub(super) fn of(container: Container, name: &str, listed: &Listing) -> Self {
        let has = |wanted: &str| {
            listed.iter().any(|(member, _)| read::tidy(&member.name).as_deref() == Some(wanted))
        };
        match container {
            Container::Deb => Self::Deb,
            Container::Zip if name.to_lowercase().ends_with(".whl") => Self::Wheel,
            Container::Tar if has("package/package.json") => Self::Npm,
            _ if has("info/index.json") => Self::Conda,
            _ => Self::Bundle,
        }
    }

    /// Where a member lies once it is installed, given its tidy name. pip moves two folders of a wheel
    /// to the top, and the others far from it.
    pub(super) fn installed_name(self, name: &str) -> &str {
        let moved = || {
            let (data, rest) = name.split_once('/')?;
            let inside = rest.strip_prefix("platlib/").or(rest.strip_prefix("purelib/"));
            inside.filter(|_| self == Self::Wheel && data.ends_with(".data"))
        };
        moved().unwrap_or(name)
    }

    /// Whether it is installed among the files of other packages.
    pub fn has_neighbours(self) -> bool {
        self != Self::Bundle
    }
}

impl View {
    /// The path of what a wheel's RECORD names, from the folder that holds its `.dist-info`.
    pub fn recorded_path(&self, site: &str, name: &str) -> String {
        format!("{site}/{}", self.packaging.installed_name(name))
    }
}
