//! One name in a view, and the file behind it.

use std::sync::Arc;

use super::{Content, ElfBinary, PeBinary};

#[derive(Clone)]
pub struct Entry {
    pub kind: Kind,
    /// `None` where the container has not recorded it.
    pub mode: Option<u32>,
    pub owner: Option<(u64, u64)>,
}

#[derive(Clone)]
pub enum Kind {
    Folder,
    /// Hard links share one.
    File(Arc<File>),
    Symlink(String),
    Special,
}

pub struct File {
    pub size: u64,
    /// Its CRC-32. In a folder, it is computed only if another file has the same size.
    pub crc: Option<u32>,
    pub content: Content,
}

impl Entry {
    pub(super) const IMPLIED_FOLDER: Self = Self { kind: Kind::Folder, mode: None, owner: None };

    pub fn file(&self) -> Option<&File> {
        match &self.kind {
            Kind::File(file) => Some(file),
            _ => None,
        }
    }

    /// Whether it is executable, or its mode is unknown.
    pub fn may_run(&self) -> bool {
        self.mode.is_none_or(|mode| mode & 0o111 != 0)
    }
}

impl File {
    pub fn binary(&self) -> Option<&ElfBinary> {
        match &self.content {
            Content::Elf(binary) => Some(binary),
            _ => None,
        }
    }

    pub fn image(&self) -> Option<&PeBinary> {
        match &self.content {
            Content::Pe(Ok(image)) => Some(image),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }
}
