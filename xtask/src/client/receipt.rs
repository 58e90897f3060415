//! What an install says of itself.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::manifest::{self, Asset};
use crate::types::{Destination, Name};

#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub schema: u64,
    pub recipe: Name,
    pub tag: Name,
    pub channel: Name,
    pub from: Destination,
    /// What it was installed for.
    pub gpu: Option<String>,
    pub asset: Asset,
    /// Each path that the archive brought, with the size of a file. Any other is the user's.
    pub files: BTreeMap<Utf8PathBuf, Option<u64>>,
}

impl Receipt {
    pub const FILE: &str = "crossdock-install.json";

    pub fn read(folder: &Utf8Path) -> Result<Option<Self>> {
        let path = folder.join(Self::FILE);
        let read = || {
            manifest::read_versioned(&path)
                .map_err(|error| error.or_help("move the folder aside, and install again"))
        };
        path.exists().then(read).transpose()
    }

    /// A file that is gone, or is not the size that it was.
    pub fn damage(&self, folder: &Utf8Path) -> Option<&Utf8Path> {
        let is_intact = |path: &Utf8Path, size: Option<u64>| {
            folder
                .join(path)
                .symlink_metadata()
                .is_ok_and(|found| size.is_none_or(|size| found.is_file() && found.len() == size))
        };
        self.files
            .iter()
            .find(|(path, size)| !is_intact(path, **size))
            .map(|(path, _)| path.as_path())
    }
}
