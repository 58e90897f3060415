//! A Packages file.

use std::collections::BTreeMap;

use camino::Utf8Path;
use derive_more::Display;

use crate::formats::archive::{Written, deb};
use crate::formats::types::{Arch, Sha256};
use crate::sys::{Error, Result, fault};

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

    pub fn add(&mut self, entry: Entry) -> Result<()> {
        let key = [&entry.package, &entry.version, &entry.arch].map(String::clone);
        let sha256 = entry.sha256;
        if self.0.entry(key.clone()).or_insert(entry).sha256 == sha256 {
            return Ok(());
        }
        Err(fault!("the repository has other bytes as {}", key.join(" "))
            .help("apt compares versions only, so raise the `revision` of the source's pin, and release again"))
    }

    /// Takes entries out, and returns them.
    pub fn remove(&mut self, is_unwanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.0.extract_if(.., |_, entry| is_unwanted(entry)).map(|(_, entry)| entry).collect()
    }

    /// Whether it is a runtime with the very contents of the version before it, which apt would
    /// download again for nothing.
    pub fn repeats_a_runtime(&self, entry: &Entry) -> bool {
        let compare = |one: &Entry, other: &Entry| {
            deb_version::compare_versions(&one.version, &other.version)
        };
        let same = self
            .entries()
            .filter(|other| (&other.package, &other.arch) == (&entry.package, &entry.arch));
        let before = same
            .filter(|other| compare(other, entry).is_le())
            .max_by(|one, other| compare(one, other));
        entry.runtime().is_some()
            && before.is_some_and(|before| {
                before.version != entry.version && before.runtime() == entry.runtime()
            })
    }

    /// How many later versions of the same package it has.
    pub fn count_later(&self, entry: &Entry) -> usize {
        let same = self
            .entries()
            .filter(|other| (&other.package, &other.arch) == (&entry.package, &entry.arch));
        same.filter(|other| deb_version::compare_versions(&other.version, &entry.version).is_gt())
            .count()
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
