//! A checkout on this machine, with whatever has been changed in it.

use std::io::{self, Write};

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use crate::formats::archive::{Node, Tree};
use crate::formats::plan::Checkout;
use crate::formats::types::{HashingWriter, Sha256};
use crate::sys::exec::git;
use crate::sys::{Result, cannot_run, files, platform};

pub fn inspect(folder: &Utf8Path) -> Result<Checkout> {
    if !folder.is_dir() {
        return Err(
            cannot_run!("there is no folder {folder}").help("give --source the top of a checkout")
        );
    }
    let path = folder.canonicalize_utf8()?;
    let commit = ask_git(&path, &["rev-parse", "HEAD"]).parse().ok();
    Ok(Checkout { digest: digest(&scan(&path)?)?, commit, path })
}

pub fn copy(folder: &Utf8Path, planned: Sha256, into: &Utf8Path) -> Result<()> {
    fs::create_dir(into)?;
    update(&scan(folder)?, into)?;
    if digest(&Tree::scan(into)?)? == planned {
        return Ok(());
    }
    Err(cannot_run!("{folder} has changed since this run started")
        .help("run it again; keep --out and the cache outside that folder"))
}

/// Makes `folder` hold `tree`. A file that is the same keeps its time, and is not compiled again.
pub fn update(tree: &Tree, folder: &Utf8Path) -> Result<()> {
    for (name, old) in Tree::scan(folder)?.iter() {
        if tree.get(name).map(identity).transpose()? != identity(old).ok() {
            files::remove(&folder.join(name))?;
        }
    }
    for (name, node) in
        tree.iter().filter(|(name, _)| folder.join(name).symlink_metadata().is_err())
    {
        let path = folder.join(name);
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

/// Less its history, and what git ignores, such as builds and models.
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

/// A symlink that leaves the checkout stands for the file that it leads to, so that the copy is
/// whole and an edit of that file is seen.
fn node(path: &Utf8Path, name: &Utf8Path) -> Result<Node> {
    let found = Node::on_disk(path)?;
    let Node::Symlink { target } = &found else { return Ok(found) };
    if files::inside(&files::parent(name).join(target)).is_some() {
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

/// Empty unless the folder is the top of a repository.
fn ask_git(folder: &Utf8Path, question: &[&str]) -> String {
    let answer = folder.join(".git").exists().then(|| git::run(folder, question).ok());
    answer.flatten().unwrap_or_default()
}

/// Stands for the names, modes and contents of a tree.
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
        Node::File { content, .. } => Sha256::of_reader(content.open()?)?.to_string(),
        Node::Symlink { target } => target.clone(),
        _ => String::new(),
    };
    Ok((node.mode(), content))
}
