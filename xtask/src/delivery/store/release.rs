//! A release as a store lists it.

use std::collections::BTreeMap;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::formats::types::{Line, Name, Sha256};
use crate::sys::{Error, fault, ui};

pub type Files = BTreeMap<String, RemoteFile>;

#[derive(Debug, Clone)]
pub struct RemoteRelease {
    /// `None` on GitHub, if its notes lack our mark.
    pub recipe: Option<String>,
    pub tag: String,
    pub state: State,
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
#[derive(Debug, Serialize, Deserialize)]
pub struct Withdrawal {
    pub schema: u64,
    pub recipe: Name,
    pub tag: Name,
    pub reason: Line,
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
