//! Reads a folder, on all cores.

use std::collections::HashMap;
use std::io::{self};
use std::path::PathBuf;
use std::sync::Arc;

use camino::Utf8Path;
use rayon::prelude::*;

use super::content::HEAD;
use super::{Container, Content, Entry, File, Kind, Limits, Packaging, View};
use crate::formats::archive::read::name_as_text;
use crate::sys::{Result, files, platform};

/// One file, under each of its names.
struct Inode {
    on_disk: PathBuf,
    size: u64,
    mode: u32,
    names: Vec<String>,
}

pub fn read(folder: &Utf8Path) -> Result<View> {
    let mut view = View::new(Container::Folder);
    // The folder's own mode is not the bundle's: it may be anyone's temporary folder.
    view.entries.insert(view.root.to_owned(), Entry::IMPLIED_FOLDER);
    let (mut limits, mut inodes) = (Limits::default(), HashMap::new());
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
            Kind::Symlink(name_as_text(
                fs_err::read_link(found.path())?.as_os_str().as_encoded_bytes(),
            ))
        } else if metadata.is_dir() {
            Kind::Folder
        } else {
            Kind::Special
        };
        view.entries.insert(path, Entry { kind, mode: Some(mode), owner: None });
    }

    let mut with_size = HashMap::<u64, usize>::new();
    inodes.values().for_each(|inode| *with_size.entry(inode.size).or_default() += 1);
    let read = |inode: Inode| Ok((examine(&inode, with_size[&inode.size] > 1)?, inode));
    let inodes = Vec::from_iter(inodes.into_values()).into_par_iter().with_max_len(16);
    let files: Vec<_> = inodes.map(read).collect::<io::Result<_>>()?;
    for (file, inode) in files {
        let entry = Entry { kind: Kind::File(Arc::new(file)), mode: Some(inode.mode), owner: None };
        view.entries.extend(inode.names.into_iter().map(|name| (name, entry.clone())));
    }
    Ok(view)
}

/// A folder that holds only this program or library.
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
    view.entries
        .insert(name, Entry { kind: Kind::File(Arc::new(file)), mode: Some(0o755), owner: None });
    Ok(view)
}

fn examine(inode: &Inode, may_have_twin: bool) -> io::Result<File> {
    let (path, mut file) = (&inode.names[0], fs_err::File::open(&inode.on_disk)?);
    let head = files::read_up_to(&mut file, HEAD)?;
    let is_binary = Content::is_binary(path, &head);
    let content = if is_binary {
        Content::of_binary(file.file())
    } else {
        Content::of_stream(path, head, &mut file)?
    };
    let needs_crc =
        may_have_twin && (is_binary || inode.size >= crate::formats::archive::MIN_DUPLICATE_SIZE);
    Ok(File {
        size: inode.size,
        crc: needs_crc.then(|| files::crc32(&inode.on_disk)).transpose()?,
        content,
    })
}
