//! Downloads, verifies and unpacks beside the old install, then swaps the two.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;

use super::Receipt;
use super::choose::Choice;
use crate::archive::{self, Content, Members, Node, Tree, Walk};
use crate::cache::{self, Cache};
use crate::error::{Error, Result};
use crate::files::{self, Scratch};
use crate::json;
use crate::store::{self, Store};
use crate::types::{Destination, Size};
use crate::{download, manifest, net, platform, ui};

/// Also returns whether anything had to change.
pub fn install(
    store: &dyn Store,
    from: Destination,
    choice: &Choice,
    gpu: Option<String>,
    into: &Utf8Path,
    cache: &Cache,
) -> Result<(Receipt, bool)> {
    if !into.join(Receipt::FILE).exists() && into.exists() && !files::list(into)?.is_empty() {
        return Err(Error::cannot_run(format!("{into} holds files, and is not an install"))
            .help("name a new or empty folder"));
    }
    let (into, _lock) = cache::lock_beside(into)?;
    let (beside, name) = (files::parent(&into), into.file_name().unwrap_or_default());

    let Choice { manifest, asset, .. } = choice;
    let old = match Receipt::read(&into)? {
        Some(old) if old.recipe != manifest.recipe || old.channel != manifest.channel => {
            return Err(Error::cannot_run(format!(
                "{into} holds {} of the channel `{}`",
                old.recipe, old.channel
            ))
            .help("name another folder, or remove that one"));
        }
        Some(old)
            if old.tag == manifest.tag
                && old.asset.file.sha256 == asset.file.sha256
                && old.damage(&into).is_none() =>
        {
            return Ok((old, false));
        }
        old => old,
    };
    let free = Size(platform::free_space(beside)?);
    if free.0 < asset.unpacked_size {
        return Err(Error::cannot_run(format!(
            "it unpacks to {}, and {beside} has {free} free",
            Size(asset.unpacked_size)
        ))
        .help("free some disk space"));
    }

    let parts = Scratch::new_in(cache.root())?;
    let downloads = fetch(store, choice, parts.path(), cache)?;
    ui::step("Unpacking", &asset.file.name);
    let staging = Scratch::at(beside.join(format!(".{name}.new")))?;
    let new = staging.path().join("new");
    let top = asset.top.as_ref().map(|top| format!("{top}/")).unwrap_or_default();
    archive::unpack(&parts.path().join(&**asset.entry_point()), &new, |member| {
        member.strip_prefix(&top)
    })?;
    let receipt = Receipt {
        schema: manifest::SCHEMA,
        recipe: manifest.recipe.clone(),
        tag: manifest.tag.clone(),
        channel: manifest.channel.clone(),
        from,
        gpu,
        asset: asset.clone(),
        files: inventory(&new)?,
    };
    if receipt.files.is_empty() {
        return Err(Error::fault(format!("{} has nothing in {top}", asset.file.name))
            .help("tell its publisher"));
    }
    old.iter().try_for_each(|old| keep_users_files(old, &receipt, &into, &new))?;
    files::write(&new.join(Receipt::FILE), json::text(&receipt))?;
    platform::flush(&new)?;
    if into.exists() {
        platform::exchange(&new, &into)?;
    } else {
        fs::rename(&new, &into)?;
    }
    downloads.iter().try_for_each(|path| files::remove(path))?;
    Ok((receipt, true))
}

/// Gives each verified file its name in `folder`. Returns where the cache has them.
fn fetch(
    store: &dyn Store,
    Choice { release, asset, .. }: &Choice,
    folder: &Utf8Path,
    cache: &Cache,
) -> Result<Vec<Utf8PathBuf>> {
    let fetch = |file: &manifest::File| {
        let stored = &release.files[&*file.name];
        let cached = download::checked(cache, file.sha256, "the manifest", |partial| {
            ui::step("Fetching", &file.name);
            net::resume(partial, |from| {
                Ok(store::retrying(|| store.open(stored, from))?.up_to(file.size))
            })?;
            Ok(file.name.to_string())
        })?;
        files::link_or_copy(&cached, &folder.join(&*file.name)).map(|()| cached)
    };
    asset.files().map(fetch).collect()
}

fn inventory(folder: &Utf8Path) -> Result<BTreeMap<Utf8PathBuf, Option<u64>>> {
    let sized = |(path, node): (_, Node)| (path, node.content().map(Content::size));
    Walk { folder, top: "" }.each().map(|member| member.map(sized)).collect()
}

/// People keep models and settings beside their programs.
fn keep_users_files(old: &Receipt, new: &Receipt, from: &Utf8Path, to: &Utf8Path) -> Result<()> {
    for (path, node) in Tree::scan(from)?.iter() {
        if old.files.contains_key(path)
            || path == Receipt::FILE
            || path.iter().any(|part| part == "__pycache__")
        {
            continue;
        }
        let is_folder =
            |path: &Utf8Path| to.join(path).symlink_metadata().is_ok_and(|found| found.is_dir());
        let is_taken = |each: &Utf8Path| new.files.contains_key(each) && !is_folder(each);
        if path.ancestors().any(is_taken) || is_folder(path) && !matches!(node, Node::Folder) {
            return Err(Error::cannot_run(format!(
                "{from}/{path} is not from the install, and the new release needs its place"
            ))
            .help("move it, and install again"));
        }
        fs::create_dir_all(files::parent(&to.join(path)))?;
        match node {
            Node::Folder => fs::create_dir_all(to.join(path))?,
            Node::Symlink { target } => platform::symlink(target, &to.join(path))?,
            _ => files::link_or_copy(&from.join(path), &to.join(path))?,
        }
    }
    Ok(())
}
