//! The packages that have been removed from a suite. Users may still have them installed, and apt
//! compares only versions, so a removed version must never be reused for different contents.

use serde::{Deserialize, Serialize};

use super::index::Entry;
use crate::formats::archive;
use crate::formats::types::Sha256;
use crate::sys::{Result, cannot_run, fault, json};

/// The field of the Release file that holds the history file's digest. The history is a separate
/// file because apt downloads Release every day.
pub const FIELD: &str = "X-Crossdock-History";
/// The start of the history file's name. The digest follows, so a new history never overwrites the
/// one that the current Release file refers to.
pub const PREFIX: &str = "crossdock-history-";
const SCHEMA: u64 = 1;

#[derive(Default, Clone)]
pub struct History(pub Vec<Former>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Former {
    pub package: String,
    pub version: String,
    pub arch: String,
    /// The path from the root of the repository.
    #[serde(rename = "place")]
    pub filename: String,
    /// `None` if the package was read from `X-Crossdock-Removed`, which has no digests.
    pub sha256: Option<Sha256>,
    /// The package was withdrawn or named by `--remove`, so only `--restore` adds it again.
    pub is_barred: bool,
}

#[derive(Serialize, Deserialize)]
struct HistoryFile {
    schema: u64,
    packages: Vec<Former>,
}

pub fn file_name(digest: Sha256) -> String {
    format!("{PREFIX}{digest}.json.gz")
}

impl History {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let text = std::io::BufReader::new(flate2::read::GzDecoder::new(bytes));
        let stored: HistoryFile = serde_json::from_reader(text)
            .map_err(|error| fault!("its history cannot be read: {error}"))?;
        if stored.schema != SCHEMA {
            return Err(
                cannot_run!("its history has schema {}", stored.schema).help("upgrade crossdock")
            );
        }
        Ok(Self(stored.packages))
    }

    /// Reads `X-Crossdock-Removed`, in which a Release file with no history lists its latest
    /// removals as `PATH PACKAGE=VERSION`.
    pub fn from_removed_field(field: &str) -> Self {
        let words: Vec<_> = field.split_whitespace().collect();
        let former = |row: &[&str]| {
            let (package, version) = row[1].split_once('=')?;
            let arch = row[0].strip_suffix(".deb")?.rsplit('_').next()?;
            let [package, version, arch, filename] =
                [package, version, arch, row[0]].map(str::to_owned);
            Some(Former { package, version, arch, filename, sha256: None, is_barred: false })
        };
        Self(words.chunks_exact(2).filter_map(former).collect())
    }

    /// Returns the compressed file, or `None` if the history is empty.
    pub fn encode(&self) -> Result<Option<Vec<u8>>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let text = json::text(&HistoryFile { schema: SCHEMA, packages: self.0.clone() });
        Ok(Some(archive::gzipped(text.as_bytes())?))
    }

    pub fn find(&self, entry: &Entry) -> Option<&Former> {
        self.0.iter().find(|former| former.is(entry))
    }

    pub fn add(&mut self, entry: &Entry, is_barred: bool) {
        let Entry { package, version, arch, filename, sha256, .. } = entry.clone();
        let former = Former { package, version, arch, filename, sha256: Some(sha256), is_barred };
        match self.0.iter_mut().find(|former| former.is(entry)) {
            Some(earlier) => *earlier = former,
            None => self.0.push(former),
        }
    }
}

impl Former {
    pub fn is(&self, entry: &Entry) -> bool {
        self.package == entry.package && self.version == entry.version && self.arch == entry.arch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_removals_that_a_release_file_lists_become_history() {
        let history = History::from_removed_field(" pool/a/t_2.0.rc1-1_arm64.deb t=2.0~rc1-1");
        let [former] = &History::decode(&history.encode().unwrap().unwrap()).unwrap().0[..] else {
            panic!("one package");
        };
        let fields = [&former.package, &former.version, &former.arch, &former.filename];
        assert_eq!(fields, ["t", "2.0~rc1-1", "arm64", "pool/a/t_2.0.rc1-1_arm64.deb"]);
    }
}
