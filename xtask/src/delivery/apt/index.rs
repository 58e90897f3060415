//! Parses, edits and writes a Packages index.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use camino::Utf8Path;
use deb_version::compare_versions;
use derive_more::Display;

use crate::formats::archive::{Written, deb};
use crate::formats::types::{Arch, Sha256};
use crate::sys::{Error, Result, fault};

/// A field in a runtime package's paragraph that records the version which followed it. Users may
/// have that version even after it has been removed, and apt would not downgrade them.
const SUCCESSOR_FIELD: &str = "X-Crossdock-Successor";

/// The entries, keyed by package, version and architecture.
#[derive(Default)]
pub struct Index(BTreeMap<[String; 3], Entry>);

#[derive(Clone, Display)]
#[display("{package}={version}")]
pub struct Entry {
    pub package: String,
    pub version: String,
    pub arch: String,
    /// The path from the root of the repository.
    pub filename: String,
    pub size: u64,
    pub sha256: Sha256,
    paragraph: String,
}

impl Entry {
    /// Makes the entry for the .deb at `path`. `recommended` is an extra package that apt should
    /// install with it.
    pub fn of(
        path: &Utf8Path,
        file: Written,
        filename: &str,
        recommended: Option<&str>,
    ) -> Result<Self> {
        let control = deb::control(path).map_err(|error| Error::fault(error).within(path))?;
        let mut fields = control.trim().to_owned();
        let Written { size, sha256 } = file;
        match recommended {
            Some(name) if fields.contains("\nRecommends: ") => {
                fields = fields.replacen("\nRecommends: ", &format!("\nRecommends: {name}, "), 1);
            }
            Some(name) => fields += &format!("\nRecommends: {name}"),
            None => {}
        }
        Self::parse(&format!("{fields}\nFilename: {filename}\nSize: {size}\nSHA256: {sha256}"))
    }

    pub fn field(&self, name: &str) -> Option<String> {
        deb::field(&self.paragraph, name)
    }

    /// For a runtime package, the virtual package that identifies its contents.
    pub fn runtime(&self) -> Option<String> {
        if !self.package.ends_with(deb::RUNTIME_SUFFIX) {
            return None;
        }
        self.field("Provides").filter(|name| name.starts_with(&format!("{}-", self.package)))
    }

    pub fn runtime_needed(&self) -> Option<String> {
        deb::runtime_needed(&self.paragraph)
    }

    pub fn compare_version(&self, other: &Self) -> Ordering {
        compare_versions(&self.version, &other.version)
    }

    fn key(&self) -> [String; 3] {
        [&self.package, &self.version, &self.arch].map(String::clone)
    }

    /// An error about the package's file. `problem` completes a sentence, as in "is missing".
    pub fn fault(&self, problem: &str) -> Error {
        fault!("the index lists {}, which {problem}", self.filename)
            .help(format!("restore the file, add its release folder, or use `--remove {self}`"))
    }

    fn parse(paragraph: &str) -> Result<Self> {
        let lacks = |name: &str| {
            fault!("an index entry has no valid {name} field")
                .help("restore the repository's indexes")
        };
        let field = |name| deb::field(paragraph, name).ok_or_else(|| lacks(name));
        Ok(Self {
            package: field("Package")?,
            version: field("Version")?,
            arch: field("Architecture")?,
            filename: field("Filename")?,
            size: field("Size")?.parse().map_err(|_| lacks("Size"))?,
            sha256: field("SHA256")?.parse().map_err(|_| lacks("SHA256"))?,
            paragraph: paragraph.to_owned(),
        })
    }
}

impl Index {
    pub fn parse(text: &str) -> Result<Self> {
        let mut index = Self::default();
        for paragraph in text.split("\n\n").map(str::trim).filter(|each| !each.is_empty()) {
            index.add(Entry::parse(paragraph)?)?;
        }
        Ok(index)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.0.values()
    }

    pub fn has(&self, entry: &Entry) -> bool {
        self.0.contains_key(&entry.key())
    }

    pub fn versions_of(&self, package: &str, arch: &str) -> impl Iterator<Item = &Entry> {
        self.entries().filter(move |entry| entry.package == package && entry.arch == arch)
    }

    /// The runtime package that belongs to an engine. A later runtime may have the same contents,
    /// but it declares `Breaks` on every earlier engine.
    pub fn runtime_of(&self, engine: &Entry) -> Option<&Entry> {
        let needed = Some(engine.runtime_needed()?);
        let name = format!("{}{}", engine.package, deb::RUNTIME_SUFFIX);
        let runtimes =
            self.entries().filter(|each| each.package == name && each.arch == engine.arch);
        let fitting = runtimes
            .filter(|each| each.runtime() == needed && each.compare_version(engine).is_le());
        fitting.max_by(|one, other| one.compare_version(other))
    }

    pub fn add(&mut self, entry: Entry) -> Result<()> {
        let sha256 = entry.sha256;
        let listed = self.0.entry(entry.key()).or_insert(entry);
        if listed.sha256 == sha256 { Ok(()) } else { Err(reused_version(listed)) }
    }

    /// Removes the matching entries, and returns them.
    pub fn remove(&mut self, is_unwanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.0.extract_if(.., |_, entry| is_unwanted(entry)).map(|(_, entry)| entry).collect()
    }

    /// Adds a package and returns true. Returns false for a runtime with the same contents as the
    /// previous version, which apt would download again for nothing.
    pub fn add_unless_repeated(&mut self, entry: Entry) -> Result<bool> {
        let is_before = |version: &str| compare_versions(version, &entry.version).is_lt();
        let same = self
            .0
            .values_mut()
            .filter(|other| other.package == entry.package && other.arch == entry.arch);
        let nearest =
            same.filter(|other| is_before(&other.version) || other.version == entry.version);
        let nearest = nearest.max_by(|one, other| compare_versions(&one.version, &other.version));
        if let Some(before) = nearest
            && entry.runtime().is_some()
            && is_before(&before.version)
        {
            let successor = before.field(SUCCESSOR_FIELD);
            if before.runtime() == entry.runtime() && !successor.as_deref().is_some_and(is_before) {
                return Ok(false);
            }
            if successor.is_none() {
                before.paragraph += &format!("\n{SUCCESSOR_FIELD}: {}", entry.version);
            }
        }
        self.add(entry)?;
        Ok(true)
    }

    /// Counts the later versions of the same package.
    pub fn count_later(&self, entry: &Entry) -> usize {
        let same = self.versions_of(&entry.package, &entry.arch);
        same.filter(|other| other.compare_version(entry).is_gt()).count()
    }

    /// The text of the Packages file for one architecture, or for all of them.
    pub fn text(&self, arch: Option<Arch>) -> String {
        let arch = arch.map(|arch| arch.to_string());
        let is_listed = |entry: &&Entry| {
            entry.arch == "all" || arch.as_ref().is_none_or(|arch| *arch == entry.arch)
        };
        self.entries().filter(is_listed).map(|entry| format!("{}\n\n", entry.paragraph)).collect()
    }
}

pub fn reused_version(entry: &Entry) -> Error {
    fault!("{} was already published with different contents", entry.key().join(" ")).help(
        "apt compares only versions, so raise the `revision` of the source's pin, and release again",
    )
}
