//! Reads the tree of a pin that has moved, and records what that tree asks for.

use camino::Utf8Path;

use super::edit;
use crate::context::Context;
use crate::formats::recipe::{Folder, InputOrigin, InputSpec, Pin, VersionFrom};
use crate::formats::types::{Line, Name};
use crate::stages::source::{self, PatchState};
use crate::sys::{Result, Scratch, cannot_run, files, ui};

/// Updates the pin `name` in the file of `set`. `old` is the pin before it moved.
pub fn adapt(context: &mut Context, set: &str, name: &Name, url: &str, old: &Pin) -> Result<()> {
    let Context { recipes, cache, .. } = context;
    let pin = recipes.pin_set(set)?.sources[name].clone();
    if pin.build_tag() != old.build_tag() || pin.tag != old.tag {
        forget_digests_for_tag(recipes, set, name, &pin)?;
    }
    let reads_versions = pin.inputs.values().any(|input| input.version_from.is_some());
    if pin.versions.is_empty() && pin.patches().is_empty() && !reads_versions {
        return Ok(());
    }
    ui::step("Reading", format!("the source of {name}"));
    let scratch = Scratch::new_in(cache.root())?;
    let tree = scratch.path().join("source");
    source::export_commit(url, &pin.commit, &tree)?;
    let pin = choose_ranges(recipes, set, name, pin, &tree)?;
    for (input, spec) in &pin.inputs {
        if let Some(place) = &spec.version_from {
            move_input(recipes, set, name, input, spec, read_version(place, &tree)?)?;
        }
    }
    for patch in pin.patches() {
        match source::try_patch(patch, &recipes.patch(patch)?, &tree, false)? {
            PatchState::Applied => {}
            PatchState::Present => ui::warn(source::no_longer_needed(patch)),
            PatchState::Failed(_) => ui::warn(format!(
                "the patch {patch} does not apply to this version of `{name}`; rebase or remove it"
            )),
        }
    }
    Ok(())
}

/// Sets or clears the pin's `like`, and returns the pin laid over its ranges.
fn choose_ranges(
    recipes: &mut Folder,
    set: &str,
    name: &Name,
    mut pin: Pin,
    tree: &Utf8Path,
) -> Result<Pin> {
    let all = recipes.versions(&pin)?;
    let own = pin.build_tag();
    let by_tree =
        all.iter().find_map(|each| each.correction(&own, |file| tree.join(file).exists()));
    // If the user chose the ranges of an unknown version, the next unknown one keeps that choice.
    let is_known = all.iter().all(|each| each.range_of(&own).is_some());
    if is_known {
        pin.like = by_tree.cloned();
        let mut write = |like: Option<String>| {
            edit::table(recipes, set, &["sources", name], |table| edit::set(table, "like", like))?;
            recipes.pin_set(set)
        };
        // Without a key of its own, the pin may inherit one.
        if write(by_tree.map(ToString::to_string))?.sources[name].like != pin.like {
            write(Some(own.to_string()))?;
        }
    }
    for versions in all.iter().rev() {
        pin.inherit(versions, name)?;
    }
    Ok(pin)
}

fn read_version(VersionFrom { file, pattern }: &VersionFrom, tree: &Utf8Path) -> Result<Line> {
    let text = files::read_lossy(&tree.join(file.as_str())).unwrap_or_default();
    let found = pattern.0.captures(&text).and_then(|found| found.get(1)?.as_str().parse().ok());
    found.ok_or_else(|| {
        cannot_run!("the source has no {file} in which `{pattern}` finds a version")
            .help("correct the input's `version-from`")
    })
}

fn move_input(
    recipes: &mut Folder,
    set: &str,
    name: &str,
    input: &str,
    spec: &InputSpec,
    version: Line,
) -> Result<()> {
    if spec.version.as_ref() == Some(&version) {
        return Ok(());
    }
    edit::table(recipes, set, &["sources", name, "inputs", input], |table| {
        edit::set(table, "version", Some(version.to_string()))
    })?;
    ui::step("Pinned", format!("the input `{input}` of `{name}` at {version}"));
    forget_digest(recipes, set, name, input, spec)
}

/// An input whose URL contains the tag is now a different file.
fn forget_digests_for_tag(recipes: &mut Folder, set: &str, name: &Name, pin: &Pin) -> Result<()> {
    let mut used = pin.clone();
    for versions in recipes.versions(pin)?.iter().rev() {
        // An unknown version is refused later, with its remedy.
        used.inherit(versions, name).ok();
    }
    for (input, spec) in &pin.inputs {
        let is_replaced = used.inputs.get(input).is_some_and(|used| !used.from.depends_on_tag());
        if spec.from.depends_on_tag() && !is_replaced {
            forget_digest(recipes, set, name, input, spec)?;
        }
    }
    Ok(())
}

/// The URL is copied to `set`, because a set that it extends still has the old file's digest.
fn forget_digest(
    recipes: &mut Folder,
    set: &str,
    name: &str,
    input: &str,
    spec: &InputSpec,
) -> Result<()> {
    let InputOrigin::Archive { url, folder, .. } = &spec.from else { return Ok(()) };
    edit::table(recipes, set, &["sources", name, "inputs", input, "from", "archive"], |table| {
        edit::set(table, "url", Some(url.to_string()));
        edit::set(table, "folder", folder.as_ref().map(ToString::to_string));
        edit::set(table, "sha256", None::<String>);
    })?;
    ui::warn(format!(
        "the input `{input}` of `{name}` has no digest for this tag; run `lock --resolve`"
    ));
    Ok(())
}
