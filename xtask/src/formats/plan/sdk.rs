//! The GPU vendor's SDK that a job is built with, and where it comes from.

use serde::{Deserialize, Serialize};

use crate::formats::debian_root;
use crate::formats::recipe::DebianRoot;
use crate::formats::types::{Arch, Glob, Line, Name, Sha256, Size, Version};
use crate::sys::exec;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedSdk {
    pub pin: Name,
    pub version: Version,
    pub bundled: bool,
    pub from: SdkSource,
    /// The disk space that the SDK takes, if it is downloaded and that is known.
    pub disk: Option<Size>,
    pub licenses_from: Option<Name>,
    #[serde(default)]
    pub programs: Vec<Name>,
    #[serde(default)]
    pub always_bundled: Vec<Glob>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SdkSource {
    /// `key` is what the pin files its digest under.
    Therock {
        url: Line,
        key: Name,
        sha256: Option<Sha256>,
    },
    Debian(DebianRoot),
    Installed,
}

impl PlannedSdk {
    /// The address and the digest of its tarball, if it comes as one.
    pub fn tarball(&self) -> Option<(&Line, Option<Sha256>)> {
        match &self.from {
            SdkSource::Therock { url, sha256, .. } => Some((url, *sha256)),
            _ => None,
        }
    }

    /// The programs that getting and using it takes.
    pub fn tools(&self) -> &'static [&'static str] {
        match (&self.from, &self.licenses_from) {
            (SdkSource::Debian(_), _) => &[debian_root::TOOL, exec::root::TOOL],
            (_, Some(_)) => &[debian_root::TOOL],
            (_, None) => &[],
        }
    }

    /// The name of its entry in the cache, unless it is an installed SDK.
    pub fn cache_entry(&self) -> Option<String> {
        match &self.from {
            SdkSource::Therock { sha256: Some(digest), .. } => Some(format!("therock-{digest}")),
            // No entry has this name, so the SDK counts as not downloaded.
            SdkSource::Therock { key, .. } => Some(format!("{}-{key}", self.pin)),
            SdkSource::Debian(root) => Some(debian_root::cache_entry(root, Arch::Amd64)),
            SdkSource::Installed => None,
        }
    }
}
