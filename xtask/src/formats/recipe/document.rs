//! Merges a TOML file with the files that it `uses` and the pin sets that it `extends`. The
//! result still knows the file and line of every value, for error messages.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::merge::{self, extend, overlay};
use super::{Folder, SCHEMA, policy};
use crate::formats::types::{Name, Os};
use crate::sys::error::choices;
use crate::sys::{Error, Result};

/// The files to merge. Later ones override earlier ones.
pub struct Document {
    files: Vec<SourceFile>,
    /// Where the next file's spans start.
    end: usize,
    /// Merges the files of one depth over those that they extend.
    combine: for<'a> fn(&mut DeTable<'a>, DeTable<'a>),
}

struct SourceFile {
    path: String,
    /// How many times `extends` was followed to reach it.
    depth: usize,
    /// `start` spaces, then the text, so that no two files share a span.
    padded: String,
    start: usize,
}

/// The keys that control how a file is loaded.
#[derive(serde::Deserialize)]
struct Header {
    schema: Option<Spanned<i64>>,
    #[serde(default)]
    uses: Vec<Spanned<String>>,
    extends: Option<Spanned<String>>,
}

/// The file and line of each dotted key, for errors that are found only after parsing.
#[derive(Debug, Clone, Default)]
pub struct KeyLocations(BTreeMap<String, String>);

impl KeyLocations {
    /// Creates an error that points to a key's file and line.
    pub fn error(&self, key: &str, cause: impl Display) -> Error {
        self.locate(key, Error::cannot_run(cause))
    }

    /// Whether the key is set in the top-level file, and not only in one that it uses.
    pub fn is_in_own_file(&self, key: &str) -> bool {
        let file = self.0.get(key).and_then(|location| location.rsplit_once(':'));
        file.is_some_and(|(file, _)| self.0.get("").is_some_and(|own| own == file))
    }

    /// Prefixes `error` with a key's file and line, or those of its nearest enclosing table if the
    /// key was not written.
    pub fn locate(&self, key: &str, error: Error) -> Error {
        let tables = key.rmatch_indices('.').map(|(dot, _)| &key[..dot]);
        let location = [key].into_iter().chain(tables).chain([""]).find_map(|key| self.0.get(key));
        error.within(format!("{}: `{key}`", location.map_or("recipes", String::as_str)))
    }
}

/// A file, and whether it is the folder's own or the built-in one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    pub is_own: bool,
}

impl Location {
    /// The first of `candidates` that exists, with the folder's own file before the built-in one.
    /// `user` is skipped, so a file that names itself gets the built-in file of its name.
    fn find(folder: &Folder, candidates: &[String], user: Option<&Self>) -> Option<Self> {
        let mut all = Vec::new();
        for file in candidates {
            for holder in folder.holders(file) {
                all.push(Self { file: file.clone(), is_own: holder.owns(file) });
            }
        }
        all.iter().find(|each| Some(*each) != user).or(all.first()).cloned()
    }

    fn of(folder: &Folder, file: &str) -> Self {
        Self { file: file.to_owned(), is_own: folder.owns(file) }
    }

    pub fn holder<'a>(&self, folder: &'a Folder) -> &'a Folder {
        if self.is_own { folder } else { &Folder::BuiltIn }
    }

    /// The file's name without its folder and extension.
    pub fn stem(&self) -> &str {
        camino::Utf8Path::new(&self.file).file_stem().unwrap_or_default()
    }
}

impl Document {
    pub fn load(folder: &Folder, file: &str) -> Result<Self> {
        let mut document = Self { files: Vec::new(), end: 0, combine: extend };
        document.add(folder, &[Location::of(folder, file)], 0, &mut Vec::new())?;
        Ok(document)
    }

    /// Loads a built-in policy file, and merges the folder's own copy over it.
    pub fn load_policy(folder: &Folder, file: &str) -> Result<Self> {
        let mut document = Self { files: Vec::new(), end: 0, combine: policy::merge_with_built_in };
        for (depth, holder) in folder.holders(file).into_iter().enumerate().rev() {
            document.add(folder, &[Location::of(holder, file)], depth, &mut Vec::new())?;
        }
        Ok(document)
    }

    /// Loads the pin set `name`, merged over those that it extends. Returns their files too, nearest
    /// first.
    pub fn load_pin_set(folder: &Folder, name: &str) -> Result<(Self, Vec<Location>)> {
        let path = |name: &str| format!("pins/{name}.toml");
        let mut document = Self { files: Vec::new(), end: 0, combine: extend };
        let mut chain = vec![Location::of(folder, &path(name))];
        loop {
            let depth = chain.len() - 1;
            document.add(folder, &chain[depth..], depth, &mut Vec::new())?;
            let file = document.files.last().expect("the file that was just added");
            let Some(base) = file.header()?.extends else { break };
            let name = base.get_ref();
            let found = Location::find(folder, &[path(name)], chain.last());
            let Some(found) = found.filter(|_| name.parse::<Name>().is_ok()) else {
                let error = file.error(base.span(), &format!("there is no pin set `{name}`"));
                return Err(error.help(choices(name, folder.all_toml_stems("pins/")?)));
            };
            if chain.contains(&found) {
                return Err(file.loop_error("extends", &chain, &base));
            }
            chain.push(found);
        }
        document.files.sort_by_key(|file| std::cmp::Reverse(file.depth));
        Ok((document, chain))
    }

    /// Removes the topmost pin set. Returns false if that leaves none.
    pub fn remove_top(&mut self) -> bool {
        let top = self.files.last().map(|file| file.depth);
        self.files.retain(|file| Some(file.depth) != top);
        !self.files.is_empty()
    }

    /// Adds the files that the last of `chain` uses, and then that file. Each other file of `chain`
    /// uses the next. A file that is used twice is added only the first time.
    fn add(
        &mut self,
        folder: &Folder,
        chain: &[Location],
        depth: usize,
        seen: &mut Vec<Location>,
    ) -> Result<()> {
        let location = chain.last().expect("the file to add");
        if seen.contains(location) {
            return Ok(());
        }
        seen.push(location.clone());
        let holder = location.holder(folder);
        let path = holder.path(&location.file).into_string();
        let text = holder.read_text(&location.file)?;
        let file =
            SourceFile { path, depth, padded: " ".repeat(self.end) + &text, start: self.end };
        self.end = file.padded.len() + 1;
        for used in file.header()?.uses {
            let name = used.get_ref();
            let candidates = [format!("shared/{name}.toml"), format!("{name}.toml")];
            let Some(found) = Location::find(folder, &candidates, Some(location)) else {
                let [shared, recipe] = candidates.map(|file| folder.path(&file));
                let error = file.error(used.span(), &format!("there is no {shared} or {recipe}"));
                let mut known = folder.all_toml_stems("shared/")?;
                known.extend(folder.all_toml_stems("")?);
                return Err(error.help(choices(name, known)));
            };
            if chain.contains(&found) {
                return Err(file.loop_error("uses", chain, &used));
            }
            self.add(folder, &[chain, &[found]].concat(), depth, seen)?;
        }
        self.files.push(file);
        Ok(())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<(T, KeyLocations)> {
        self.merge(None)
    }

    /// Parses the document for `os`. In each file, that system's table is merged over the other
    /// keys.
    pub fn parse_for<T: DeserializeOwned>(&self, os: Os) -> Result<(T, KeyLocations)> {
        self.merge(Some(os))
    }

    fn merge<T: DeserializeOwned>(&self, os: Option<Os>) -> Result<(T, KeyLocations)> {
        let mut merged = DeTable::new();
        for files in self.files.chunk_by(|a, b| a.depth == b.depth) {
            let mut layer = DeTable::new();
            for file in files {
                file.merge_into(&mut layer, os)?;
            }
            (self.combine)(&mut merged, layer);
        }
        let own = self.files.last().expect("the file that was asked for");
        let mut locations = KeyLocations([(String::new(), own.path.clone())].into());
        self.record(&merged, "", &mut locations);
        let whole = own.start..own.start;
        let parsed =
            T::deserialize(toml::de::Deserializer::from(Spanned::new(whole.clone(), merged)));
        parsed.map(|value| (value, locations)).map_err(|error| {
            let span = error.span().unwrap_or(whole);
            self.file_at(span.start).unwrap_or(own).serde_error(span, error.message())
        })
    }

    fn file_at(&self, offset: usize) -> Option<&SourceFile> {
        self.files.iter().find(|file| (file.start..=file.padded.len()).contains(&offset))
    }

    fn record(&self, table: &DeTable, prefix: &str, locations: &mut KeyLocations) {
        for (key, value) in table {
            let key = format!("{prefix}{}", key.get_ref());
            if let Some(file) = self.file_at(value.span().start) {
                let line = file.padded[..value.span().start].matches('\n').count() + 1;
                locations.0.insert(key.clone(), format!("{}:{line}", file.path));
            }
            if let DeValue::Table(inner) = value.get_ref() {
                self.record(inner, &format!("{key}."), locations);
            }
        }
    }
}

impl SourceFile {
    fn merge_into<'a>(&'a self, base: &mut DeTable<'a>, os: Option<Os>) -> Result<()> {
        let mut table = self.table()?;
        table.remove("schema");
        table.remove("uses");
        if os.is_none() {
            overlay(base, table);
            return Ok(());
        }
        let mut for_os = DeTable::new();
        for system in [Os::Linux, Os::Windows] {
            let Some(value) = table.remove(system.to_string().as_str()) else { continue };
            let span = value.span();
            let DeValue::Table(keys) = value.into_inner() else {
                return Err(self.error(span, &format!("`{system}` must be a table")));
            };
            if Some(system) == os {
                for_os = keys;
            }
        }
        for keys in [table, for_os] {
            merge::recipe(base, keys).map_err(|(span, cause)| {
                self.error(span, &cause).help(
                    "`crossdock init DIR` writes the built-in files, which show what is inherited; \
                     what only one system has is removed under [linux] or [windows]",
                )
            })?;
        }
        Ok(())
    }

    fn loop_error(&self, key: &str, chain: &[Location], last: &Spanned<String>) -> Error {
        let names = chain.iter().map(Location::stem).join(" -> ");
        self.error(last.span(), &format!("`{key}` makes a loop: {names} -> {}", last.get_ref()))
            .help(format!("remove it from the `{key}` of one of them"))
    }

    fn table(&self) -> Result<DeTable<'_>> {
        let parsed = DeTable::parse(&self.padded).map(Spanned::into_inner);
        parsed.map_err(|error| self.error(error.span().unwrap_or_default(), error.message()))
    }

    /// Reads the header, and checks the file's `schema`.
    fn header(&self) -> Result<Header> {
        let header: Header = toml::from_str(&self.padded)
            .map_err(|error| self.error(error.span().unwrap_or_default(), error.message()))?;
        match &header.schema {
            Some(schema) if *schema.get_ref() == SCHEMA => Ok(header),
            Some(other) => Err(self
                .error(other.span(), &format!("this crossdock reads schema {SCHEMA}"))
                .help("upgrade crossdock")),
            None => Err(self
                .error(0..0, "the file has no `schema`")
                .help(format!("start it with `schema = {SCHEMA}`"))),
        }
    }

    /// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a suggestion.
    fn serde_error(&self, span: Range<usize>, message: &str) -> Error {
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        match quoted.split_first() {
            Some((name, known)) if message.starts_with("unknown ") => {
                let what = if message.starts_with("unknown field") { "key" } else { "value" };
                self.error(span, &format!("unknown {what} `{name}`")).help(choices(name, known))
            }
            _ => self.error(span, &message.replace("missing field", "missing key")),
        }
    }

    fn error(&self, span: Range<usize>, cause: &str) -> Error {
        let text = &self.padded[self.start..];
        let inside = |offset: usize| text.floor_char_boundary(offset.saturating_sub(self.start));
        let snippet = Snippet::source(text)
            .path(&self.path)
            .annotation(AnnotationKind::Primary.span(inside(span.start)..inside(span.end)));
        let rendered =
            Renderer::plain().render(&[Level::ERROR.primary_title(cause).element(snippet)]);
        Error::cannot_run(rendered.trim_start_matches("error: "))
    }
}
