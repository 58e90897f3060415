//! Reads the recipes from a folder on disk, or from the copy that is built into the binary.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::types::Name;
use crate::sys::{Error, Result, cannot_run, files, ui};

const BUILT_IN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/recipes.rs"));

#[derive(Debug, Clone)]
pub enum Folder {
    /// The folder, and the new text of each file that `lock` has changed but not yet saved.
    OnDisk(Utf8PathBuf, BTreeMap<String, String>),
    BuiltIn,
}

impl Folder {
    /// The named folder, else `./recipes`, else the built-in copy.
    pub fn locate(named: Option<&Utf8Path>) -> Result<Self> {
        match named {
            Some(folder) if folder.is_dir() => Ok(Self::OnDisk(folder.to_owned(), BTreeMap::new())),
            Some(folder) => Err(cannot_run!("there is no folder {folder}")
                .help("give --recipes the folder that holds the recipes and pins/")),
            None if Utf8Path::new("recipes").is_dir() => {
                Ok(Self::OnDisk("recipes".into(), BTreeMap::new()))
            }
            None => Ok(Self::BuiltIn),
        }
    }

    /// Writes the built-in recipes to `folder`. It fails, before writing anything, if a file exists
    /// with different contents.
    pub fn write_built_in(folder: &Utf8Path) -> Result<()> {
        let is_changed = |(name, bytes): &&(&str, &[u8])| {
            folder.join(name).exists()
                && fs_err::read(folder.join(name)).ok().as_deref() != Some(*bytes)
        };
        if let Some((name, _)) = BUILT_IN.iter().find(is_changed) {
            return Err(cannot_run!(
                "{} already exists, and differs from the built-in file",
                folder.join(name)
            )
            .help("name another folder, and compare the two"));
        }
        BUILT_IN.iter().try_for_each(|(name, bytes)| files::write(&folder.join(name), bytes))
    }

    /// The folder that holds `recipes/`, and `submodules/` beside it.
    pub fn checkout(&self) -> Option<Utf8PathBuf> {
        let Self::OnDisk(folder, _) = self else { return None };
        folder.canonicalize_utf8().ok()?.parent().map(Utf8Path::to_owned)
    }

    /// The path of a file, or for a built-in one its name in messages.
    pub fn path(&self, file: &str) -> Utf8PathBuf {
        match self {
            Self::OnDisk(folder, _) => folder.join(file),
            Self::BuiltIn => Utf8Path::new("<built-in>").join(file),
        }
    }

    /// Changes a file in memory.
    pub fn change(&mut self, file: &str, text: String) -> Result<()> {
        let Self::OnDisk(_, changed) = self else {
            return Err(cannot_run!("the built-in pins cannot be changed").help(
                "run `init` for a copy of the recipes, or name a folder of them with --recipes",
            ));
        };
        changed.insert(file.to_owned(), text);
        Ok(())
    }

    /// The path and the new text of each file that was changed.
    pub fn changes(&self) -> Vec<(Utf8PathBuf, String)> {
        let Self::OnDisk(folder, changed) = self else { return Vec::new() };
        changed.iter().map(|(file, text)| (folder.join(file), text.clone())).collect()
    }

    pub fn read_text(&self, file: &str) -> Result<String> {
        files::text(&self.read(file)?)
            .map_err(|cause| Error::cannot_run(cause).within(self.path(file)))
    }

    pub(super) fn has(&self, file: &str) -> bool {
        match self {
            Self::OnDisk(_, changed) => changed.contains_key(file) || self.path(file).is_file(),
            Self::BuiltIn => BUILT_IN.iter().any(|(name, _)| *name == file),
        }
    }

    pub(super) fn read(&self, file: &str) -> Result<Vec<u8>> {
        match self {
            Self::OnDisk(_, changed) => match changed.get(file) {
                Some(text) => Ok(text.clone().into_bytes()),
                None => Ok(fs_err::read(self.path(file))?),
            },
            Self::BuiltIn => {
                let found = BUILT_IN.iter().find(|(name, _)| *name == file);
                found
                    .map(|(_, bytes)| bytes.to_vec())
                    .ok_or_else(|| cannot_run!("there is no {}", self.path(file)))
            }
        }
    }

    /// The names of the TOML files directly in `subfolder`, without their extension. Hidden files
    /// are skipped, because editors create them.
    pub(super) fn toml_stems(&self, subfolder: &str) -> Result<Vec<Name>> {
        let names = match self {
            Self::OnDisk(..) if !self.path(subfolder).is_dir() => Vec::new(),
            Self::OnDisk(..) => files::list(&self.path(subfolder))?,
            Self::BuiltIn => BUILT_IN
                .iter()
                .filter_map(|(name, _)| name.strip_prefix(subfolder))
                .map(str::to_owned)
                .collect(),
        };
        let visible = names.iter().filter(|name| !name.contains('/') && !name.starts_with('.'));
        let mut stems = Vec::new();
        for stem in visible.filter_map(|name| name.strip_suffix(".toml")) {
            match stem.parse() {
                Ok(name) => stems.push(name),
                // One badly named file must not block the use of all the others.
                Err(cause) => ui::warn_once(format!("{stem}.toml is left out: {cause}; rename it")),
            }
        }
        Ok(stems)
    }
}
