//! Changes a pin set's file, keeping its comments and layout.

use toml_edit::{DocumentMut, Item, Value};

use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::exec::git;
use crate::plan::{self, Request, SdkSource};
use crate::recipe::{Folder, Origin, PinSet};
use crate::types::UpstreamTag;
use crate::{download, files, net, source, ui};

/// Moves a git pin to another tag.
pub fn update(recipes: &Folder, pins: &PinSet, name: &str, tag: &UpstreamTag) -> Result<()> {
    super::checkout(recipes)?;
    let found = pins.sources.iter().find(|(each, _)| ***each == *name);
    let (_, pin) = found.ok_or_else(|| Error::unknown("pin", name, pins.sources.keys()))?;
    let Origin::Git(url) = &pin.from else {
        return Err(Error::cannot_run(format!("`{name}` of the pin set `{}` is not a git source", pins.name))
            .help("edit its tag, commit and archive by hand, take out its sha256, and run `lock --resolve`"));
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

/// Downloads each archive that has no digest, and records the digest.
pub fn resolve(recipes: &Folder, pins: &PinSet, cache: &Cache) -> Result<()> {
    for (name, pin) in pins.sources.iter().filter(|(_, pin)| !pin.from.is_resolved()) {
        let digest = source::resolve(&pin.from, cache)
            .map_err(|error| error.or_help("check the network"))?;
        let kind = if matches!(pin.from, Origin::Pypi { .. }) { "pypi" } else { "archive" };
        edit(recipes, pins, |document| {
            set(&mut document["sources"][&**name]["from"][kind]["sha256"], digest.to_string())
        })?;
        ui::step("Resolved", format!("{name}: {digest}"));
    }
    let plan = plan::plan(
        recipes,
        &recipes.policy()?,
        &Request { pins: pins.name.to_string(), ..Request::default() },
    )?;
    let mut done = std::collections::BTreeSet::new();
    for rocm in plan
        .releases
        .iter()
        .flat_map(|release| &release.jobs)
        .filter_map(|job| job.toolchain.rocm.as_ref())
    {
        let SdkSource::Therock { url, key, sha256: None } = &rocm.from else { continue };
        if done.insert((&rocm.pin, key)) {
            let digest = download::unverified(cache, &net::address(url)?)
                .map_err(|error| error.or_help("check the network"))?;
            edit(recipes, pins, |document| {
                let digests = &mut document["sdks"][&*rocm.pin]["from"]["therock"];
                set(&mut digests[&**key], digest.to_string());
            })?;
            ui::step("Resolved", format!("{} {key}: {digest}", rocm.pin));
        }
    }
    Ok(())
}

fn edit(recipes: &Folder, pins: &PinSet, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
    if matches!(recipes, Folder::BuiltIn) {
        return Err(Error::cannot_run("the built-in pins cannot be changed")
            .help("name a folder of recipes with --recipes"));
    }
    let path = recipes.path(&format!("pins/{}.toml", pins.name));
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
