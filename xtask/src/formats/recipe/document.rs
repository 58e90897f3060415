//! A TOML file, the shared files that it `uses` and the pin sets that it `extends`, read as one
//! document that still knows the file and line of every value.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Folder, SCHEMA, policy_layers};
use crate::formats::types::Os;
use crate::sys::error::choices;
use crate::sys::{Error, Result};

/// Files in the order in which they are laid over each other.
pub struct Document {
    files: Vec<File>,
    /// Where the next file's spans start.
    end: usize,
    /// Lays the files of one depth over those below.
    combine: for<'a> fn(&mut DeTable<'a>, DeTable<'a>),
}

struct File {
    path: String,
    /// How many times `extends` was followed to reach it.
    depth: usize,
    /// `start` spaces, then the text, so that no two files share a span.
    padded: String,
    start: usize,
}

/// The keys that say how a file is read.
#[derive(serde::Deserialize)]
struct Header {
    schema: Option<Spanned<i64>>,
    #[serde(default)]
    uses: Vec<Spanned<String>>,
    extends: Option<Spanned<String>>,
}

/// Where each key was written, for faults that only show once values are put together.
#[derive(Debug, Clone, Default)]
pub struct Places(BTreeMap<String, String>);

impl Places {
    /// An error about a dotted key, or else about the nearest table above it that was written.
    pub fn error(&self, key: &str, cause: impl Display) -> Error {
        self.locate(key, Error::cannot_run(cause))
    }

    /// Whether the key was first written in the file that was asked for, and not in one that it uses.
    pub fn is_in_own_file(&self, key: &str) -> bool {
        let file = self.0.get(key).and_then(|place| place.rsplit_once(':'));
        file.is_some_and(|(file, _)| self.0.get("").is_some_and(|own| own == file))
    }

    pub fn locate(&self, key: &str, error: Error) -> Error {
        let tables = key.rmatch_indices('.').map(|(dot, _)| &key[..dot]);
        let place = [key].into_iter().chain(tables).chain([""]).find_map(|key| self.0.get(key));
        error.within(format!("{}: `{key}`", place.map_or("recipes", String::as_str)))
    }
}

impl Document {
    pub fn load(folder: &Folder, file: &str) -> Result<Self> {
        let mut document = Self { files: Vec::new(), end: 0, combine: extend };
        document.add(folder, file, 0, &mut Vec::new())?;
        Ok(document)
    }

    /// The built-in policy file, with the folder's own laid over it.
    pub fn load_policy(folder: &Folder, file: &str) -> Result<Self> {
        let mut document = Self { files: Vec::new(), end: 0, combine: policy_layers::lay_over };
        document.add(&Folder::BuiltIn, file, 1, &mut Vec::new())?;
        if matches!(folder, Folder::OnDisk(..)) && folder.has(file) {
            document.add(folder, file, 0, &mut Vec::new())?;
        }
        Ok(document)
    }

    /// The pin set `name`, laid over those that it extends.
    pub fn load_pin_set(folder: &Folder, name: &str) -> Result<Self> {
        let mut document = Self { files: Vec::new(), end: 0, combine: extend };
        let mut chain = vec![name.to_owned()];
        loop {
            let depth = chain.len() - 1;
            document.add(folder, &format!("pins/{}.toml", chain[depth]), depth, &mut Vec::new())?;
            let file = document.files.last().expect("the file that was just added");
            let Some(base) = file.header()?.extends else { break };
            let (name, known) = (base.get_ref(), folder.pin_set_names()?);
            if !known.iter().any(|each| **each == **name) {
                let error = file.error(base.span(), &format!("there is no pin set `{name}`"));
                return Err(error.help(choices(name, known)));
            }
            if chain.contains(name) {
                let cause = format!("`extends` makes a loop: {} -> {name}", chain.join(" -> "));
                return Err(file
                    .error(base.span(), &cause)
                    .help("remove `extends` from one of them"));
            }
            chain.push(name.clone());
        }
        document.files.sort_by_key(|file| Reverse(file.depth));
        Ok(document)
    }

    /// Adds what `name` uses, then `name`. A file that is used twice counts once, the first time.
    fn add(
        &mut self,
        folder: &Folder,
        name: &str,
        depth: usize,
        seen: &mut Vec<String>,
    ) -> Result<()> {
        if seen.iter().any(|each| each == name) {
            return Ok(());
        }
        seen.push(name.to_owned());
        let path = folder.path(name).into_string();
        let text = folder.read_text(name)?;
        let file = File { path, depth, padded: " ".repeat(self.end) + &text, start: self.end };
        self.end = file.padded.len() + 1;
        for used in file.header()?.uses {
            let shared = format!("shared/{}.toml", used.get_ref());
            if !folder.has(&shared) {
                let error =
                    file.error(used.span(), &format!("there is no {}", folder.path(&shared)));
                return Err(error.help(choices(used.get_ref(), folder.toml_stems("shared/")?)));
            }
            self.add(folder, &shared, depth, seen)?;
        }
        self.files.push(file);
        Ok(())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<(T, Places)> {
        self.merge(None)
    }

    /// In each file, the table that is named after `os` is laid over the rest.
    pub fn parse_for<T: DeserializeOwned>(&self, os: Os) -> Result<(T, Places)> {
        self.merge(Some(os))
    }

    fn merge<T: DeserializeOwned>(&self, os: Option<Os>) -> Result<(T, Places)> {
        let mut merged = DeTable::new();
        for files in self.files.chunk_by(|a, b| a.depth == b.depth) {
            let mut layer = DeTable::new();
            for file in files {
                file.lay_over(&mut layer, os)?;
            }
            (self.combine)(&mut merged, layer);
        }
        let own = self.files.last().expect("the file that was asked for");
        let mut places = Places([(String::new(), own.path.clone())].into());
        self.record(&merged, "", &mut places);
        let whole = own.start..own.start;
        let parsed =
            T::deserialize(toml::de::Deserializer::from(Spanned::new(whole.clone(), merged)));
        parsed.map(|value| (value, places)).map_err(|error| {
            let span = error.span().unwrap_or(whole);
            self.file_at(span.start).unwrap_or(own).serde_error(span, error.message())
        })
    }

    fn file_at(&self, offset: usize) -> Option<&File> {
        self.files.iter().find(|file| (file.start..=file.padded.len()).contains(&offset))
    }

    fn record(&self, table: &DeTable, prefix: &str, places: &mut Places) {
        for (key, value) in table {
            let key = format!("{prefix}{}", key.get_ref());
            if let Some(file) = self.file_at(value.span().start) {
                let line = file.padded[..value.span().start].matches('\n').count() + 1;
                places.0.insert(key.clone(), format!("{}:{line}", file.path));
            }
            if let DeValue::Table(inner) = value.get_ref() {
                self.record(inner, &format!("{key}."), places);
            }
        }
    }
}

/// Tables merge, arrays grow, and any other value is replaced.
fn overlay<'a>(base: &mut DeTable<'a>, top: DeTable<'a>) {
    for (key, value) in top {
        let span = value.span();
        match (base.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(under)), DeValue::Table(over)) => overlay(under, over),
            (Some(DeValue::Array(under)), DeValue::Array(over)) => {
                over.into_iter().for_each(|item| under.push(item))
            }
            (_, over) => drop(base.insert(key, Spanned::new(span, over))),
        }
    }
}

/// Tables that a pin set replaces whole: the keys of `from` describe one download, and a set must
/// be able to offer a recipe that its base lacks.
const REPLACED_TABLES: [&str; 2] = ["from", "unavailable"];

/// Other tables merge, and any other value is replaced.
fn extend<'a>(base: &mut DeTable<'a>, top: DeTable<'a>) {
    for (key, value) in top {
        let (span, name) = (value.span(), key.get_ref().as_ref());
        match (base.get_mut(name).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(under)), DeValue::Table(over))
                if !REPLACED_TABLES.contains(&name) =>
            {
                extend(under, over)
            }
            (_, over) => drop(base.insert(key, Spanned::new(span, over))),
        }
    }
}

impl File {
    fn lay_over<'a>(&'a self, base: &mut DeTable<'a>, os: Option<Os>) -> Result<()> {
        let mut table = self.table()?;
        table.remove("schema");
        table.remove("uses");
        let mut for_os = DeTable::new();
        for system in [Os::Linux, Os::Windows].into_iter().filter(|_| os.is_some()) {
            match table
                .remove(system.to_string().as_str())
                .map(|value| (value.span(), value.into_inner()))
            {
                Some((_, DeValue::Table(own))) if Some(system) == os => for_os = own,
                Some((_, DeValue::Table(_))) | None => {}
                Some((span, _)) => {
                    return Err(self.error(span, &format!("`{system}` must be a table")));
                }
            }
        }
        overlay(base, table);
        overlay(base, for_os);
        Ok(())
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
