//! Resolves a job's requirements into a lock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use camino::Utf8Path;
use itertools::Itertools;
use serde::Deserialize;

use crate::formats::plan::{PythonJob, Release};
use crate::formats::recipe::{Folder, WheelLock};
use crate::formats::types::{Sha256, Template};
use crate::stages::source;
use crate::stages::toolchain::python::Uv;
use crate::sys::{Cache, Error, Result, Scratch, download, fault, files, net};

/// From this version on, it needs no other package to make a wheel.
const SDIST_BUILDER: &str = "setuptools>=70.2";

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
    let bundled = compile(&uv, job, &wanted, scratch.path())?;
    let mut build_only = Vec::new();
    let for_source = job.recipe.build.iter().flat_map(|build| &build.requirements);
    let for_sdists = job.recipe.sdists.first().map(|_| SDIST_BUILDER.to_owned());
    let tools = Vec::from_iter(for_source.map(Template::to_string).chain(for_sdists));
    if !tools.is_empty() {
        // The build's tools must get on with the very versions that are bundled.
        let pinned = bundled.iter().map(|package| format!("{}=={}", package.name, package.version));
        build_only = compile(&uv, job, &Vec::from_iter(pinned.chain(tools)), scratch.path())?;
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
                .help("take it out of `python.sdists`"));
        }
        let digest = |file: &Distribution| match file.hashes.get("sha256") {
            Some(stated) => stated.parse::<Sha256>().map_err(Error::fault),
            // AMD's indexes state none.
            None => download::digest(cache, &net::address(&file.url)?),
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
    let said = command
        .args(job.recipe.sdists.iter().map(|name| format!("--no-binary={name}")))
        .arg(format!("--python-version={}", job.pin.version))
        .folder(folder)
        .run(Duration::MAX);
    let said = said.map_err(|error| error.help("check the network, and `python.requirements`; a package that has no wheel belongs in `python.sdists`"))?;
    // Only a warning to uv, and the bundle would lack that ISA's kernels.
    if let Some(warning) = said.lines().find(|line| line.contains("does not have an extra named")) {
        return Err(Error::fault(warning.trim_start_matches("warning: "))
            .help("build only for the ISAs that the index serves"));
    }
    let lock: Pylock = toml::from_str(&files::read_text(&folder.join("pylock.toml"))?)
        .map_err(|error| Error::cannot_run(error).within("uv's lock"))?;
    Ok(lock.packages)
}
