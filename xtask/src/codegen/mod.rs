//! The files of Crossdock's own repository that are generated from its code and its recipes. No
//! other repository has them, so the command that writes them is hidden.

mod containers;
mod debian;
mod reference;

use camino::Utf8Path;

use crate::formats::plan::Request;
use crate::formats::recipe::{Folder, schema};
use crate::stages::plan;
use crate::sys::{Result, cannot_run, fault, files, json, ui};

/// Writes each generated file that is out of date. With `only_check`, fails instead of writing.
pub fn run(recipes: &Folder, only_check: bool, cli: clap::Command) -> Result<()> {
    let is_crossdock = |root: &Utf8Path| root.join("xtask/src/codegen").is_dir();
    let Some(root) = recipes.checkout().filter(|root| is_crossdock(root)) else {
        return Err(
            cannot_run!("this is not Crossdock's own repository").help("run `lock` instead")
        );
    };
    let mut outdated = Vec::new();
    for (path, text) in generated_files(recipes, cli)? {
        if files::read_text(&root.join(&path)).is_ok_and(|old| old == text) {
            continue;
        }
        if only_check {
            outdated.push(path);
        } else {
            files::write(&root.join(&path), text)?;
            ui::step("Wrote", path);
        }
    }
    if outdated.is_empty() {
        return Ok(());
    }
    Err(fault!("generated files are out of date: {}", outdated.join(", "))
        .help("run `cargo xtask codegen`"))
}

/// The path and the text of each generated file.
fn generated_files(recipes: &Folder, cli: clap::Command) -> Result<Vec<(String, String)>> {
    let policy = recipes.policy()?;
    let mut generated = Vec::new();
    let mut plans = Vec::new();
    for pins in recipes.pin_set_names()? {
        let request = Request { pins: pins.to_string(), ..Request::default() };
        let plan = plan::plan(recipes, &policy, &request)?;
        if pins == "release" {
            generated.extend(debian::files(&plan, &policy));
        }
        plans.push(plan);
    }
    generated.extend(containers::files(&plans, &policy));
    for (name, schema) in [("recipe", schema::recipe()), ("pins", schema::pins())] {
        generated.push((format!("recipes/schemas/{name}.json"), json::text(&schema)));
    }
    generated.push((reference::PATH.to_owned(), reference::page(cli)));
    Ok(generated)
}
