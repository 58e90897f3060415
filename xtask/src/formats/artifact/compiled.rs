//! What the checks ask of a program or library in the same way on Linux and on Windows.

use std::collections::BTreeSet;

use super::{ElfBinary, File, FileType, PeBinary, View};
use crate::formats::binary::code::Code;
use crate::formats::binary::pe::Symbol;
use crate::formats::types::{Arch, Os};

/// A valid program or library for the view's system.
#[derive(Clone, Copy)]
pub enum Compiled<'a> {
    Elf(&'a ElfBinary),
    Pe(&'a PeBinary),
}

impl<'a> Compiled<'a> {
    fn of(file: &'a File, os: Os) -> Option<Self> {
        match (&file.content, os) {
            (FileType::Elf(binary), Os::Linux) => Some(Self::Elf(binary)),
            (FileType::Pe(Ok(image)), Os::Windows) => Some(Self::Pe(image)),
            _ => None,
        }
    }

    pub fn arch(self) -> Option<Arch> {
        match self {
            Self::Elf(binary) => binary.elf.identity.arch(),
            Self::Pe(image) => image.pe.arch(),
        }
    }

    pub fn code(self) -> &'a Code {
        match self {
            Self::Elf(binary) => &binary.code,
            Self::Pe(image) => &image.code,
        }
    }

    /// The libraries and data folders that its strings name.
    pub fn strings(self) -> &'a BTreeSet<String> {
        match self {
            Self::Elf(binary) => &binary.strings,
            Self::Pe(image) => &image.strings,
        }
    }

    pub fn has_fat_binaries(self) -> bool {
        let gpu = match self {
            Self::Elf(binary) => &binary.gpu,
            Self::Pe(image) => &image.gpu,
        };
        gpu.as_ref().is_ok_and(|gpu| !gpu.fat_binaries.is_empty())
    }

    /// The names of the libraries that it links.
    pub fn needed(self) -> Vec<&'a str> {
        match self {
            Self::Elf(binary) => binary.elf.dynamic.needed.iter().map(String::as_str).collect(),
            Self::Pe(image) => image.pe.libraries.iter().map(|each| each.name.as_str()).collect(),
        }
    }

    pub fn defines(self, name: &str) -> bool {
        match self {
            Self::Elf(binary) => binary.elf.dynamic.defines(name),
            Self::Pe(image) => image.pe.exports.get(&Symbol::Name(name.to_owned())).is_some(),
        }
    }

    pub fn imports(self, name: &str) -> bool {
        match self {
            Self::Elf(binary) => binary.elf.dynamic.imports_any(&[name]),
            Self::Pe(image) => image.pe.libraries.iter().any(|library| library.has(name)),
        }
    }
}

impl View {
    pub fn compiled(&self) -> impl Iterator<Item = (&str, Compiled<'_>)> {
        self.files().filter_map(|(path, file)| Some((path, Compiled::of(file, self.os)?)))
    }

    /// Whether it has a program or a library, for any system or CPU.
    pub fn has_compiled_files(&self) -> bool {
        self.files().any(|(_, file)| match &file.content {
            FileType::Elf(_)
            | FileType::Pe(_)
            | FileType::OtherSystem(_)
            | FileType::Malformed(_) => true,
            FileType::Foreign(identity, _) => !identity.is_device_code(),
            _ => false,
        })
    }

    pub fn compiled_at(&self, path: &str) -> Option<Compiled<'_>> {
        Compiled::of(self.file_at(path)?, self.os)
    }
}
