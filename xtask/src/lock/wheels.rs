//! Resolves a job's requirements into a lock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use camino::Utf8Path;
use serde::Deserialize;

use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::files::{self, Scratch};
use crate::plan::{PythonJob, Release};
use crate::recipe::{Folder, WheelLock};
use crate::toolchain::python::Uv;
use crate::types::{Sha256, Template};
use crate::{download, net, source};

/// What PEP 751 calls a lock. uv lists only this platform's wheels in it.
#[derive(Deserialize)]
struct Pylock {
    #[serde(default)]
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    wheels: Vec<Wheel>,
}

#[derive(Deserialize)]
struct Wheel {
    url: String,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

pub fn resolve(
    release: &Release,
    job: &PythonJob,
    recipes: &Folder,
    cache: &Cache,
) -> Result<WheelLock> {
    let (uv, scratch) = (Uv::prepare(job, cache)?, Scratch::new_in(cache.root())?);
    let mut wanted: Vec<String> = job.recipe.requirements.iter().map(Template::to_string).collect();
    if !job.recipe.requirement_files.is_empty() {
        source::fetch(release, recipes, cache)?.extract(&scratch.path().join("source"))?;
        wanted.extend(job.recipe.requirement_files.iter().map(|file| format!("-r source/{file}")));
    }
    let bundled = compile(&uv, job, &wanted, scratch.path(), cache)?;
    let mut build_only = Vec::new();
    if let Some(build) = &job.recipe.build {
        // The build's tools must get on with the very versions that are bundled.
        let pinned = bundled.iter().filter_map(|line| line.split(' ').next()).map(str::to_owned);
        let wanted: Vec<String> =
            pinned.chain(build.requirements.iter().map(Template::to_string)).collect();
        build_only = compile(&uv, job, &wanted, scratch.path(), cache)?;
        build_only.retain(|line| !bundled.contains(line));
    }
    Ok(WheelLock { inputs: job.inputs.clone(), bundled, build_only })
}

fn compile(
    uv: &Uv,
    job: &PythonJob,
    wanted: &[String],
    folder: &Utf8Path,
    cache: &Cache,
) -> Result<Vec<String>> {
    files::write(&folder.join("wanted.in"), wanted.join("\n"))?;
    files::write(
        &folder.join("without.in"),
        Vec::from_iter(job.recipe.without.iter().map(|name| &**name)).join("\n"),
    )?;
    files::remove(&folder.join("pylock.toml"))?;
    let command = uv.with_indexes(&[
        "pip",
        "compile",
        "wanted.in",
        "--excludes=without.in",
        "--output-file=pylock.toml",
    ])?;
    let said = command
        .arg(format!("--python-version={}", job.pin.version))
        .folder(folder)
        .run(Duration::MAX);
    let said = said.map_err(|error| error.help("check the network, and `python.requirements`"))?;
    // Only a warning to uv, and the bundle would lack that ISA's kernels.
    if let Some(warning) = said.lines().find(|line| line.contains("does not have an extra named")) {
        return Err(Error::fault(warning.trim_start_matches("warning: "))
            .help("build only for the ISAs that the index serves"));
    }
    let lock: Pylock = toml::from_str(&files::read_text(&folder.join("pylock.toml"))?)
        .map_err(|error| Error::cannot_run(error).within("uv's lock"))?;
    let digest = |wheel: &Wheel| match wheel.hashes.get("sha256") {
        Some(stated) => stated.parse::<Sha256>().map_err(Error::fault),
        // AMD's indexes state none.
        None => download::unverified(cache, &net::address(&wheel.url)?),
    };
    let line = |package: &Package| {
        let digests = package.wheels.iter().map(digest).collect::<Result<BTreeSet<_>>>()?;
        Ok(WheelLock::line(&package.name, &package.version, digests))
    };
    lock.packages.iter().map(line).collect()
}
