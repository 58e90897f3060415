//! A Debian package as it is planned, and the record of it that the package itself holds.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::formats::manifest::{Asset, InstalledContent};
use crate::formats::recipe::{Completion, InstalledPath, Manual, PackageName, Relation, Service};
use crate::formats::types::{Arch, CpuLevel, InnerPath, Line, Name, Sha256};

/// The parts of a Debian package that are known before the build.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Package {
    pub file: Name,
    /// The file of its -dbgsym package.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbols: Option<Name>,
    /// The file of the package that holds its runtime.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Name>,
    pub name: PackageName,
    pub version: String,
    pub arch: Arch,
    pub maintainer: Line,
    pub section: Name,
    pub summary: Line,
    pub description: Vec<String>,
    pub depends: Vec<Relation>,
    /// The first is the virtual package that all builds of the project share.
    pub provides: Vec<Relation>,
    pub conflicts: Vec<Relation>,
    /// The folder in which the bundle is installed.
    pub folder: InnerPath,
    /// Symlinks, and what they point to.
    pub links: BTreeMap<InnerPath, String>,
    #[serde(default)]
    pub manuals: BTreeMap<Name, Manual>,
    pub service: Option<Service>,
    #[serde(default)]
    pub lintian_overrides: BTreeMap<Name, Line>,
    #[serde(default)]
    pub radxa_suites: Vec<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recommends: Vec<Relation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<Relation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breaks: Vec<Relation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<PlannedFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completion: Option<Completion>,
    /// What the recipe and the pin say of this version and of earlier ones, latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changelog: Vec<PlannedChanges>,
}

/// A file of the recipes folder that goes into a package.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedFile {
    pub from: InnerPath,
    pub to: InstalledPath,
    pub sha256: Sha256,
}

/// One entry of a package's changelog.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedChanges {
    pub version: String,
    pub lines: Vec<String>,
}

/// What `diagnose` must know of an installed package. It is in the package's folder.
#[derive(Serialize, Deserialize)]
pub struct PackageRecord {
    pub schema: u64,
    pub package: PackageName,
    pub recipe: Name,
    pub tag: Name,
    /// The archive that has the same files.
    pub asset: Asset,
    pub cpu: Option<CpuLevel>,
    /// As in an install's receipt.
    pub job: serde_json::Value,
    /// The size of each file, as in an install's receipt.
    pub files: BTreeMap<Utf8PathBuf, Option<u64>>,
    pub contents: BTreeMap<Utf8PathBuf, InstalledContent>,
}

impl PackageRecord {
    pub const FILE: &str = "crossdock-package.json";
}

impl Package {
    /// The suffix of the debug symbol package's name.
    pub const SYMBOLS_SUFFIX: &str = "-dbgsym";
    pub const COMPLETIONS: &str = "usr/share/bash-completion/completions";

    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.links.keys().filter_map(|link| link.rsplit('/').next())
    }

    pub fn unit_path(&self) -> String {
        format!("usr/lib/systemd/system/{}.service", self.name)
    }

    pub fn settings_path(&self) -> String {
        format!("etc/default/{}", self.name)
    }

    /// The files and folders that the tool itself may put into this package.
    pub fn generated_paths(&self) -> Vec<String> {
        let name = &self.name;
        let mut paths =
            vec![self.folder.to_string(), format!("usr/share/lintian/overrides/{name}")];
        for file in ["copyright", "changelog.Debian.gz", "README.Debian"] {
            paths.push(format!("usr/share/doc/{name}/{file}"));
        }
        for program in self.programs() {
            paths.extend([
                format!("usr/bin/{program}"),
                format!("usr/share/man/man1/{program}.1.gz"),
            ]);
            if self.completion.is_some() {
                paths.push(format!("{}/{program}", Self::COMPLETIONS));
            }
        }
        if self.service.is_some() {
            paths.extend([self.unit_path(), self.settings_path()]);
        }
        paths
    }
}
