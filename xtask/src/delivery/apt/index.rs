//! A Packages file.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use camino::Utf8Path;
use deb_version::compare_versions;
use derive_more::Display;

use crate::formats::archive::{Written, deb};
use crate::formats::types::{Arch, Sha256};
use crate::sys::{Error, Result, fault};

/// In a runtime's paragraph: the version that followed it. Users may have that one even after it has
/// been removed, and apt would not take them back.
const SUCCESSOR_FIELD: &str = "X-Crossdock-Successor";

/// Each paragraph, with what it says of its package.
#[derive(Default)]
pub struct Index(BTreeMap<[String; 3], Entry>);

#[derive(Clone, Display)]
#[display("{package}={version}")]
pub struct Entry {
    pub package: String,
    pub version: String,
    pub arch: String,
    /// Its path from the top of the repository.
    pub place: String,
    pub size: u64,
    pub sha256: Sha256,
    paragraph: String,
}

impl Entry {
    /// `recommended` is a further package that apt should install with it.
    pub fn of(
        path: &Utf8Path,
        file: Written,
        place: &str,
        recommended: Option<&str>,
    ) -> Result<Self> {
        let control = deb::control(path).map_err(|error| Error::fault(error).within(path))?;
        let (fields, Written { size, sha256 }) = (control.trim(), file);
        let extra = String::from_iter(recommended.map(|name| format!("\nRecommends: {name}")));
        Self::parse(&format!("{fields}{extra}\nFilename: {place}\nSize: {size}\nSHA256: {sha256}"))
    }

    pub fn field(&self, name: &str) -> Option<String> {
        deb::field(&self.paragraph, name)
    }

    /// The virtual package that names its contents, if it is the package of a runtime.
    pub fn runtime(&self) -> Option<String> {
        let is_runtime = self.package.ends_with(deb::RUNTIME_SUFFIX);
        self.field("Provides")
            .filter(|name| is_runtime && name.starts_with(&format!("{}-", self.package)))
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

    /// `what` is wrong with its file.
    pub fn fault(&self, what: &str) -> Error {
        fault!("the index names {}, which {what}", self.place)
            .help(format!("restore it, name its release folder too, or give `--remove {self}`"))
    }

    fn parse(paragraph: &str) -> Result<Self> {
        let lacks = |name: &str| {
            fault!("a paragraph lacks {name}").help("restore the repository's indexes")
        };
        let field = |name| deb::field(paragraph, name).ok_or_else(|| lacks(name));
        Ok(Self {
            package: field("Package")?,
            version: field("Version")?,
            arch: field("Architecture")?,
            place: field("Filename")?,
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

    /// The runtime that goes with an engine. A later one may have the same contents, but it breaks
    /// every engine before itself.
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

    /// Takes entries out, and returns them.
    pub fn remove(&mut self, is_unwanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.0.extract_if(.., |_, entry| is_unwanted(entry)).map(|(_, entry)| entry).collect()
    }

    /// Adds a package, and returns true; unless it is a runtime that only repeats the one before
    /// it, which apt would download again for nothing.
    pub fn add_unless_repeated(&mut self, entry: Entry) -> Result<bool> {
        let is_before = |version: &str| compare_versions(version, &entry.version).is_lt();
        let same = self
            .0
            .values_mut()
            .filter(|other| (&other.package, &other.arch) == (&entry.package, &entry.arch));
        let nearest =
            same.filter(|other| is_before(&other.version) || other.version == entry.version);
        let nearest = nearest.max_by(|one, other| compare_versions(&one.version, &other.version));
        if let Some(before) =
            nearest.filter(|before| entry.runtime().is_some() && is_before(&before.version))
        {
            let successor = before.field(SUCCESSOR_FIELD);
            if before.runtime() == entry.runtime() && !successor.as_deref().is_some_and(is_before) {
                return Ok(false);
            }
            if successor.is_none() {
                before.paragraph += &format!("\n{SUCCESSOR_FIELD}: {}", entry.version);
            }
        }
        self.add(entry).map(|()| true)
    }

    /// How many later versions of the same package it has.
    pub fn count_later(&self, entry: &Entry) -> usize {
        let same = self.versions_of(&entry.package, &entry.arch);
        same.filter(|other| other.compare_version(entry).is_gt()).count()
    }

    /// The file for one architecture, or for all.
    pub fn text(&self, arch: Option<Arch>) -> String {
        let arch = arch.map(|arch| arch.to_string());
        let is_listed = |entry: &&Entry| {
            entry.arch == "all" || arch.as_ref().is_none_or(|arch| *arch == entry.arch)
        };
        self.entries().filter(is_listed).map(|entry| format!("{}\n\n", entry.paragraph)).collect()
    }
}

pub fn reused_version(entry: &Entry) -> Error {
    fault!("users have been offered other bytes as {}", entry.key().join(" "))
        .help("apt compares versions only, so raise the `revision` of the source's pin, and release again")
}
