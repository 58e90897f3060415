//! How serious a defect is in each kind of package. Checks report what they find, and this table
//! says whether it fails the audit. A defect that is not listed has one severity everywhere.

use super::{Artifact, Packaging};
use crate::formats::manifest::Severity;

/// A defect that is an error in some kinds of package and a warning in others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Defect {
    /// A library, a program or data is not there, and a dependency could supply it.
    Missing,
    /// A library is there, but not where the loader looks. A wheel's Python code may load it.
    Misplaced,
    /// A GPU driver's library is not declared. Only Debian packages can depend on a driver.
    MissingDriver,
    /// The Visual C++ runtime is needed. Most systems have it.
    NeedsRedistributable,
    /// A symbol is undefined in a module that Python or Node.js opens.
    UndefinedInExtension,
    /// A symbol is undefined in a library. Another package's program may open it and define that.
    UndefinedInLibrary,
    /// Two different libraries have one soname. A package's own code may choose between them.
    SharedSoname,
    /// A search path leads to the build machine or to the working folder.
    StraySearchPath,
    /// A file cannot be run, or anyone may change it. pip, npm and conda set modes themselves.
    WrongMode,
    /// A file is unreadable or setuid, as a Debian package's may be on purpose.
    RestrictedMode,
    /// A script cannot start. Inside a module it is usually a tool of the module's authors.
    BrokenScript,
    /// A file is for another CPU, and its name does not say that it is ever loaded.
    ForeignData,
    /// One of several stated platforms has no binary. An npm package may get it from another.
    UnservedPlatform,
    /// There is no binary. Debian and conda also give an architecture to metapackages.
    NothingCompiled,
    /// A package owns a path of another one, and does not conflict with it.
    SharedPath,
    MissingLicence,
}

#[derive(Clone, Copy)]
enum Rule {
    Error,
    Warning,
    /// An error, unless the package depends on others whose files are unknown.
    IfAlone,
}

impl Defect {
    /// The rules for Crossdock's own assets, then for other archives, Debian packages, wheels, npm
    /// packages, conda packages and single binaries.
    #[rustfmt::skip]
    fn rules(self) -> [Rule; 7] {
        use Rule::{Error as E, IfAlone as A, Warning as W};
        match self {
            //                             own tar deb whl npm conda binary
            Self::Missing              => [E,  E,  A,  A,  A,  A,  W],
            Self::Misplaced            => [E,  E,  E,  A,  E,  E,  W],
            Self::MissingDriver        => [E,  E,  A,  W,  W,  W,  W],
            Self::NeedsRedistributable => [E,  W,  W,  W,  W,  W,  W],
            Self::UndefinedInExtension => [E,  E,  A,  A,  E,  A,  W],
            Self::UndefinedInLibrary   => [E,  E,  W,  A,  A,  W,  W],
            Self::SharedSoname         => [E,  E,  W,  W,  W,  W,  W],
            Self::StraySearchPath      => [E,  E,  E,  W,  W,  W,  W],
            Self::WrongMode            => [E,  E,  E,  W,  W,  W,  W],
            Self::RestrictedMode       => [E,  E,  W,  W,  W,  W,  W],
            Self::BrokenScript         => [E,  E,  E,  W,  W,  E,  E],
            Self::ForeignData          => [E,  E,  W,  W,  W,  W,  W],
            Self::UnservedPlatform     => [E,  E,  E,  E,  A,  E,  E],
            Self::NothingCompiled      => [E,  E,  A,  E,  E,  A,  E],
            Self::SharedPath           => [E,  W,  W,  W,  W,  W,  W],
            Self::MissingLicence       => [E,  W,  W,  W,  W,  W,  W],
        }
    }
}

impl Artifact<'_> {
    pub fn severity(&self, defect: Defect) -> Severity {
        let [own, archive, deb, wheel, npm, conda, binary] = defect.rules();
        let rule = match self.view.packaging {
            _ if self.claims.is_own => own,
            Packaging::Bundle => archive,
            Packaging::Deb => deb,
            Packaging::Wheel => wheel,
            Packaging::Npm => npm,
            Packaging::Conda => conda,
            Packaging::LoneBinary => binary,
        };
        match rule {
            Rule::Error => Severity::Error,
            Rule::IfAlone if !self.claims.has_unknown_dependencies => Severity::Error,
            Rule::IfAlone | Rule::Warning => Severity::Warning,
        }
    }
}
