//! Reads and copies a local checkout for `--source`, including its uncommitted changes.

use std::io::{self, Write};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use crate::formats::archive::{Node, Tree};
use crate::formats::plan::Checkout;
use crate::formats::types::{HashingWriter, Sha256};
use crate::sys::exec::git;
use crate::sys::{Result, cannot_run, files, platform};

/// Finds the commit of a checkout, and hashes its files.
pub fn inspect(folder: &Utf8Path) -> Result<Checkout> {
    if !folder.is_dir() {
        return Err(cannot_run!("there is no folder {folder}")
            .help("give --source the top folder of a checkout"));
    }
    let path = folder.canonicalize_utf8()?;
    let commit = ask_git(&path, &["rev-parse", "HEAD"]).parse().ok();
    let tags = ask_git(&path, &["tag", "--no-column", "--merged", "HEAD"]);
    let tags = tags.lines().filter_map(|tag| tag.parse().ok()).collect();
    Ok(Checkout { digest: digest(&scan(&path)?)?, commit, tags, path })
}

/// Copies a checkout, and fails if it no longer has the digest that was planned.
pub fn copy(folder: &Utf8Path, planned: Sha256, into: &Utf8Path) -> Result<()> {
    fs::create_dir(into)?;
    update(&scan(folder)?, into)?;
    if digest(&Tree::scan(into)?)? == planned {
        return Ok(());
    }
    Err(cannot_run!("{folder} has changed since this run started")
        .help("run it again; keep --out and the cache outside that folder"))
}

/// Makes `folder` match `tree`. An unchanged file keeps its modification time, so it is not
/// recompiled.
pub fn update(tree: &Tree, folder: &Utf8Path) -> Result<()> {
    for (name, old) in Tree::scan(folder)?.iter() {
        if tree.get(name).map(identity).transpose()? != identity(old).ok() {
            files::remove(&folder.join(name))?;
        }
    }
    for (name, node) in tree.iter() {
        let path = folder.join(name);
        if path.symlink_metadata().is_ok() {
            continue;
        }
        match node {
            Node::Symlink { target } => platform::symlink(target, &path)?,
            Node::File { content, .. } => {
                io::copy(&mut content.open()?, &mut fs::File::create(&path)?)?;
                platform::set_mode(&path, node.mode())?;
            }
            _ => fs::create_dir(path)?,
        }
    }
    Ok(())
}

/// The files of a checkout, except `.git` and what git ignores, such as builds and models.
fn scan(folder: &Utf8Path) -> Result<Tree> {
    let ignored = ask_git(
        folder,
        &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"],
    );
    let ignored: Vec<Utf8PathBuf> =
        ignored.split_terminator('\0').map(|name| folder.join(name)).collect();
    let is_source = |entry: &walkdir::DirEntry| {
        entry.file_name() != ".git" && ignored.iter().all(|path| path != entry.path())
    };
    let mut tree = Tree::default();
    for entry in walkdir::WalkDir::new(folder).min_depth(1).into_iter().filter_entry(is_source) {
        let path = files::utf8(entry?.into_path())?;
        let name = path.strip_prefix(folder).expect("found under the folder");
        tree.insert(name, node(&path, name)?);
    }
    Ok(tree)
}

/// A symlink that points outside the checkout is replaced by its target, so that the copy is
/// complete and an edit of the target is noticed.
fn node(path: &Utf8Path, name: &Utf8Path) -> Result<Node> {
    let found = Node::on_disk(path)?;
    let Node::Symlink { target } = &found else { return Ok(found) };
    if files::normalise_relative(&files::parent(name).join(target)).is_some() {
        return Ok(found);
    }
    match path.canonicalize_utf8() {
        Ok(real) if real.is_file() => Node::on_disk(&real),
        Ok(_) => Err(cannot_run!("{path} is a symlink to {target}, outside the checkout").help(
            "copy that folder in, or have git ignore the link if the build does not read it",
        )),
        Err(_) => Ok(found),
    }
}

/// The command's output. It is empty if the command fails, or `folder` is not the top of a
/// repository.
fn ask_git(folder: &Utf8Path, arguments: &[&str]) -> String {
    if !folder.join(".git").exists() {
        return String::new();
    }
    git::run(folder, arguments).unwrap_or_default()
}

/// A hash of the names, modes and contents of a tree.
pub fn digest(tree: &Tree) -> Result<Sha256> {
    let mut digest = HashingWriter::new(io::sink());
    for (name, node) in tree.iter() {
        writeln!(digest, "{name:?} {:?}", identity(node)?)?;
    }
    Ok(digest.finish().0)
}

/// The mode, and the content's digest or the link's target.
fn identity(node: &Node) -> Result<(u32, String)> {
    let content = match node {
        Node::File { content, .. } => content.sha256()?.to_string(),
        Node::Symlink { target } => target.clone(),
        _ => String::new(),
    };
    Ok((node.mode(), content))
}
