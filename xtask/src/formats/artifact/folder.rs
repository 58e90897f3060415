//! Reads a folder or a single binary into a [`View`], on all cores.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use camino::Utf8Path;
use rayon::prelude::*;

use super::content::HEAD;
use super::{Container, Entry, EntryKind, File, FileType, Limits, Packaging, View};
use crate::formats::archive::read::name_as_text;
use crate::sys::{Result, files, platform};

/// A file and all its hard links.
struct Inode {
    on_disk: PathBuf,
    size: u64,
    mode: u32,
    names: Vec<String>,
}

pub fn read(folder: &Utf8Path) -> Result<View> {
    let mut view = View::new(Container::Folder);
    // Ignore the top folder's mode. It may be a temporary folder, and is not part of the bundle.
    view.entries.insert(view.root.to_owned(), Entry::IMPLIED_FOLDER);
    let mut limits = Limits::default();
    let mut inodes = HashMap::new();
    for found in walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let found = found?;
        let metadata = fs_err::symlink_metadata(found.path())?;
        let name = found.path().strip_prefix(folder).expect("found under the folder");
        let parts: Vec<_> = name.iter().map(|part| name_as_text(part.as_encoded_bytes())).collect();
        let path = format!("{}/{}", view.root, parts.join("/"));
        if let Err(cause) = limits.add(path.len(), metadata.len()) {
            view.damage.push((folder.to_string(), cause));
            return Ok(view);
        }
        let mode = platform::mode(&metadata);
        let kind = if metadata.is_file() {
            let inode =
                Inode { on_disk: found.into_path(), size: metadata.len(), mode, names: Vec::new() };
            let identity =
                platform::file_identity(&metadata).unwrap_or((u64::MAX, inodes.len() as u64));
            inodes.entry(identity).or_insert(inode).names.push(path);
            continue;
        } else if metadata.is_symlink() {
            EntryKind::Symlink(name_as_text(
                fs_err::read_link(found.path())?.as_os_str().as_encoded_bytes(),
            ))
        } else if metadata.is_dir() {
            EntryKind::Folder
        } else {
            EntryKind::Special
        };
        view.entries.insert(path, Entry { kind, mode: Some(mode), owner: None });
    }

    let mut count_by_size = HashMap::<u64, usize>::new();
    for inode in inodes.values() {
        *count_by_size.entry(inode.size).or_default() += 1;
    }
    let read = |inode: Inode| Ok((examine(&inode, count_by_size[&inode.size] > 1)?, inode));
    let inodes: Vec<Inode> = inodes.into_values().collect();
    let files: Vec<_> =
        inodes.into_par_iter().with_max_len(16).map(read).collect::<io::Result<_>>()?;
    for (file, inode) in files {
        let entry =
            Entry { kind: EntryKind::File(Arc::new(file)), mode: Some(inode.mode), owner: None };
        view.entries.extend(inode.names.into_iter().map(|name| (name, entry.clone())));
    }
    Ok(view)
}

/// Reads a single program or library, as if it were alone in a folder.
pub fn read_lone(path: &Utf8Path) -> Result<View> {
    let mut view = View { packaging: Packaging::LoneBinary, ..View::new(Container::Folder) };
    let name = format!("{}/{}", view.root, path.file_name().unwrap_or_default());
    let size = fs_err::metadata(path)?.len();
    if let Err(cause) = Limits::default().add(name.len(), size) {
        view.damage.push((path.to_string(), cause));
        return Ok(view);
    }
    let file =
        examine(&Inode { on_disk: path.into(), size, mode: 0, names: vec![name.clone()] }, true)?;
    view.entries.insert(view.root.to_owned(), Entry::IMPLIED_FOLDER);
    view.entries.insert(
        name,
        Entry { kind: EntryKind::File(Arc::new(file)), mode: Some(0o755), owner: None },
    );
    Ok(view)
}

fn examine(inode: &Inode, may_be_duplicate: bool) -> io::Result<File> {
    let path = &inode.names[0];
    let mut file = fs_err::File::open(&inode.on_disk)?;
    let head = files::read_up_to(&mut file, HEAD)?;
    let is_binary = FileType::is_binary(path, &head);
    let content = if is_binary {
        FileType::of_binary(file.file())
    } else {
        FileType::of_stream(path, head, &mut file)?
    };
    let needs_crc = may_be_duplicate
        && (is_binary || inode.size >= crate::formats::archive::MIN_DUPLICATE_SIZE);
    let crc = if needs_crc { Some(files::crc32(&inode.on_disk)?) } else { None };
    Ok(File::new(inode.size, crc, content))
}
