//! What goes into an archive: sorted names, and nothing of the machine that they came from.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use super::{Content, Members, Walk};
use crate::sys::{Result, cannot_run, files, platform};

#[derive(Debug, Clone, Default)]
pub struct Tree {
    /// Paths compare by component, so each folder is followed at once by all that it holds.
    nodes: BTreeMap<Utf8PathBuf, Node>,
}

#[derive(Debug, Clone)]
pub enum Node {
    Folder,
    File {
        content: Content,
        executable: bool,
    },
    Symlink {
        target: String,
    },
    /// Another name of an earlier file. Only a tar holds one.
    HardLink {
        target: String,
        executable: bool,
    },
}

impl Tree {
    /// Everything under `folder`. Symlinks stay symlinks.
    pub fn scan(folder: &Utf8Path) -> Result<Self> {
        Ok(Self { nodes: Walk { folder, top: "" }.each().collect::<Result<_>>()? })
    }

    /// Adds a node and the folders above it.
    pub fn insert(&mut self, name: impl AsRef<Utf8Path>, node: Node) {
        let name = name.as_ref();
        for folder in name.ancestors().skip(1).take_while(|folder| *folder != "") {
            if self.nodes.contains_key(folder) {
                break;
            }
            self.nodes.insert(folder.to_owned(), Node::Folder);
        }
        self.nodes.insert(name.to_owned(), node);
    }

    /// The same tree, moved into the folder `top`.
    pub fn under(&self, top: &str) -> Self {
        if top.is_empty() {
            return self.clone();
        }
        let mut moved = Self::default();
        moved.insert(top, Node::Folder);
        moved
            .nodes
            .extend(self.iter().map(|(name, node)| (Utf8Path::new(top).join(name), node.clone())));
        moved
    }

    pub fn get(&self, name: &Utf8Path) -> Option<&Node> {
        self.nodes.get(name)
    }

    pub fn retain(&mut self, keep: impl Fn(&Utf8Path) -> bool) {
        self.nodes.retain(|name, _| keep(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Utf8Path, &Node)> {
        self.nodes.iter().map(|(name, node)| (name.as_path(), node))
    }

    pub fn files(&self) -> impl Iterator<Item = (&Utf8Path, &Content)> {
        self.iter().filter_map(|(name, node)| Some((name, node.content()?)))
    }

    /// The bytes of all files together.
    pub fn size(&self) -> u64 {
        self.files().map(|(_, content)| content.size()).sum()
    }
}

impl Node {
    pub fn on_disk(path: &Utf8Path) -> Result<Self> {
        let metadata = fs::symlink_metadata(path)?;
        if metadata.is_dir() {
            Ok(Self::Folder)
        } else if metadata.is_symlink() {
            Ok(Self::Symlink { target: files::utf8(fs::read_link(path)?)?.into_string() })
        } else if metadata.is_file() {
            let content =
                Content::OnDisk { path: path.to_owned(), size: metadata.len(), edits: Vec::new() };
            Ok(Self::File { content, executable: platform::mode(&metadata) & 0o100 != 0 })
        } else {
            Err(cannot_run!("{path} is a device, socket or pipe")
                .help("remove it; archives hold files, folders and symlinks"))
        }
    }

    pub fn data(bytes: impl Into<Vec<u8>>) -> Self {
        Self::File { content: Content::InMemory(bytes.into()), executable: false }
    }

    pub fn private_data(bytes: impl Into<Vec<u8>>) -> Self {
        Self::File { content: Content::Private(bytes.into()), executable: false }
    }

    pub fn executable(self, executable: bool) -> Self {
        match self {
            Self::File { content, .. } => Self::File { content, executable },
            other => other,
        }
    }

    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::File { content, .. } => Some(content),
            _ => None,
        }
    }

    /// Where a file's bytes are, before any edits.
    pub fn path_on_disk(&self) -> Option<&Utf8Path> {
        match self {
            Self::File { content: Content::OnDisk { path, .. }, .. } => Some(path),
            _ => None,
        }
    }

    /// A file on disk, with these bytes written over it as it is packed.
    pub fn edited(mut self, new: Vec<(u64, Vec<u8>)>) -> Self {
        if let Self::File { content: Content::OnDisk { edits, .. }, .. } = &mut self {
            edits.extend(new);
        }
        self
    }

    /// Of the mode on disk, only whether the owner may execute survives.
    pub fn mode(&self) -> u32 {
        match self {
            Self::File { content: Content::Private(_), .. } => 0o600,
            Self::Folder
            | Self::File { executable: true, .. }
            | Self::HardLink { executable: true, .. } => 0o755,
            Self::File { .. } | Self::HardLink { .. } => 0o644,
            Self::Symlink { .. } => 0o777,
        }
    }
}
