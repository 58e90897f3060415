//! The contents of an archive before it is packed: a [`Tree`] in memory, or a [`Walk`] of a folder.
//! Members are sorted, and have no owners, timestamps or other details of the build machine.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, OnceLock};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use itertools::Itertools;
use rayon::prelude::*;

use crate::formats::types::Sha256;
use crate::sys::{Result, cannot_run, files, platform};

#[derive(Debug, Clone, Default)]
pub struct Tree {
    /// Paths sort by component, so each folder is directly followed by its contents.
    nodes: BTreeMap<Utf8PathBuf, Node>,
}

/// A member that is to be written. Unlike `MemberKind`, it can never be a device or a pipe.
#[derive(Debug, Clone)]
pub enum Node {
    Folder,
    File {
        content: FileSource,
        executable: bool,
    },
    Symlink {
        target: String,
    },
    /// A hard link to an earlier file. Only a tar can hold one.
    HardLink {
        target: String,
        executable: bool,
    },
}

impl Tree {
    /// Reads everything under `folder`. Symlinks are not followed.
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

    pub fn files(&self) -> impl Iterator<Item = (&Utf8Path, &FileSource)> {
        self.iter().filter_map(|(name, node)| Some((name, node.content()?)))
    }

    /// The total size of all files, in bytes.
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
            let content = FileSource::OnDisk {
                path: path.to_owned(),
                size: metadata.len(),
                edits: Vec::new(),
                digest: Arc::default(),
            };
            Ok(Self::File { content, executable: platform::mode(&metadata) & 0o100 != 0 })
        } else {
            Err(cannot_run!("{path} is a device, socket or pipe")
                .help("remove it; archives hold files, folders and symlinks"))
        }
    }

    pub fn data(bytes: impl Into<Vec<u8>>) -> Self {
        Self::File { content: FileSource::InMemory(bytes.into()), executable: false }
    }

    pub fn private_data(bytes: impl Into<Vec<u8>>) -> Self {
        Self::File { content: FileSource::Private(bytes.into()), executable: false }
    }

    pub fn executable(self, executable: bool) -> Self {
        match self {
            Self::File { content, .. } => Self::File { content, executable },
            other => other,
        }
    }

    pub fn content(&self) -> Option<&FileSource> {
        match self {
            Self::File { content, .. } => Some(content),
            _ => None,
        }
    }

    /// The path of the unedited file, if its contents are on disk.
    pub fn path_on_disk(&self) -> Option<&Utf8Path> {
        match self {
            Self::File { content: FileSource::OnDisk { path, .. }, .. } => Some(path),
            _ => None,
        }
    }

    /// Adds edits to a file on disk. They are applied while packing, and do not change the
    /// original.
    pub fn edited(mut self, new: Vec<(u64, Vec<u8>)>) -> Self {
        if let Self::File { content: FileSource::OnDisk { edits, digest, .. }, .. } = &mut self {
            edits.extend(new);
            *digest = Arc::default();
        }
        self
    }

    /// The mode in the archive. Of the mode on disk, only the owner's execute bit is used.
    pub fn mode(&self) -> u32 {
        match self {
            Self::File { content: FileSource::Private(_), .. } => 0o600,
            Self::Folder
            | Self::File { executable: true, .. }
            | Self::HardLink { executable: true, .. } => 0o755,
            Self::File { .. } | Self::HardLink { .. } => 0o644,
            Self::Symlink { .. } => 0o777,
        }
    }
}

/// Where the bytes of a file in a tree come from.
#[derive(Debug, Clone)]
pub enum FileSource {
    /// Read only when it is packed. Each edit is an offset, and the bytes that replace those there.
    OnDisk {
        path: Utf8PathBuf,
        size: u64,
        edits: Vec<(u64, Vec<u8>)>,
        /// Clones share it, so a file that goes into several assets is hashed once.
        digest: Arc<OnceLock<Sha256>>,
    },
    InMemory(Vec<u8>),
    /// Like `InMemory`, for a file that only its owner may read.
    Private(Vec<u8>),
}

impl FileSource {
    pub fn size(&self) -> u64 {
        match self {
            Self::OnDisk { size, .. } => *size,
            Self::InMemory(bytes) | Self::Private(bytes) => bytes.len() as u64,
        }
    }

    pub fn is_edited(&self) -> bool {
        matches!(self, Self::OnDisk { edits, .. } if !edits.is_empty())
    }

    pub fn sha256(&self) -> io::Result<Sha256> {
        match self {
            Self::OnDisk { digest, .. } => {
                if let Some(known) = digest.get() {
                    return Ok(*known);
                }
                let found = Sha256::of_reader(self.open()?)?;
                Ok(*digest.get_or_init(|| found))
            }
            Self::InMemory(bytes) | Self::Private(bytes) => Ok(Sha256::of(bytes)),
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        self.open_at(0)
    }

    fn open_at(&self, position: u64) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::OnDisk { path, size, edits, .. } => {
                let mut file = fs::File::open(path)?;
                file.seek(SeekFrom::Start(position))?;
                Box::new(EditedFile { file, position, size: *size, edits: edits.clone() })
            }
            Self::InMemory(bytes) | Self::Private(bytes) => {
                Box::new(io::Cursor::new(bytes[position as usize..].to_vec()))
            }
        })
    }
}

/// Reads a file and applies its edits. It fails if the file's size has changed since its header was
/// written, because that would corrupt a tar.
struct EditedFile {
    file: fs::File,
    position: u64,
    size: u64,
    edits: Vec<(u64, Vec<u8>)>,
}

impl Read for EditedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let read = self.position..self.position + count as u64;
        if read.end > self.size || (count == 0 && read.end < self.size && !buffer.is_empty()) {
            return Err(io::Error::other(format!(
                "{} changed while it was packed",
                self.file.path().display()
            )));
        }
        for (offset, bytes) in &self.edits {
            for (at, byte) in (*offset..).zip(bytes).filter(|(at, _)| read.contains(at)) {
                buffer[(at - read.start) as usize] = *byte;
            }
        }
        self.position = read.end;
        Ok(count)
    }
}

pub type Each<'a> = Box<dyn Iterator<Item = Result<(Utf8PathBuf, Node)>> + 'a>;

/// The source of an archive's members.
pub trait Members {
    /// The members in sorted order, with each folder before all that it holds.
    fn each(&self) -> Each<'_>;

    /// The total size of all files, in bytes.
    fn content_size(&self) -> Result<u64> {
        self.each().map(|member| Ok(member?.1.content().map_or(0, FileSource::size))).sum()
    }
}

impl Members for Tree {
    fn each(&self) -> Each<'_> {
        Box::new(self.iter().map(|(name, node)| Ok((name.to_owned(), node.clone()))))
    }

    fn content_size(&self) -> Result<u64> {
        Ok(self.size())
    }
}

/// Everything under `folder`, read while it is packed, so that memory use does not grow with the
/// number of files. Symlinks are not followed.
pub struct Walk<'a> {
    pub folder: &'a Utf8Path,
    /// The name of the top folder in the archive. If it is empty, there is no top folder.
    pub top: &'a str,
}

impl Members for Walk<'_> {
    fn each(&self) -> Each<'_> {
        let top = (!self.top.is_empty()).then(|| Ok((self.top.into(), Node::Folder)));
        let below =
            walkdir::WalkDir::new(self.folder).min_depth(1).sort_by_file_name().into_iter().map(
                |entry| {
                    let path = files::utf8(entry?.into_path())?;
                    let name = path.strip_prefix(self.folder).expect("found under the folder");
                    Ok((Utf8Path::new(self.top).join(name), Node::on_disk(&path)?))
                },
            );
        Box::new(top.into_iter().chain(below))
    }
}

/// A member's name, with `/` between its parts on every system.
pub fn slashed(name: &Utf8Path) -> String {
    name.iter().join("/")
}

/// Smaller files are not compared with each other.
pub const MIN_DUPLICATE_SIZE: u64 = 256 << 10;

impl Tree {
    /// Stores identical large files once, by making each later copy a hard link to the first. A
    /// symlink would change a program's `$ORIGIN`.
    pub fn link_duplicates(&mut self) -> Result<()> {
        let mut by_size = BTreeMap::<_, Vec<(&Utf8Path, &FileSource)>>::new();
        for (path, node) in self.iter() {
            if let Node::File { content, executable } = node
                && content.size() >= MIN_DUPLICATE_SIZE
            {
                by_size.entry((content.size(), *executable)).or_default().push((path, content));
            }
        }
        let mut links = Vec::new();
        for ((_, executable), files) in by_size.into_iter().filter(|(_, files)| files.len() > 1) {
            let digests = files.par_iter().map(|(_, content)| content.sha256());
            let mut firsts = BTreeMap::new();
            for ((path, _), digest) in files.iter().zip(digests.collect::<Result<Vec<_>, _>>()?) {
                let first = firsts.entry(digest).or_insert(path);
                if *first != path {
                    links.push((
                        path.to_path_buf(),
                        Node::HardLink { target: first.to_string(), executable },
                    ));
                }
            }
        }
        for (path, link) in links {
            self.insert(path, link);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_apply_across_reads_and_a_changed_size_is_an_error() {
        let scratch = crate::sys::files::Scratch::in_temp().unwrap();
        let path = scratch.path().join("log");
        fs::write(&path, "four").unwrap();
        let read = |size| {
            let content = FileSource::OnDisk {
                path: path.clone(),
                size,
                edits: vec![(1, b"ai".to_vec())],
                digest: Arc::default(),
            };
            io::BufReader::with_capacity(2, content.open()?)
                .bytes()
                .collect::<io::Result<Vec<u8>>>()
        };
        assert_eq!(read(4).unwrap(), b"fair");
        assert!(read(3).is_err() && read(5).is_err());
    }

    #[test]
    fn clones_hash_a_file_once_unless_one_is_edited() {
        let scratch = crate::sys::files::Scratch::in_temp().unwrap();
        let path = scratch.path().join("log");
        fs::write(&path, "four").unwrap();
        let digest = |node: &Node| node.content().unwrap().sha256().unwrap();
        let node = Node::on_disk(&path).unwrap();
        let clone = node.clone();
        assert_eq!(digest(&node), Sha256::of("four"));
        assert_eq!(digest(&node.edited(vec![(1, b"ai".to_vec())])), Sha256::of("fair"));
        fs::remove_file(&path).unwrap();
        assert_eq!(digest(&clone), Sha256::of("four"));
    }
}
