//! A release as a store lists it.

use std::collections::{BTreeMap, BTreeSet};

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::formats::manifest::{self, signatures};
use crate::formats::types::{Line, Name, ReleaseVersion, Sha256};
use crate::sys::{Error, fault, ui};

pub type Files = BTreeMap<String, RemoteFile>;

#[derive(Debug, Clone)]
pub struct RemoteRelease {
    /// `None` on GitHub, if the release notes lack Crossdock's mark.
    pub recipe: Option<String>,
    pub tag: String,
    /// The manifest's version. If the store has no version mark, this is `None` until the manifest
    /// is read.
    pub version: Option<ReleaseVersion>,
    pub state: State,
    /// The withdrawal record, if there is a readable one.
    pub withdrawal: Option<Withdrawal>,
    /// The store reports the release as partial. Only GitHub does.
    pub is_partial: bool,
    /// The release can be hidden only by deleting it.
    pub is_immutable: bool,
    /// A killed run has left its draft marker in the release.
    pub has_stale_marker: bool,
    /// The release has a mark that only Crossdock writes.
    pub(super) is_marked: bool,
    pub time: Timestamp,
    /// Empty for a withdrawn release that has been deleted.
    pub files: Files,
    /// The store's own path, key or ID for the release. `None` if only the withdrawal record is
    /// left.
    pub(super) location: Option<String>,
}

#[derive(Debug, Clone)]
pub struct RemoteFile {
    /// `None` if the upload never finished.
    pub size: Option<u64>,
    /// `None` if the store reports no digest.
    pub sha256: Option<Sha256>,
    /// The store's own path, key or URL for the file.
    pub(super) location: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Display)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum State {
    /// Being uploaded or deleted, or left behind by a killed `publish` or `prune`.
    #[display("draft")]
    Draft,
    #[display("prerelease")]
    Prerelease,
    #[display("published")]
    Published,
    #[display("withdrawn: {}", ui::escape(reason))]
    Withdrawn { reason: String },
}

/// The record of a withdrawal. It is kept when the release is deleted.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Withdrawal {
    pub schema: u64,
    pub recipe: Name,
    pub tag: Name,
    pub reason: Line,
    #[serde(default)]
    pub version: Option<ReleaseVersion>,
    #[serde(default)]
    pub channel: Option<Name>,
    /// The file names of the release's Debian packages, which no apt repository in the store may
    /// list.
    #[serde(default)]
    pub packages: Vec<String>,
}

impl State {
    /// A release stays withdrawn even if its record cannot be read.
    pub fn withdrawn(record: Option<&Withdrawal>) -> Self {
        let reason = record.map_or("its record cannot be read", |record| &record.reason);
        Self::Withdrawn { reason: reason.to_owned() }
    }
}

impl Withdrawal {
    pub const SCHEMA: u64 = 1;
}

impl RemoteRelease {
    pub fn may_be_of(&self, recipe: &str) -> bool {
        self.recipe.as_ref().is_none_or(|own| own == recipe)
    }

    pub fn is_withdrawn(&self) -> bool {
        matches!(self.state, State::Withdrawn { .. })
    }

    /// Whether the withdrawal names this channel, or none. An apt repository may have different
    /// channels from the releases in the same store.
    pub fn may_be_withdrawn_from(&self, channel: &Name) -> bool {
        let recorded = self.withdrawal.as_ref().and_then(|record| record.channel.as_ref());
        recorded.is_none_or(|own| own == channel)
    }

    /// Whether the release has a signature, valid or not.
    pub fn is_signed(&self) -> bool {
        self.files.keys().any(|name| signatures::is_signature(name))
    }

    /// The file names of the Debian packages that the release has, or had when it was withdrawn.
    pub fn packages(&self) -> Vec<String> {
        let recorded = self.withdrawal.iter().flat_map(|record| &record.packages);
        let stored = self.files.keys().filter(|name| name.ends_with(".deb"));
        let names: BTreeSet<_> = recorded.chain(stored).cloned().collect();
        names.into_iter().collect()
    }

    /// Whether the release is a draft or partly deleted, so that only its marker says which files
    /// are Crossdock's.
    pub fn is_being_deleted(&self) -> bool {
        self.state == State::Draft
            || (self.has_stale_marker && !self.files.contains_key(manifest::FILE))
    }

    /// Whether the store holds more of the release than its withdrawal record.
    pub fn takes_space(&self) -> bool {
        self.location.is_some()
    }

    pub fn require_not_withdrawn(&self) -> Result<(), Error> {
        match &self.state {
            State::Withdrawn { .. } => Err(fault!("{} was {}", self.tag, self.state)),
            _ => Ok(()),
        }
    }

    pub(super) fn location(&self) -> &str {
        self.location.as_deref().unwrap_or_default()
    }
}
