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
    /// `None` on GitHub, if its notes lack our mark.
    pub recipe: Option<String>,
    pub tag: String,
    /// That of its manifest. `None` if the store has no mark for it, and until the manifest is read.
    pub version: Option<ReleaseVersion>,
    pub state: State,
    /// The record, if it is withdrawn and that can be read.
    pub withdrawal: Option<Withdrawal>,
    /// The store says that it is partial. Only GitHub does.
    pub is_partial: bool,
    /// It can be hidden only by deleting it.
    pub is_immutable: bool,
    /// A killed run has left its marker beside it.
    pub is_untidy: bool,
    /// The store has a mark that only Crossdock makes.
    pub(super) is_marked: bool,
    pub time: Timestamp,
    /// Empty for a withdrawn release that has been deleted.
    pub files: Files,
    /// A path, key or ID, which only its store understands. `None` if only a withdrawal is left.
    pub(super) place: Option<String>,
}

#[derive(Debug, Clone)]
pub struct RemoteFile {
    /// `None` if its upload never finished.
    pub size: Option<u64>,
    /// `None` if the store states no digest.
    pub sha256: Option<Sha256>,
    /// A path, key or address, which only its store understands.
    pub(super) place: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Display)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum State {
    /// What a killed `publish` or `prune` has left.
    #[display("draft")]
    Draft,
    #[display("prerelease")]
    Prerelease,
    #[display("published")]
    Published,
    #[display("withdrawn: {}", ui::escape(reason))]
    Withdrawn { reason: String },
}

/// The record of a withdrawal. It outlives the release.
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
    /// The file names of its Debian packages, which no apt repository of the store may offer.
    #[serde(default)]
    pub packages: Vec<String>,
}

impl State {
    /// A record that cannot be read must not bring the release back.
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

    /// An apt repository may have other channels than the releases beside it.
    pub fn may_be_withdrawn_from(&self, channel: &Name) -> bool {
        let recorded = self.withdrawal.as_ref().and_then(|record| record.channel.as_ref());
        recorded.is_none_or(|own| own == channel)
    }

    /// Whether it has a signature, valid or not.
    pub fn is_signed(&self) -> bool {
        self.files.keys().any(|name| signatures::is_signature(name))
    }

    /// The file names of the Debian packages that it has, or had when it was withdrawn.
    pub fn packages(&self) -> Vec<String> {
        let recorded = self.withdrawal.iter().flat_map(|record| &record.packages);
        let stored = self.files.keys().filter(|name| name.ends_with(".deb"));
        BTreeSet::from_iter(recorded.chain(stored).cloned()).into_iter().collect()
    }

    /// Whether only a marker says which of its files are ours.
    pub fn is_being_deleted(&self) -> bool {
        self.state == State::Draft || (self.is_untidy && !self.files.contains_key(manifest::FILE))
    }

    /// Whether the store holds more of it than the record of its withdrawal.
    pub fn takes_space(&self) -> bool {
        self.place.is_some()
    }

    pub fn require_not_withdrawn(&self) -> Result<(), Error> {
        match &self.state {
            State::Withdrawn { .. } => Err(fault!("{} was {}", self.tag, self.state)),
            _ => Ok(()),
        }
    }

    pub(super) fn place(&self) -> &str {
        self.place.as_deref().unwrap_or_default()
    }
}
