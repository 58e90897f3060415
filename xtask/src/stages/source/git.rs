//! Fetches the pinned commit of a git source, from an initialised submodule or otherwise from
//! upstream.

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;

use crate::context::Context;
use crate::formats::plan;
use crate::formats::recipe::Folder;
use crate::formats::types::{Commit, Sha256};
use crate::sys::cache::CacheDir;
use crate::sys::exec::git;
use crate::sys::{Result, Scratch, cannot_run, fault, files, ui};

/// Returns a bare repository in the cache that has the pinned commit.
pub fn fetch(context: &Context, source: &plan::PlannedSource, url: &str) -> Result<Utf8PathBuf> {
    let Context { recipes, cache, .. } = context;
    // The tag is part of the cache key, because it is checked only when the commit is fetched.
    let key = Sha256::key(&(source.version(), source.commit));
    cache.lock(CacheDir::Git, &format!("{}-{key}", source.pin))?.once("repository", |repository| {
        let from = match submodule(source, recipes)? {
            Some(path) => path.into_string(),
            None => url.to_owned(),
        };
        ui::step("Fetching", format!("{} from {from}", source.version()));
        if source.date.is_none() {
            require_tag_at_commit(source, &from, from != url)?;
        }
        fs_err::create_dir(repository)?;
        git::run(repository, &["init", "--quiet", "--bare", "--template="])?;
        git::fetch(repository, &from, &source.commit)
    })
}

fn require_tag_at_commit(
    source: &plan::PlannedSource,
    from: &str,
    is_submodule: bool,
) -> Result<()> {
    let plan::PlannedSource { pin, tag, commit: pinned, .. } = source;
    match git::remote_tag(from, tag)? {
        Some(commit) if commit == *pinned => Ok(()),
        Some(other) => Err(fault!("the tag {tag} is at {other}, but the pin says {pinned}")
            .help(format!("find out why it moved; to accept it, run `lock --update {pin}={tag}`"))),
        // A shallow submodule has no tags.
        None if is_submodule => Ok(()),
        None => Err(fault!("{from} has no tag {tag}").help("correct the pin with `lock --update`")),
    }
}

/// The path of the initialised submodule to fetch from, if there is one.
fn submodule(source: &plan::PlannedSource, recipes: &Folder) -> Result<Option<Utf8PathBuf>> {
    let path = recipes.checkout().map(|checkout| checkout.join(git::submodule_path(&source.pin)));
    let Some(path) = path.filter(|path| path.join(".git").exists()) else { return Ok(None) };
    if git::run(&path, &["cat-file", "-e", &format!("{}^{{commit}}", source.commit)]).is_err() {
        // For an untagged pin, the submodule may be at another pin set's tag.
        if source.date.is_some() {
            return Ok(None);
        }
        return Err(cannot_run!("the submodule {path} lacks the pinned commit {}", source.commit)
            .help(
                "run `git submodule update --checkout` on it, or `git submodule deinit` to \
             download instead",
            ));
    }
    Ok(Some(path))
}

/// Downloads the files of one commit to the new folder `into`, without using the cache.
pub fn export_commit(url: &str, commit: &Commit, into: &Utf8Path) -> Result<()> {
    let scratch = Scratch::beside(into)?;
    git::run(scratch.path(), &["init", "--quiet", "--bare", "--template="])?;
    git::fetch(scratch.path(), url, commit)?;
    export(scratch.path(), commit, into).map(drop)
}

/// Writes the files of the commit, as committed, and returns its date.
pub fn export(repository: &Utf8Path, commit: &Commit, into: &Utf8Path) -> Result<Timestamp> {
    // Other runs share the cached repository, so the index is written to a temporary repository
    // that borrows its objects.
    let scratch = Scratch::beside(into)?;
    let borrower = scratch.path();
    git::run(borrower, &["init", "--quiet", "--bare", "--template="])?;
    fs_err::write(borrower.join("objects/info/alternates"), repository.join("objects").as_str())?;
    fs_err::write(borrower.join("shallow"), format!("{commit}\n"))?;
    // This file overrides all other attributes, so no line-ending or filter setting can change a
    // byte.
    files::write(
        &borrower.join("info/attributes"),
        "* -text -filter -ident -working-tree-encoding\n",
    )?;
    fs_err::create_dir(into)?;
    let commit = commit.to_string();
    // Inside the cache, a source's longest path is close to the Windows limit of 260 characters.
    let options = ["-c", "core.longpaths=true", "--git-dir=.", "--work-tree", into.as_str()];
    git::run(borrower, &[&options[..], &["read-tree", "--reset", "-u", &commit]].concat())?;
    git::commit_time(borrower, &commit)
}
