//! Merges a TOML file with the shared files that it `uses` and the pin sets that it `extends`. The
//! result still knows the file and line of every value, for error messages.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Folder, SCHEMA, policy};
use crate::formats::types::Os;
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

    /// Whether the key was first defined in the top-level file, and not in one that it uses.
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

impl Document {
    pub fn load(folder: &Folder, file: &str) -> Result<Self> {
        let mut document = Self { files: Vec::new(), end: 0, combine: extend };
        document.add(folder, file, 0, &mut Vec::new())?;
        Ok(document)
    }

    /// Loads a built-in policy file, and merges the folder's own copy over it.
    pub fn load_policy(folder: &Folder, file: &str) -> Result<Self> {
        let mut document = Self { files: Vec::new(), end: 0, combine: policy::merge_with_built_in };
        document.add(&Folder::BuiltIn, file, 1, &mut Vec::new())?;
        if matches!(folder, Folder::OnDisk(..)) && folder.has(file) {
            document.add(folder, file, 0, &mut Vec::new())?;
        }
        Ok(document)
    }

    /// Loads the pin set `name`, merged over those that it extends.
    pub fn load_pin_set(folder: &Folder, name: &str) -> Result<Self> {
        let mut document = Self { files: Vec::new(), end: 0, combine: extend };
        let mut chain = vec![name.to_owned()];
        loop {
            let depth = chain.len() - 1;
            document.add(folder, &format!("pins/{}.toml", chain[depth]), depth, &mut Vec::new())?;
            let file = document.files.last().expect("the file that was just added");
            let Some(base) = file.header()?.extends else { break };
            let name = base.get_ref();
            let known = folder.pin_set_names()?;
            if !known.iter().any(|each| each.as_str() == name) {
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

    /// Adds the files that `name` uses, then `name` itself. A file that is used twice is added only
    /// the first time.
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
        let file =
            SourceFile { path, depth, padded: " ".repeat(self.end) + &text, start: self.end };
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

/// Merges for `uses`: tables are merged, arrays are appended to, and other values are replaced.
fn overlay<'a>(base: &mut DeTable<'a>, top: DeTable<'a>) {
    for (key, value) in top {
        let span = value.span();
        match (base.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(under)), DeValue::Table(over)) => overlay(under, over),
            (Some(DeValue::Array(under)), DeValue::Array(over)) => {
                for item in over {
                    under.push(item);
                }
            }
            (_, over) => drop(base.insert(key, Spanned::new(span, over))),
        }
    }
}

/// The tables that a pin set replaces as a whole. The keys of `from` describe one download, and a
/// set must be able to offer a recipe that its base lists as `unavailable`.
const REPLACED_TABLES: [&str; 2] = ["from", "unavailable"];

/// Merges for `extends`: tables other than `REPLACED_TABLES` are merged, and all other values are
/// replaced.
fn extend<'a>(base: &mut DeTable<'a>, top: DeTable<'a>) {
    for (key, value) in top {
        let span = value.span();
        let name = key.get_ref().as_ref();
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
