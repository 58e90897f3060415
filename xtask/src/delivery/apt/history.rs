//! The packages that a suite has had. apt compares versions only, and users may still have these.

use serde::{Deserialize, Serialize};

use super::index::Entry;
use crate::formats::archive;
use crate::formats::types::Sha256;
use crate::sys::{Result, cannot_run, fault, json};

/// The field of the Release file that has the digest of the history's file. apt fetches Release
/// every day, so the history itself is not in there.
pub const FIELD: &str = "X-Crossdock-History";
/// Starts the name of that file. Its digest follows, so that Release never names a half-replaced one.
pub const PREFIX: &str = "crossdock-history-";
const SCHEMA: u64 = 1;

#[derive(Default, Clone)]
pub struct History(pub Vec<Former>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Former {
    pub package: String,
    pub version: String,
    pub arch: String,
    /// Its path from the top of the repository.
    pub place: String,
    /// `None` if it went before suites had a history.
    pub sha256: Option<Sha256>,
    /// It was withdrawn or taken out by name, and not merely old.
    pub is_barred: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    schema: u64,
    packages: Vec<Former>,
}

pub fn file_name(digest: Sha256) -> String {
    format!("{PREFIX}{digest}.json.gz")
}

impl History {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let text = std::io::BufReader::new(flate2::read::GzDecoder::new(bytes));
        let stored: Stored = serde_json::from_reader(text)
            .map_err(|error| fault!("its history cannot be read: {error}"))?;
        if stored.schema != SCHEMA {
            return Err(
                cannot_run!("its history has schema {}", stored.schema).help("upgrade crossdock")
            );
        }
        Ok(Self(stored.packages))
    }

    /// From the field in which a Release file used to list its last removals, as `PLACE PACKAGE=VERSION`.
    pub fn from_removed_field(field: &str) -> Self {
        let words = Vec::from_iter(field.split_whitespace());
        let former = |row: &[&str]| {
            let (package, version) = row[1].split_once('=')?;
            let arch = row[0].strip_suffix(".deb")?.rsplit('_').next()?;
            let [package, version, arch, place] =
                [package, version, arch, row[0]].map(str::to_owned);
            Some(Former { package, version, arch, place, sha256: None, is_barred: false })
        };
        Self(words.chunks_exact(2).filter_map(former).collect())
    }

    /// `None` while it is empty.
    pub fn encode(&self) -> Result<Option<Vec<u8>>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let text = json::text(&Stored { schema: SCHEMA, packages: self.0.clone() });
        Ok(Some(archive::gzipped(text.as_bytes())?))
    }

    pub fn find(&self, entry: &Entry) -> Option<&Former> {
        self.0.iter().find(|former| former.is(entry))
    }

    pub fn add(&mut self, entry: &Entry, is_barred: bool) {
        let Entry { package, version, arch, place, sha256, .. } = entry.clone();
        let former = Former { package, version, arch, place, sha256: Some(sha256), is_barred };
        match self.0.iter_mut().find(|former| former.is(entry)) {
            Some(earlier) => *earlier = former,
            None => self.0.push(former),
        }
    }
}

impl Former {
    pub fn is(&self, entry: &Entry) -> bool {
        (&self.package, &self.version, &self.arch) == (&entry.package, &entry.version, &entry.arch)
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
        let fields = [&former.package, &former.version, &former.arch, &former.place];
        assert_eq!(fields, ["t", "2.0~rc1-1", "arm64", "pool/a/t_2.0.rc1-1_arm64.deb"]);
    }
}
