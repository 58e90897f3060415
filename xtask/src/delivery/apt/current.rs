//! Reads the current state of a suite, as apt would see it. A damaged suite is an error, because
//! starting afresh would drop every older package and accept any key.

use std::io::Read;

use itertools::Itertools;
use url::Url;

use super::history::{self, History};
use super::index::Index;
use super::layout::{
    self, DEFAULT_PREFIX, DETACHED, IN_RELEASE, PACKAGES, RELEASE, Suite, UNFINISHED,
};
use crate::delivery::store::{Files, Store};
use crate::formats::archive::deb;
use crate::formats::types::Sha256;
use crate::sys::openpgp::{self, Keys};
use crate::sys::{Error, Result, cannot_run, fault, files};

pub const SCHEMA_FIELD: &str = "X-Crossdock-Schema";
pub const SCHEMA: &str = "1";
/// Lists the prefix of each origin that the suite has had, the current one first. Users may still
/// download the files of an earlier one, so those are kept up to date.
pub const PREFIXES_FIELD: &str = "X-Crossdock-Prefixes";
const RESTORE: &str = "restore the repository's indexes, or start a new one with another --out";

/// A suite's files in its store.
pub struct Stored<'a> {
    pub store: &'a dyn Store,
    pub suite: Suite,
    pub files: Files,
}

/// The text and the signatures of a suite's Release file.
pub struct Current {
    text: String,
    signatures: Vec<u8>,
}

impl<'a> Stored<'a> {
    pub fn list(store: &'a dyn Store, suite: Suite) -> Result<Self> {
        let files = match store.folder(&suite.folder(), false)? {
            Some(folder) => folder.files()?,
            None => Files::new(),
        };
        Ok(Self { store, suite, files })
    }

    /// Reads the Release file. Returns `None` if the suite does not exist yet.
    pub fn current(&self) -> Result<Option<Current>> {
        let current = if let Some(message) = self.index_text(IN_RELEASE)? {
            let (text, signatures) = openpgp::split_clear_signed(&message)
                .ok_or_else(|| fault!("its {IN_RELEASE} is damaged").help(RESTORE))?;
            Current { text: text.to_owned(), signatures: signatures.into() }
        } else if let Some(text) = self.index_text(RELEASE)? {
            Current { text, signatures: self.index_file(DETACHED)?.unwrap_or_default() }
        } else {
            let is_new = self.files.contains_key(&self.suite.index_path(UNFINISHED));
            return match self.suite.existing_file_in(&self.files) {
                Some(path) if !is_new => {
                    Err(fault!("it has {path}, but no signed {RELEASE} file").help(RESTORE))
                }
                _ => Ok(None),
            };
        };
        if current.field(SCHEMA_FIELD).as_deref() != Some(SCHEMA) {
            return Err(Error::cannot_run("it was written by another tool, or a newer crossdock")
                .help("choose another --out, or upgrade crossdock"));
        }
        Ok(Some(current))
    }

    /// The text of the suite's .sources file, or an empty string if there is none.
    pub fn sources(&self, current: Option<&Current>) -> Result<String> {
        for prefix in current.map_or(vec![DEFAULT_PREFIX.to_owned()], Current::prefixes) {
            if let Some(bytes) =
                self.store.document(&self.files, &self.suite.sources_path(&prefix))?
            {
                return Ok(files::text(&bytes).unwrap_or_default());
            }
        }
        Ok(String::new())
    }

    /// The URL in the .sources file. A `file:` URL is ignored, since the folder may have moved.
    pub fn url(&self, current: Option<&Current>) -> Result<Option<Url>> {
        let url =
            deb::field(&self.sources(current)?, "URIs").and_then(|text| Url::parse(&text).ok());
        Ok(url.filter(|url| url.scheme() != "file"))
    }

    /// Reads the suite's index, and the history of the packages that were removed from it.
    pub fn packages(&self, current: &Current) -> Result<(Index, History)> {
        let history = self.history(current)?;
        let folder_of = |name: &str| name.rsplit_once('/').map(|(folder, _)| folder.to_owned());
        let by_folder = current.indexes().into_group_map_by(|(_, name)| folder_of(name));
        let mut text = String::new();
        for forms in by_folder.values() {
            text += &self.signed_index(forms)?;
        }
        let index = Index::parse(&text)?;
        // An uncompressed index is written after Release. If it lists an unknown package, someone
        // has restored an old Release file.
        for (_, name) in current.indexes().filter(|(_, name)| name.ends_with(PACKAGES)) {
            let plain =
                Index::parse(&self.index_text(name)?.unwrap_or_default()).unwrap_or_default();
            let mut entries = plain.entries();
            if let Some(entry) =
                entries.find(|each| !index.has(each) && history.find(each).is_none())
            {
                return Err(fault!(
                    "its {name} lists {entry}, so its {RELEASE} file is out of date"
                )
                .help(RESTORE));
            }
        }
        Ok((index, history))
    }

    /// Reads one index. `forms` has the digest and name of each compressed or uncompressed copy,
    /// and the first copy that matches its signed digest is used.
    fn signed_index(&self, forms: &[(&str, &str)]) -> Result<String> {
        for &(digest, name) in forms {
            for path in layout::by_hash(name, digest).into_iter().chain([name.to_owned()]) {
                let bytes = self.index_file(&path)?;
                let Some(bytes) = bytes.filter(|bytes| digest.parse() == Ok(Sha256::of(bytes)))
                else {
                    continue;
                };
                let mut text = String::new();
                match name.rsplit_once('.') {
                    Some((_, "gz")) => {
                        flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut text)
                    }
                    Some((_, "xz")) => {
                        xz2::read::XzDecoder::new(&bytes[..]).read_to_string(&mut text)
                    }
                    _ => (&bytes[..]).read_to_string(&mut text),
                }?;
                return Ok(text);
            }
        }
        Err(fault!("its {} does not match the digest in {RELEASE}", forms[0].1).help(RESTORE))
    }

    fn history(&self, current: &Current) -> Result<History> {
        let Some(digest) = current.field(history::FIELD) else {
            let removed = current.field("X-Crossdock-Removed").unwrap_or_default();
            return Ok(History::from_removed_field(&removed));
        };
        let digest: Sha256 = digest.parse().map_err(Error::fault)?;
        let name = history::file_name(digest);
        match self.index_file(&name)? {
            Some(bytes) if Sha256::of(&bytes) == digest => History::decode(&bytes),
            _ => Err(fault!("its {name} is missing or damaged").help(RESTORE)),
        }
    }

    fn index_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.store.document(&self.files, &self.suite.index_path(name))
    }

    fn index_text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.index_file(name)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

impl Current {
    pub fn field(&self, name: &str) -> Option<String> {
        deb::field(&self.text, name)
    }

    pub fn prefixes(&self) -> Vec<String> {
        let field = self.field(PREFIXES_FIELD).unwrap_or_else(|| DEFAULT_PREFIX.to_owned());
        // They become paths, and the Release file has not been verified yet.
        field
            .split_whitespace()
            .map(layout::prefix_for)
            .filter(|prefix| !prefix.is_empty())
            .collect()
    }

    /// The digest and the name of each index.
    pub fn indexes(&self) -> impl Iterator<Item = (&str, &str)> {
        let rows = self.text.lines().skip_while(|line| *line != "SHA256:").skip(1);
        rows.filter_map(|row| {
            Some((row.strip_prefix(' ')?.split(' ').next()?, row.rsplit(' ').next()?))
        })
    }

    pub fn is_signed_by(&self, keys: &Keys) -> Result<bool> {
        Ok(keys.signer_of(self.text.as_bytes(), &self.signatures)?.is_some())
    }

    /// If only new keys signed the suite, `apt update` would fail for every user.
    pub fn require_signed_by(&self, keys: &Keys) -> Result<()> {
        if self.is_signed_by(keys)? {
            return Ok(());
        }
        let keys = keys.fingerprints().join(" or ");
        Err(cannot_run!("it is not signed by {keys}, so its users would not accept that key").help(
            "add its current key with another --key; if that key is lost or has expired, use \
                 --replace-keys",
        ))
    }
}
