//! The release before a new one, and upstream's commits between the two.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Release;
use crate::formats::manifest::Manifest;
use crate::formats::types::{Commit, Name};

/// Written `TAG@COMMIT`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LastGood {
    pub tag: Name,
    /// Upstream's commit.
    pub commit: Commit,
}

impl LastGood {
    pub fn of(manifest: &Manifest) -> Self {
        Self { tag: manifest.tag.clone(), commit: manifest.source.commit }
    }
}

impl FromStr for LastGood {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (tag, commit) = text.split_once('@').ok_or("write it as TAG@COMMIT")?;
        Ok(Self { tag: tag.parse()?, commit: commit.parse()? })
    }
}

impl fmt::Display for LastGood {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.tag, self.commit)
    }
}

impl Release {
    /// Upstream's commits since the last good release, as git writes a range. `None` if there is no
    /// such release, or it has the same commit.
    pub fn upstream_range(&self) -> Option<String> {
        let (old, new) = (self.last_good.as_ref()?.commit, self.source.commit);
        if old == new { None } else { Some(format!("{old}..{new}")) }
    }

    /// Where to look for the cause of a failure.
    pub fn since_last_good(&self) -> Option<String> {
        let tag = &self.last_good.as_ref()?.tag;
        Some(match self.upstream_range() {
            Some(range) => format!(
                "The last good release is {tag}. Upstream's commits since then are {range}."
            ),
            None => format!("The last good release is {tag}, from the same upstream commit."),
        })
    }
}
