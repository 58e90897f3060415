//! `lock --resolve`: records the digests that the pins lack, and renews stale wheel locks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use camino::Utf8Path;
use itertools::Itertools;
use serde::Deserialize;

use super::edit;
use crate::context::Context;
use crate::formats::plan::{Plan, PlannedSdk, PythonJob, Release, Request, SdkSource};
use crate::formats::recipe::{Folder, InputOrigin, Interpreter, Origin, PinSet, WheelLock};
use crate::formats::types::{Line, Name, Sha256, Template};
use crate::stages::toolchain::python::Uv;
use crate::stages::{inputs, plan, source};
use crate::sys::{Cache, Error, Result, Scratch, download, fault, files, net, ui};

/// Changes the recipes in memory. `after_download` is called after each large download, so that the
/// caller can save its digest in case a later download fails.
pub fn resolve(
    context: &mut Context,
    request: &Request,
    after_download: impl Fn(&Folder) -> Result<()>,
) -> Result<()> {
    let pins = &context.recipes.pin_set(&request.pins)?;
    for (name, pin) in pins.sources.iter().filter(|(_, pin)| !pin.from.is_resolved()) {
        let digest = source::resolve(context, &pin.from).map_err(with_network_help)?;
        let kind = if matches!(pin.from, Origin::Pypi { .. }) { "pypi" } else { "archive" };
        record(&mut context.recipes, pins, &["sources", name, "from"], kind, "sha256", digest)?;
        ui::step("Resolved", format!("{name}: {digest}"));
    }
    let plan = plan::plan(&context.recipes, &context.policy, request)?;
    for (pin, name, url) in unresolved_inputs(&plan) {
        let digest = inputs::resolve(context, &url).map_err(with_network_help)?;
        let from = ["sources", pin, "inputs", name, "from"];
        record(&mut context.recipes, pins, &from, "archive", "sha256", digest)?;
        ui::step("Resolved", format!("{pin} {name}: {digest}"));
    }
    if let Some(python) = plan.jobs().find_map(|(_, job)| job.build.python.as_ref())
        && let Interpreter::Archive { url, sha256: None } = &python.pin.from
    {
        let digest = digest_of(url, &context.cache)?;
        record(&mut context.recipes, pins, &["python", "from"], "archive", "sha256", digest)?;
        after_download(&context.recipes)?;
        ui::step("Resolved", format!("python: {digest}"));
    }
    for ((pin, key), url) in unresolved_sdks(context, &plan, request)? {
        let digest = digest_of(&url, &context.cache)?;
        record(&mut context.recipes, pins, &["sdks", &pin, "from"], "therock", &key, digest)?;
        after_download(&context.recipes)?;
        ui::step("Resolved", format!("{pin} {key}: {digest}"));
    }
    for (release, job) in plan.jobs() {
        let Some(python) = &job.build.python else { continue };
        if python.lock_sha256.is_some() {
            continue;
        }
        let lock =
            resolve_wheels(context, release, python).map_err(|error| error.within(&job.id))?;
        context.recipes.change(&python.lock, lock.to_string())?;
        let path = context.recipes.path(&python.lock);
        ui::step("Resolved", format!("{path}: {} wheels", lock.bundled.len()));
    }
    Ok(())
}

fn digest_of(url: &str, cache: &Cache) -> Result<Sha256> {
    download::digest(cache, &net::parse_url(url)?).map_err(with_network_help)
}

fn with_network_help(error: Error) -> Error {
    error.or_help("check the network")
}

/// Writes a digest to the pin set that defines the pin, which may be a set that `pins` extends.
fn record(
    recipes: &mut Folder,
    pins: &PinSet,
    from: &[&str],
    kind: &str,
    key: &str,
    digest: Sha256,
) -> Result<()> {
    let set = edit::owner(recipes, pins, from)?;
    edit::table(recipes, &set, &[from, &[kind]].concat(), |table| {
        edit::set(table, key, Some(digest.to_string()))
    })
}

/// For each input without a digest: the name of its source's pin, its own name, and its URL.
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

/// The URL of each SDK tarball without a digest, by its pin and its key in that pin.
fn unresolved_sdks(
    context: &Context,
    plan: &Plan,
    request: &Request,
) -> Result<BTreeMap<(Name, Name), Line>> {
    let unresolved = sdks(context, plan, request)?.into_iter().filter_map(|rocm| match rocm.from {
        SdkSource::Therock { url, key, sha256: None } => Some(((rocm.pin, key), url)),
        _ => None,
    });
    Ok(unresolved.collect())
}

/// The SDKs of a plan, including the smaller ones that `compile` uses to build one ISA at a time.
pub fn sdks(context: &Context, plan: &Plan, request: &Request) -> Result<Vec<PlannedSdk>> {
    let mut sdks: Vec<_> = plan.jobs().filter_map(|(_, job)| job.sdk().cloned()).collect();
    for (release, job) in plan.jobs() {
        let Some(rocm) = job.sdk().filter(|rocm| !rocm.bundled) else { continue };
        if job.build.device_targets.is_empty() {
            continue;
        }
        for isa in &job.target.isas {
            let one_isa = Request {
                recipes: vec![release.recipe.to_string()],
                gpus: vec![isa.to_string()],
                os: Some(job.target.os),
                rocm: Some(rocm.version.clone()),
                ..request.clone()
            };
            let narrowed = plan::plan(&context.recipes, &context.policy, &one_isa)?;
            sdks.extend(narrowed.jobs().filter_map(|(_, job)| job.sdk().cloned()));
        }
    }
    Ok(sdks)
}

/// From this version on, setuptools needs no other package to build a wheel.
const SDIST_BUILDER: &str = "setuptools>=70.2";

/// A lock file in the format of PEP 751. uv lists only the target platform's wheels in it.
#[derive(Deserialize)]
struct Pylock {
    #[serde(default)]
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    #[serde(default)]
    wheels: Vec<Distribution>,
    sdist: Option<Distribution>,
}

#[derive(Deserialize)]
struct Distribution {
    url: String,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

/// Resolves a job's requirements to exact versions and digests.
fn resolve_wheels(context: &Context, release: &Release, job: &PythonJob) -> Result<WheelLock> {
    let cache = &context.cache;
    let uv = Uv::prepare(job, cache)?;
    let scratch = Scratch::new_in(cache.root())?;
    let mut wanted: Vec<String> = job.recipe.requirements.iter().map(Template::to_string).collect();
    if !job.recipe.requirement_files.is_empty() {
        source::fetch(context, release)?.extract(&scratch.path().join("source"))?;
        wanted.extend(job.recipe.requirement_files.iter().map(|file| format!("-r source/{file}")));
    }
    let bundled = compile(&uv, job, &wanted, scratch.path())?;
    let mut build_only = Vec::new();
    let for_source = job.recipe.build.iter().flat_map(|build| &build.requirements);
    let mut tools: Vec<String> = for_source.map(Template::to_string).collect();
    if !job.recipe.sdists.is_empty() {
        tools.push(SDIST_BUILDER.to_owned());
    }
    if !tools.is_empty() {
        // The build tools must be compatible with exactly the bundled versions.
        let pinned = bundled.iter().map(|package| format!("{}=={}", package.name, package.version));
        let wanted: Vec<String> = pinned.chain(tools).collect();
        build_only = compile(&uv, job, &wanted, scratch.path())?;
        build_only.retain(|tool| bundled.iter().all(|package| package.name != tool.name));
    }
    let lines = |packages: &[Package]| {
        packages.iter().map(|package| package.line(job, cache)).collect::<Result<_>>()
    };
    Ok(WheelLock {
        inputs: job.inputs.clone(),
        bundled: lines(&bundled)?,
        build_only: lines(&build_only)?,
    })
}

impl Package {
    fn line(&self, job: &PythonJob, cache: &Cache) -> Result<String> {
        let files =
            if job.recipe.is_sdist(&self.name) { self.sdist.as_slice() } else { &self.wheels };
        if files.is_empty() {
            return Err(fault!("the index has no sdist of {} {}", self.name, self.version)
                .help("remove it from `python.sdists`"));
        }
        let digest = |file: &Distribution| match file.hashes.get("sha256") {
            Some(stated) => stated.parse::<Sha256>().map_err(Error::fault),
            // AMD's indexes list no digests.
            None => download::digest(cache, &net::parse_url(&file.url)?),
        };
        let digests = files.iter().map(digest).collect::<Result<BTreeSet<_>>>()?;
        Ok(WheelLock::line(&self.name, &self.version, digests))
    }
}

fn compile(uv: &Uv, job: &PythonJob, wanted: &[String], folder: &Utf8Path) -> Result<Vec<Package>> {
    files::write(&folder.join("wanted.in"), wanted.join("\n"))?;
    files::write(&folder.join("without.in"), job.recipe.without.iter().join("\n"))?;
    files::remove(&folder.join("pylock.toml"))?;
    let command = uv.with_indexes(&["pip", "compile", "wanted.in"])?;
    let command = command.args(["--excludes=without.in", "--output-file=pylock.toml"]);
    let output = command
        .args(job.recipe.sdists.iter().map(|name| format!("--no-binary={name}")))
        .arg(format!("--python-version={}", job.pin.version))
        .folder(folder)
        .run(Duration::MAX);
    let output = output.map_err(|error| {
        error.help(
            "check the network, and `python.requirements`; a package that has no wheel \
             belongs in `python.sdists`",
        )
    })?;
    // uv only warns about an unknown extra, but the bundle would lack that ISA's kernels.
    if let Some(warning) = output.lines().find(|line| line.contains("does not have an extra named"))
    {
        return Err(Error::fault(warning.trim_start_matches("warning: "))
            .help("build only for the ISAs that the index has wheels for"));
    }
    let lock: Pylock = toml::from_str(&files::read_text(&folder.join("pylock.toml"))?)
        .map_err(|error| Error::cannot_run(error).within("uv's lock"))?;
    Ok(lock.packages)
}
