//! The licences of the SDK files that a bundle takes.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::RocmSdk;
use crate::formats::debian_root;
use crate::formats::notice::Notice;
use crate::formats::recipe::{DebianRoot, RocmLocations, ThirdParty};
use crate::formats::types::{Arch, Name};
use crate::sys::{Cache, Result, fault, files};

const TEXT_FOLDERS: [&str; 3] = ["share/doc", "share/licenses", "lib/rocm_sysdeps/share/doc"];
const MIT: &str = include_str!("mit.txt");
/// The prefix of the names of TheRock's copies of system libraries.
const SYSTEM_COPY: &str = "librocm_sysdeps_";
const AMD_BUILD: &str =
    "AMD's changes and build scripts are in third-party/sysdeps of https://github.com/ROCm/TheRock";

impl RocmSdk {
    /// The copyright file of each package in the Debian root that owns one of the `taken` files.
    pub(super) fn package_licenses(
        &self,
        root: &Utf8Path,
        taken: &[Utf8PathBuf],
    ) -> Result<Vec<Notice>> {
        let notice = |package: String| {
            let version = self.info.identity.get(&format!("rocm/{package}")).cloned();
            Notice::of_package(root, package, version)
        };
        debian_root::owners(root, taken)?.into_iter().map(notice).collect()
    }

    /// Nothing says which of TheRock's components a library belongs to, so all their licences ship.
    pub(super) fn own_licenses(&self) -> Result<Vec<Notice>> {
        let mut texts = BTreeMap::<String, String>::new();
        for folder in TEXT_FOLDERS.map(|folder| self.info.root.join(folder)) {
            let entries = walkdir::WalkDir::new(&folder).sort_by_file_name().min_depth(2);
            for entry in entries.into_iter().flatten() {
                let path = files::utf8(entry.into_path())?;
                let name = path.file_name().unwrap_or_default().to_lowercase();
                if path.is_file()
                    && ["licen", "copying", "notice"].iter().any(|word| name.contains(word))
                {
                    let inner = path.strip_prefix(&folder).expect("found under the folder");
                    let component = inner.iter().next().unwrap_or_default();
                    *texts.entry(component.to_owned()).or_default() += &files::read_lossy(&path)?;
                }
            }
        }
        if texts.is_empty() {
            return Err(fault!("{}/share/doc holds no licence", self.info.root).help(
                "use a complete SDK; its libraries may not be shipped without their licences",
            ));
        }
        let version = Some(self.info.version.to_string());
        let license = |(component, text)| Notice {
            component,
            version: version.clone(),
            text,
            ..Notice::default()
        };
        Ok(texts.into_iter().map(license).collect())
    }

    /// TheRock has no licence texts for the third-party code that it builds, so they come from
    /// Debian.
    pub(super) fn third_party_licenses(
        &self,
        taken: &[Utf8PathBuf],
        known: &RocmLocations,
    ) -> Result<Vec<Notice>> {
        let names: Vec<_> = taken.iter().filter_map(|path| path.file_name()).collect();
        let is_taken = |code: &&ThirdParty| names.iter().any(|name| code.libraries.matches(name));
        let (stated, included): (Vec<_>, Vec<_>) =
            known.third_party.iter().filter(is_taken).partition(|code| code.mit.is_some());
        let stated = stated.into_iter().flat_map(|code| {
            code.mit.as_ref().map(|copyright| Notice {
                component: code.name.to_string(),
                spdx: Some("MIT".to_owned()),
                text: format!("{copyright}\n\n{MIT}"),
                ..Notice::default()
            })
        });
        let Some(root) = &self.license_root else {
            let own = self.own_licenses()?;
            let has_text = |code: &ThirdParty| {
                own.iter()
                    .any(|notice| notice.component.to_lowercase().contains(code.name.as_str()))
            };
            let lacking = included.iter().filter(|code| !has_text(code));
            let lacking = lacking.map(|code| code.name.as_str()).join(", ");
            if lacking.is_empty() {
                return Ok(stated.collect());
            }
            return Err(fault!("the bundle would lack the licence texts of {lacking}")
                .help("set `licenses-from = \"bookworm\"` in the SDK's pin"));
        };
        let is_unlisted = |name: &str| {
            name.starts_with(SYSTEM_COPY)
                && included.iter().all(|code| !code.libraries.matches(name))
        };
        if let Some(name) = names.iter().find(|name| is_unlisted(name)) {
            return Err(fault!("the SDK has no licence text for {name}")
                .help("add it to `third-party` in policy/rocm.toml, with its Debian package"));
        }
        let license = |code: &ThirdParty| {
            let package = code.package.as_ref().unwrap_or(&code.name);
            let packaged = Notice::of_package(root, package.to_string(), None)?;
            let source = code
                .source
                .as_ref()
                .map(|url| format!("Its source code is at {url}\n{AMD_BUILD}\n\n"));
            let text = source.unwrap_or_default() + &packaged.text;
            Ok(Notice { component: code.name.to_string(), text, ..packaged })
        };
        included.into_iter().map(license).chain(stated.map(Ok)).collect()
    }
}

/// Extracts a root of this Debian suite that has the package of each third-party component.
pub(super) fn extract(suite: &Name, known: &RocmLocations, cache: &Cache) -> Result<Utf8PathBuf> {
    let owners = known.third_party.iter().filter_map(|code| code.package.clone());
    // base-files has the common licences, which the other packages only refer to.
    let packages = owners.chain("base-files".parse().ok()).collect();
    let root =
        DebianRoot { suite: suite.clone(), packages, allow_expired: false, extra_suite: None };
    debian_root::extract(&root, Arch::Amd64, cache)
}
