//! `lock --resolve`: records the digests that the pins lack, and renews stale wheel locks.

use std::collections::{BTreeMap, BTreeSet};

use super::{edit, wheels};
use crate::formats::plan::{Plan, Request, SdkSource};
use crate::formats::recipe::{Folder, InputOrigin, Interpreter, Origin, PinSet, Policy};
use crate::formats::types::{Line, Name, Sha256};
use crate::stages::{inputs, plan, source};
use crate::sys::{Cache, Result, download, net, ui};

/// `after_download` is called when a large download has given its digest, so that the caller can
/// save that before the next one may fail.
pub fn resolve(
    recipes: &mut Folder,
    request: &Request,
    cache: &Cache,
    after_download: impl Fn(&Folder) -> Result<()>,
) -> Result<()> {
    let pins = &recipes.pin_set(&request.pins)?;
    let digest_of = |url: &str| {
        download::digest(cache, &net::address(url)?)
            .map_err(|error| error.or_help("check the network"))
    };
    for (name, pin) in pins.sources.iter().filter(|(_, pin)| !pin.from.is_resolved()) {
        let digest = source::resolve(&pin.from, recipes, cache)
            .map_err(|error| error.or_help("check the network"))?;
        let kind = if matches!(pin.from, Origin::Pypi { .. }) { "pypi" } else { "archive" };
        record(recipes, pins, &["sources", name, "from"], [kind, "sha256"], digest)?;
        ui::step("Resolved", format!("{name}: {digest}"));
    }
    let policy = recipes.policy()?;
    let plan = plan::plan(recipes, &policy, request)?;
    for (pin, name, url) in unresolved_inputs(&plan) {
        let digest = inputs::resolve(&url, recipes, cache)
            .map_err(|error| error.or_help("check the network"))?;
        record(
            recipes,
            pins,
            &["sources", pin, "inputs", name, "from"],
            ["archive", "sha256"],
            digest,
        )?;
        ui::step("Resolved", format!("{pin} {name}: {digest}"));
    }
    let python = plan.jobs().find_map(|(_, job)| job.build.python.as_ref());
    if let Some(Interpreter::Archive { url, sha256: None }) = python.map(|python| &python.pin.from)
    {
        let digest = digest_of(url)?;
        record(recipes, pins, &["python", "from"], ["archive", "sha256"], digest)?;
        after_download(recipes)?;
        ui::step("Resolved", format!("python: {digest}"));
    }
    for ((pin, key), url) in unresolved_sdks(&plan, recipes, &policy, request)? {
        let digest = digest_of(&url)?;
        record(recipes, pins, &["sdks", &pin, "from"], ["therock", &key], digest)?;
        after_download(recipes)?;
        ui::step("Resolved", format!("{pin} {key}: {digest}"));
    }
    for (release, job) in plan.jobs() {
        let python = job.build.python.as_ref();
        let Some(python) = python.filter(|python| python.lock_sha256.is_none()) else { continue };
        let lock = wheels::resolve(release, python, recipes, cache)
            .map_err(|error| error.within(&job.id))?;
        recipes.change(&python.lock, lock.to_string())?;
        ui::step(
            "Resolved",
            format!("{}: {} wheels", recipes.path(&python.lock), lock.bundled.len()),
        );
    }
    Ok(())
}

/// A digest goes where its pin is written, which may be a pin set that `pins` extends.
fn record(
    recipes: &mut Folder,
    pins: &PinSet,
    from: &[&str],
    [kind, key]: [&str; 2],
    digest: Sha256,
) -> Result<()> {
    let set = edit::nearest(recipes, pins, from)?;
    edit::table(recipes, set, &[from, &[kind]].concat(), |table| {
        edit::set(table, key, Some(digest.to_string()))
    })
}

/// The source's pin, the input's name and its address.
fn unresolved_inputs(plan: &Plan) -> BTreeSet<(&Name, &Name, String)> {
    let mut unresolved = BTreeSet::new();
    for (release, job) in plan.jobs() {
        for input in &job.build.inputs {
            if let InputOrigin::Archive { url, sha256: None, .. } = &input.from {
                unresolved.insert((&release.source.pin, &input.name, url.to_string()));
            }
        }
    }
    unresolved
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
        Vec::from_iter(plan.jobs().filter_map(|(_, job)| job.build.toolchain.rocm.clone()));
    for (release, job) in plan.jobs() {
        let Some(rocm) = job.sdk().filter(|rocm| !rocm.bundled) else { continue };
        for isa in job.target.isas.iter().filter(|_| !job.build.device_targets.is_empty()) {
            let one_isa = Request {
                recipes: vec![release.recipe.to_string()],
                gpus: vec![isa.to_string()],
                os: Some(job.target.os),
                rocm: Some(rocm.version.clone()),
                ..request.clone()
            };
            let narrowed = plan::plan(recipes, policy, &one_isa)?;
            sdks.extend(narrowed.jobs().filter_map(|(_, job)| job.build.toolchain.rocm.clone()));
        }
    }
    let unresolved = sdks.into_iter().filter_map(|rocm| match rocm.from {
        SdkSource::Therock { url, key, sha256: None } => Some(((rocm.pin, key), url)),
        _ => None,
    });
    Ok(unresolved.collect())
}
