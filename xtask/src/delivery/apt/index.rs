//! A Packages file.

use std::collections::BTreeMap;
use std::fmt;

use camino::Utf8Path;

use crate::formats::archive::deb;
use crate::formats::manifest;
use crate::formats::types::Sha256;
use crate::sys::error::{Error, Result};
use crate::sys::files;

/// Each paragraph, by package, version and architecture.
#[derive(Default)]
pub struct Index(BTreeMap<[String; 3], String>);

/// A package's file, as its paragraph describes it.
pub struct Entry {
    /// Its path from the top of the repository.
    pub place: String,
    pub size: u64,
    pub sha256: Sha256,
}

impl Index {
    pub fn read(path: &Utf8Path) -> Result<Self> {
        let text = if path.exists() { files::read_text(path)? } else { String::new() };
        Self::parse(&text).map_err(|error| error.within(path))
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let entry = |paragraph: &String| {
            let field = |name| deb::field(paragraph, name);
            let (size, sha256) = (field("Size")?.parse().ok()?, field("SHA256")?.parse().ok()?);
            Some(Entry { place: field("Filename")?, size, sha256 })
        };
        self.0.values().map(entry).collect::<Option<_>>().ok_or_else(|| {
            Error::fault("a paragraph lacks Filename, Size or SHA256")
                .help("restore the repository's indexes")
        })
    }

    pub fn parse(text: &str) -> Result<Self> {
        let paragraphs =
            text.split("\n\n").map(str::trim).filter(|paragraph| !paragraph.is_empty());
        let entries = paragraphs.map(|paragraph| Ok((identity(paragraph)?, paragraph.to_owned())));
        entries.collect::<Result<_>>().map(Self)
    }

    pub fn add(&mut self, path: &Utf8Path, file: &manifest::File, place: &str) -> Result<()> {
        let control = deb::control(path).map_err(|error| Error::fault(error).within(path))?;
        let paragraph = format!(
            "{}\nFilename: {place}\nSize: {}\nSHA256: {}",
            control.trim(),
            file.size,
            file.sha256
        );
        let key = identity(&control)?;
        let listed = self.0.entry(key.clone()).or_insert(paragraph);
        if deb::field(listed, "SHA256") == Some(file.sha256.to_string()) {
            return Ok(());
        }
        Err(Error::fault(format!("the repository has other bytes as {}", key.join(" ")))
            .help("apt compares versions only, so raise the `revision` of the source's pin, and release again"))
    }
}

fn identity(paragraph: &str) -> Result<[String; 3]> {
    match ["Package", "Version", "Architecture"].map(|name| deb::field(paragraph, name)) {
        [Some(package), Some(version), Some(arch)] => Ok([package, version, arch]),
        _ => Err(Error::fault("a paragraph lacks Package, Version or Architecture")
            .help("restore the repository's indexes")),
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.values().try_for_each(|paragraph| writeln!(f, "{paragraph}\n"))
    }
}
