//! Reads the recipes from a folder on disk. A file that the folder lacks comes from the copy that is
//! built into the binary.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::types::Name;
use crate::sys::{Error, Result, cannot_run, files, ui};

pub(super) const BUILT_IN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/recipes.rs"));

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

    /// Whether this is a folder on disk that has the file itself.
    pub fn owns(&self, file: &str) -> bool {
        let Self::OnDisk(folder, changed) = self else { return false };
        changed.contains_key(file) || folder.join(file).is_file()
    }

    /// The folders that have this file: this one, and then the built-in one.
    pub(super) fn holders(&self, file: &str) -> Vec<&Self> {
        let own = self.owns(file).then_some(self);
        own.into_iter().chain(built_in(file).map(|_| &Self::BuiltIn)).collect()
    }

    /// Changes a file in memory.
    pub fn change(&mut self, file: &str, text: String) -> Result<()> {
        let Self::OnDisk(_, changed) = self else {
            return Err(cannot_run!("the built-in pins cannot be changed").help(
                "run `init --overlay` for a folder of your own, or name one with --recipes",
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
        !self.holders(file).is_empty()
    }

    pub(super) fn read(&self, file: &str) -> Result<Vec<u8>> {
        match self {
            Self::OnDisk(folder, changed) if self.owns(file) => match changed.get(file) {
                Some(text) => Ok(text.clone().into_bytes()),
                None => Ok(fs_err::read(folder.join(file))?),
            },
            _ => built_in(file)
                .map(<[u8]>::to_vec)
                .ok_or_else(|| cannot_run!("there is no {}", self.path(file))),
        }
    }

    /// The names that `toml_stems` finds here or among the built-in files.
    pub(super) fn all_toml_stems(&self, subfolder: &str) -> Result<BTreeSet<Name>> {
        let built_in = Self::BuiltIn.toml_stems(subfolder)?;
        Ok(self.toml_stems(subfolder)?.into_iter().chain(built_in).collect())
    }

    /// The names of this folder's own TOML files directly in `subfolder`, without their extension.
    /// Hidden files are skipped, because editors create them.
    pub(super) fn toml_stems(&self, subfolder: &str) -> Result<Vec<Name>> {
        let in_subfolder = |name: &str| name.strip_prefix(subfolder).map(str::to_owned);
        let names: BTreeSet<String> = match self {
            Self::OnDisk(folder, changed) => {
                let path = folder.join(subfolder);
                let saved = if path.is_dir() { files::list(&path)? } else { Vec::new() };
                changed.keys().filter_map(|name| in_subfolder(name)).chain(saved).collect()
            }
            Self::BuiltIn => BUILT_IN.iter().filter_map(|(name, _)| in_subfolder(name)).collect(),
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

pub(super) fn built_in(file: &str) -> Option<&'static [u8]> {
    BUILT_IN.iter().find(|(name, _)| *name == file).map(|(_, bytes)| *bytes)
}
