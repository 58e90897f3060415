//! Recipes, pin sets and policy files, as users write them.

mod deb;
mod definition;
mod document;
mod folder;
mod gpus;
mod init;
mod input;
mod merge;
mod pins;
mod policy;
mod python;
mod rocm;
pub mod schema;
mod smoke;
mod versions;

use itertools::Itertools;

pub use self::deb::*;
pub use self::definition::*;
use self::document::Document;
pub use self::document::{KeyLocations, Location};
pub use self::folder::Folder;
pub use self::gpus::*;
pub use self::input::*;
pub use self::merge::{APPENDED_LISTS, REPLACED_TABLES};
pub use self::pins::{Origin, Pin, PinSet};
pub use self::policy::*;
pub use self::python::{WheelLock, *};
pub use self::rocm::*;
pub use self::smoke::*;
pub use self::versions::Versions;
use super::types::{InnerPath, Name, Os};
use crate::sys::{Error, Result, cannot_run, files};

/// The `schema` of every TOML file in `recipes/`.
const SCHEMA: i64 = 1;

/// A pin set with this name is used when none is named.
const DEFAULT_PINS: &str = "default";

impl Folder {
    /// The folder's own recipes, or the built-in ones if it has none.
    pub fn recipe_names(&self) -> Result<Vec<Name>> {
        let own = self.toml_stems("")?;
        if own.is_empty() { Self::BuiltIn.toml_stems("") } else { Ok(own) }
    }

    /// The folder's own pin sets.
    pub fn pin_set_names(&self) -> Result<Vec<Name>> {
        self.toml_stems("pins/")
    }

    pub fn default_pins(&self) -> &'static str {
        if self.owns(&format!("pins/{DEFAULT_PINS}.toml")) { DEFAULT_PINS } else { "release" }
    }

    /// Reads a recipe for `os`, merged with the files that it uses.
    pub fn recipe(&self, name: &str, os: Os) -> Result<(Recipe, KeyLocations)> {
        let known = self.all_toml_stems("")?;
        if !known.iter().any(|each| each == name) {
            return Err(Error::unknown("recipe", name, known));
        }
        Document::load(self, &format!("{name}.toml"))?.parse_for(os)
    }

    pub fn for_windows(&self, recipe: &str) -> Result<When> {
        Ok(self.recipe(recipe, Os::Linux)?.0.for_windows)
    }

    pub fn pin_set(&self, name: &str) -> Result<PinSet> {
        let known = self.all_toml_stems("pins/")?;
        let found = known.iter().find(|each| each.as_str() == name);
        let name = found.ok_or_else(|| Error::unknown("pin set", name, &known))?;
        let (mut document, files) = Document::load_pin_set(self, name)?;
        let (mut set, locations): (PinSet, _) = document.parse()?;
        while document.remove_top() {
            set.note_patches_of(document.parse()?.0);
        }
        let lineage = files.iter().filter_map(|file| file.stem().parse().ok()).dedup().collect();
        Ok(PinSet { name: name.clone(), lineage, files, locations, ..set })
    }

    /// The files of version ranges that a pin names.
    pub fn versions(&self, pin: &Pin) -> Result<Vec<Versions>> {
        let read = |name: &Name| {
            let file = format!("pins/versions/{name}.toml");
            if !self.has(&file) {
                let known = self.all_toml_stems("pins/versions/")?;
                return Err(Error::unknown("file of pins/versions/", name, known));
            }
            let (versions, locations): (Versions, _) = Document::load(self, &file)?.parse()?;
            versions.check().map_err(|cause| {
                locations.error("ranges", cause).help("list the ranges in order, oldest first")
            })?;
            Ok(Versions { path: self.path(&file).into_string(), ..versions })
        };
        pin.versions.iter().map(read).collect()
    }

    pub fn patch(&self, name: &Name) -> Result<Vec<u8>> {
        self.read(&format!("patches/{name}"))
    }

    /// Reads a file that a recipe puts into a package. A symlink must not lead out of the folder,
    /// because the file is published.
    pub fn package_file(&self, file: &InnerPath) -> Result<Vec<u8>> {
        if self.owns(file)
            && !files::canonical(self.path(file))?.starts_with(files::canonical(self.path("."))?)
        {
            return Err(cannot_run!("{} leads out of the folder of recipes", self.path(file))
                .help("copy the file into that folder"));
        }
        self.read(file).map_err(|error| error.or_help("name a file in the folder of recipes"))
    }

    pub fn wheel_lock(&self, file: &str) -> Result<Option<WheelLock>> {
        if !self.has(file) {
            return Ok(None);
        }
        let text = files::text(&self.read(file)?).map_err(|cause| format!(" {cause}"));
        text.and_then(|text| WheelLock::parse(&text)).map(Some).map_err(|cause| {
            cannot_run!("{}:{cause}", self.path(file)).help("delete it, and run `lock --resolve`")
        })
    }

    pub fn policy(&self) -> Result<Policy> {
        let mut libraries: Libraries = self.policy_file("libraries")?;
        for soname in libraries.host.iter().flat_map(|library| &library.sonames) {
            let file = format!("policy/symbols/{soname}.txt");
            if self.has(&file) {
                let text = self.read_text(&file)?;
                let names = text.split_whitespace().map(str::to_owned).collect();
                libraries.symbol_lists.insert(soname.to_string(), names);
            }
        }
        let stable_abi = Self::BuiltIn.read_text("policy/symbols/abi3.txt")?;
        let row = |line: &str| {
            line.split_once(" 3.")
                .and_then(|(name, minor)| Some((name.to_owned(), minor.parse().ok()?)))
        };
        libraries.stable_abi = stable_abi.lines().filter_map(row).collect();
        Ok(Policy {
            libraries,
            packages: self.policy_file("packages")?,
            gpus: self.policy_file("gpus")?,
            runtime: self.policy_file("runtime")?,
            rocm: self.policy_file("rocm")?,
            runners: self.policy_file("runners")?,
            windows: self.policy_file("windows")?,
        })
    }

    fn policy_file<T: serde::de::DeserializeOwned>(&self, stem: &str) -> Result<T> {
        Ok(Document::load_policy(self, &format!("policy/{stem}.toml"))?.parse()?.0)
    }
}
