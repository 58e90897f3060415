//! Changes a pin set's file, keeping its comments and layout.

use camino::Utf8PathBuf;
use toml_edit::{DocumentMut, Item, Value};

use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::exec::git;
use crate::plan::{self, Request, Rocm, SdkSource};
use crate::recipe::{Folder, Interpreter, Origin, PinSet};
use crate::types::UpstreamTag;
use crate::{download, files, net, source, ui};

/// Moves a git pin to another tag, or with `None` to the newest.
pub fn update(
    recipes: &Folder,
    pins: &PinSet,
    name: &str,
    tag: Option<&UpstreamTag>,
) -> Result<()> {
    super::checkout(recipes)?;
    let found = pins.sources.iter().find(|(each, _)| ***each == *name);
    let (_, pin) = found.ok_or_else(|| Error::unknown("pin", name, pins.sources.keys()))?;
    let Origin::Git(url) = &pin.from else {
        return Err(Error::cannot_run(format!("`{name}` of the pin set `{}` is not a git source", pins.name))
            .help("edit its tag, commit and archive by hand, take out its sha256, and run `lock --resolve`"));
    };
    let tag = &match tag {
        Some(tag) => tag.clone(),
        None => pin
            .tag
            .newest_of(git::remote_tags(url).map_err(|error| error.help("check the network"))?),
    };
    let commit = git::remote_tag(url, tag).map_err(|error| error.help("check the network"))?;
    let commit = commit.ok_or_else(|| {
        Error::cannot_run(format!("{url} has no tag {tag}")).help("check its spelling")
    })?;
    edit(recipes, pins, |document| {
        let table = &mut document["sources"][name];
        set(&mut table["tag"], tag.to_string());
        set(&mut table["commit"], commit.to_string());
        // A revision counts releases of one tag.
        if let Some(table) = table.as_table_like_mut().filter(|_| *tag != pin.tag) {
            table.remove("revision");
        }
    })?;
    ui::step("Pinned", format!("{name} at {tag}, {commit}"));
    if *tag == pin.tag && commit != pin.commit {
        ui::warn(format!(
            "{tag} now names other source; if it was published, raise the `revision` of `{name}`"
        ));
    }
    if !(pin.patches.is_empty() && pin.known_defects.is_empty() && pin.cmake.is_empty()) {
        ui::warn(format!(
            "check that the patches, options and known defects of `{name}` still apply"
        ));
    }
    Ok(())
}

/// Downloads each archive that has no digest and records it, and writes each lock that is stale.
pub fn resolve(recipes: &Folder, pins: &PinSet, request: &Request, cache: &Cache) -> Result<()> {
    for (name, pin) in pins.sources.iter().filter(|(_, pin)| !pin.from.is_resolved()) {
        let digest = source::resolve(&pin.from, recipes, cache)
            .map_err(|error| error.or_help("check the network"))?;
        let kind = if matches!(pin.from, Origin::Pypi { .. }) { "pypi" } else { "archive" };
        edit(recipes, pins, |document| {
            set(&mut document["sources"][&**name]["from"][kind]["sha256"], digest.to_string())
        })?;
        ui::step("Resolved", format!("{name}: {digest}"));
    }
    let plan = plan::plan(recipes, &recipes.policy()?, request)?;
    let mut done = std::collections::BTreeSet::new();
    let fetch = |url: &str| {
        download::unverified(cache, &net::address(url)?)
            .map_err(|error| error.or_help("check the network"))
    };
    let python = plan.jobs().map(|(_, job)| job).find_map(|job| job.python.as_ref());
    if let Some(Interpreter::Archive { url, sha256: None }) = python.map(|python| &python.pin.from)
    {
        let digest = fetch(url)?;
        edit(recipes, pins, |document| {
            set(&mut document["python"]["from"]["archive"]["sha256"], digest.to_string())
        })?;
        ui::step("Resolved", format!("python: {digest}"));
    }
    for (release, job) in plan.jobs() {
        if let Some(Rocm { pin, from: SdkSource::Therock { url, key, sha256: None }, .. }) =
            &job.toolchain.rocm
            && done.insert((pin, key))
        {
            let digest = fetch(url)?;
            edit(recipes, pins, |document| {
                set(&mut document["sdks"][&**pin]["from"]["therock"][&**key], digest.to_string())
            })?;
            ui::step("Resolved", format!("{pin} {key}: {digest}"));
        }
        if let Some(python) = job.python.as_ref().filter(|python| python.lock_sha256.is_none()) {
            let path = writable(recipes, &python.lock)?;
            let lock = super::wheels::resolve(release, python, recipes, cache)
                .map_err(|error| error.within(&job.id))?;
            files::write(&path, lock.to_string())?;
            ui::step("Resolved", format!("{path}: {} wheels", lock.bundled.len()));
        }
    }
    Ok(())
}

fn writable(recipes: &Folder, file: &str) -> Result<Utf8PathBuf> {
    if matches!(recipes, Folder::BuiltIn) {
        return Err(Error::cannot_run("the built-in pins cannot be changed")
            .help("name a folder of recipes with --recipes"));
    }
    Ok(recipes.path(file))
}

fn edit(recipes: &Folder, pins: &PinSet, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
    let path = writable(recipes, &format!("pins/{}.toml", pins.name))?;
    let mut document: DocumentMut =
        files::read_text(&path)?.parse().map_err(|error| Error::cannot_run(error).within(&path))?;
    change(&mut document);
    files::write(&path, document.to_string())
}

fn set(item: &mut Item, text: String) {
    let mut value = Value::from(text);
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(value);
}
