//! Changes a pin set's file, keeping its comments and layout.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use toml_edit::{DocumentMut, Item, Value};

use crate::formats::plan::{Plan, Request, SdkSource};
use crate::formats::recipe::{Folder, Interpreter, Origin, PinSet, Policy};
use crate::formats::types::{Line, Name, Sha256, UpstreamTag};
use crate::stages::{plan, source};
use crate::sys::cache::Cache;
use crate::sys::error::{Error, Result};
use crate::sys::exec::git;
use crate::sys::{download, files, net, ui};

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
    edit(recipes, pins, &["sources", name, "tag"], |document| {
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
        edit(recipes, pins, &["sources", name, "from"], |document| {
            set(&mut document["sources"][&**name]["from"][kind]["sha256"], digest.to_string())
        })?;
        ui::step("Resolved", format!("{name}: {digest}"));
    }
    let policy = recipes.policy()?;
    let plan = plan::plan(recipes, &policy, request)?;
    let python = plan.jobs().map(|(_, job)| job).find_map(|job| job.build.python.as_ref());
    if let Some(Interpreter::Archive { url, sha256: None }) = python.map(|python| &python.pin.from)
    {
        let digest = digest_of(url, cache)?;
        edit(recipes, pins, &["python", "from"], |document| {
            set(&mut document["python"]["from"]["archive"]["sha256"], digest.to_string())
        })?;
        ui::step("Resolved", format!("python: {digest}"));
    }
    for ((pin, key), url) in unresolved_sdks(&plan, recipes, &policy, request)? {
        let digest = digest_of(&url, cache)?;
        edit(recipes, pins, &["sdks", &pin, "from"], |document| {
            set(&mut document["sdks"][&*pin]["from"]["therock"][&*key], digest.to_string())
        })?;
        ui::step("Resolved", format!("{pin} {key}: {digest}"));
    }
    for (release, job) in plan.jobs() {
        if let Some(python) =
            job.build.python.as_ref().filter(|python| python.lock_sha256.is_none())
        {
            let path = writable(recipes, &python.lock)?;
            let lock = super::wheels::resolve(release, python, recipes, cache)
                .map_err(|error| error.within(&job.id))?;
            files::write(&path, lock.to_string())?;
            ui::step("Resolved", format!("{path}: {} wheels", lock.bundled.len()));
        }
    }
    Ok(())
}

fn digest_of(url: &str, cache: &Cache) -> Result<Sha256> {
    download::digest(cache, &net::address(url)?).map_err(|error| error.or_help("check the network"))
}

/// The address of each tarball, by its pin and its key there. That includes the tarballs with
/// which `compile` builds the ISAs of a job one by one.
fn unresolved_sdks(
    plan: &Plan,
    recipes: &Folder,
    policy: &Policy,
    request: &Request,
) -> Result<BTreeMap<(Name, Name), Line>> {
    let mut sdks =
        Vec::from_iter(plan.jobs().filter_map(|(_, job)| job.build.toolchain.sdk.clone()));
    for (release, job) in plan.jobs() {
        let Some(rocm) = job.sdk().filter(|rocm| !rocm.bundled) else { continue };
        for isa in job.target.isas.iter().filter(|_| !job.build.device_targets.is_empty()) {
            let one_isa = Request {
                recipes: vec![release.recipe.to_string()],
                gpus: vec![isa.to_string()],
                os: Some(job.target.os),
                sdk_version: Some(rocm.version.clone()),
                ..request.clone()
            };
            let narrowed = plan::plan(recipes, policy, &one_isa)?;
            sdks.extend(narrowed.jobs().filter_map(|(_, job)| job.build.toolchain.sdk.clone()));
        }
    }
    let unresolved = sdks.into_iter().filter_map(|rocm| match rocm.from {
        SdkSource::Therock { url, key, sha256: None } => Some(((rocm.pin, key), url)),
        _ => None,
    });
    Ok(unresolved.collect())
}

fn writable(recipes: &Folder, file: &str) -> Result<Utf8PathBuf> {
    if matches!(recipes, Folder::BuiltIn) {
        return Err(Error::cannot_run("the built-in pins cannot be changed")
            .help("name a folder of recipes with --recipes"));
    }
    Ok(recipes.path(file))
}

/// Changes the nearest pin set that has `key`, which may be one that `pins` extends.
fn edit(
    recipes: &Folder,
    pins: &PinSet,
    key: &[&str],
    change: impl FnOnce(&mut DocumentMut),
) -> Result<()> {
    let mut sets = Vec::new();
    for name in &pins.lineage {
        let path = writable(recipes, &format!("pins/{name}.toml"))?;
        let text = files::read_text(&path)?;
        let document: DocumentMut =
            text.parse().map_err(|error| Error::cannot_run(error).within(&path))?;
        sets.push((path, document));
    }
    let has_key = |document: &DocumentMut| {
        key.iter().try_fold(document.as_item(), |table, part| table.get(part)).is_some()
    };
    let nearest = sets.iter().position(|(_, document)| has_key(document)).unwrap_or(0);
    let (path, document) = &mut sets[nearest];
    change(document);
    files::write(path, document.to_string())
}

fn set(item: &mut Item, text: String) {
    let mut value = Value::from(text);
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(value);
}
