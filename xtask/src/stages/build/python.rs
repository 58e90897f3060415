//! Installs a job's locked packages directly into its interpreter, without a virtual environment,
//! and builds the pinned source against them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};
use itertools::Itertools;

use super::environment::BuildEnvironment;
use super::{Build, Built, log, settings};
use crate::formats::archive;
use crate::formats::plan::PythonJob;
use crate::formats::recipe::{Variable, WheelLock};
use crate::formats::types::{Sha256, Template, Values};
use crate::stages::toolchain::python::{self, Uv};
use crate::sys::cache::CacheDir;
use crate::sys::{
    Cache, Error, Result, Scratch, cannot_run, download, files, offline, platform, pypi, ui,
};

/// Downloads every locked package into the cache, by installing the wheels into a scratch folder.
pub fn fetch(job: &PythonJob, lock: &WheelLock, cache: &Cache) -> Result<()> {
    let uv = Uv::prepare(job, cache)?;
    let scratch = Scratch::new_in(cache.root())?;
    let prefix = scratch.path().join("prefix");
    python::unpack(&job.pin, &prefix, cache)?;
    let (sdists, mut wheels) = sdists_and_wheels(job, lock);
    wheels.extend(lock.build_only.iter().cloned());
    let python = prefix.join("bin").join(job.pin.versioned_name());
    install_wheels(&uv, job, wheels, &python, scratch.path())?;
    for (name, version, digest) in sdists.iter().filter_map(|line| WheelLock::split(line)) {
        fetch_sdist(job, name, version, digest, cache)?;
    }
    Ok(())
}

fn sdists_and_wheels(job: &PythonJob, lock: &WheelLock) -> (Vec<String>, Vec<String>) {
    let is_sdist =
        |line: &String| WheelLock::split(line).is_some_and(|(name, ..)| job.recipe.is_sdist(name));
    lock.bundled.iter().cloned().partition(is_sdist)
}

pub fn install(
    build: &Build,
    job: &PythonJob,
    lock: &WheelLock,
    check_source: impl FnOnce(&Utf8Path) -> Result<()>,
) -> Result<Built> {
    let &Build { release, toolchain, .. } = build;
    let cache = &build.context.cache;
    let built_from =
        job.recipe.build.as_ref().map(|spec| (spec, &release.source, toolchain.all_versions()));
    let packages = (&lock.bundled, &lock.build_only, &job.recipe.overriding);
    let key = Sha256::key(&(&job.pin, packages, built_from));
    let entry = cache.lock(CacheDir::Builds, &format!("{}-{key}", build.job.id))?;
    let tree = entry.path();
    let uv = Uv::prepare(job, cache)?;
    let prefix = tree.join("prefix");
    let python = prefix.join("bin").join(job.pin.versioned_name());
    let builder = WheelBuilder { build, uv: &uv, tree, python: &python, tools: &lock.build_only };
    let started = Instant::now();

    // A build runs the packages' scripts, which have the interpreter's absolute path. So the prefix
    // cannot be built elsewhere and renamed, and a stamp marks it as complete instead.
    let stamp = tree.join("installed");
    if !stamp.exists() {
        files::remove(&prefix)?;
        python::unpack(&job.pin, &prefix, cache)?;
        let (sdists, wheels) = sdists_and_wheels(job, lock);
        install_wheels(&uv, job, wheels, &python, tree)?;
        for (name, version, digest) in sdists.iter().filter_map(|line| WheelLock::split(line)) {
            let sdist = fetch_sdist(job, name, version, digest, cache)?;
            ui::step("Building", format!("{name} {version} from its sdist"));
            builder.install_sdist(&sdist).map_err(|error| error.within(name))?;
        }
        files::write(&stamp, "")?;
    }

    let mut date = archive::EARLIEST;
    if let (Some(spec), Some(source)) = (&job.recipe.build, build.source) {
        date = super::extract(build, source, &entry)?;
        check_source(&tree.join("source"))?;
        let wheels = entry.once("wheel", |out| {
            ui::step("Building", format!("{} {}", build.job.id, release.tag));
            builder.build(&tree.join("source"), &spec.env, out)
        })?;
        builder.install_from(&wheels)?;
    }
    Ok(Built {
        source: tree.join("source"),
        binaries: prefix,
        date,
        known_programs: Default::default(),
        notices: Vec::new(),
        compile_time: started.elapsed(),
        stored_isas: Default::default(),
        _tree: entry,
    })
}

fn install_wheels(
    uv: &Uv,
    job: &PythonJob,
    mut lines: Vec<String>,
    python: &Utf8Path,
    scratch: &Utf8Path,
) -> Result<()> {
    ui::step("Installing", format!("{} wheels of {}", lines.len(), job.lock));
    // uv installs in parallel, so a path that two wheels share would go to either one. The wheels
    // in `overriding` are therefore installed last, one at a time.
    let turn = |line: &String| {
        job.recipe.overriding.iter().position(|name| line.starts_with(&format!("{name}==")))
    };
    lines.sort_by_key(turn);
    lines
        .chunk_by(|a, b| turn(a) == turn(b))
        .try_for_each(|batch| uv.install(python, batch, scratch))
}

/// Downloads an sdist from the first index that has it.
fn fetch_sdist(
    job: &PythonJob,
    name: &str,
    version: &str,
    digest: Sha256,
    cache: &Cache,
) -> Result<Utf8PathBuf> {
    download::verified(cache, digest, || {
        offline::forbid(format!("the sdist of {name} {version}"))?;
        let mut causes = String::new();
        let own = job.recipe.indexes.iter().map(ToString::to_string);
        for index in own.chain([pypi::index()?]) {
            match pypi::sdist_on(&index, name, version) {
                Ok(link) => return Ok(link),
                Err(error) => causes += &format!("\n    {}", error.cause()),
            }
        }
        Err(cannot_run!("no index gave the sdist of {name} {version}:{causes}")
            .help("check the network, and `python.indexes`"))
    })
}

/// Builds wheels against the bundle's own packages, with locked build tools and no network.
struct WheelBuilder<'a> {
    build: &'a Build<'a>,
    uv: &'a Uv<'a>,
    tree: &'a Utf8Path,
    /// The bundle's interpreter.
    python: &'a Utf8Path,
    /// The locked packages that only the build needs.
    tools: &'a [String],
}

impl WheelBuilder<'_> {
    fn install_sdist(&self, sdist: &Utf8Path) -> Result<()> {
        let scratch = Scratch::new_in(self.tree)?;
        let [source, wheels] = ["source", "wheels"].map(|name| scratch.path().join(name));
        archive::unpack(sdist, &source, |name| Some(name.split_once('/')?.1))?;
        self.build(&source, &BTreeMap::new(), &wheels)?;
        self.install_from(&wheels)
    }

    fn install_from(&self, folder: &Utf8Path) -> Result<()> {
        for name in files::list(folder)?.iter().filter(|name| name.ends_with(".whl")) {
            self.uv.install_file(self.python, &folder.join(name))?;
        }
        Ok(())
    }

    /// Writes the wheel of `source` into the folder `out`. `variables` come from the recipe.
    fn build(
        &self,
        source: &Utf8Path,
        variables: &BTreeMap<Variable, Template>,
        out: &Utf8Path,
    ) -> Result<()> {
        let &Build { job, toolchain, .. } = self.build;
        let tree = self.tree;
        let tools = self.install_tools()?;
        let mut environment = BuildEnvironment::prepare(self.build, tree)?;
        let mut path = vec![tools.join("bin"), files::parent(self.python).to_owned()];
        let mut own = vec![
            ("CC", toolchain.gnu("gcc").to_string()),
            ("CXX", toolchain.gnu("g++").to_string()),
            ("MAX_JOBS", rayon::current_num_threads().to_string()),
            ("PYTHONDONTWRITEBYTECODE", "1".to_owned()),
        ];
        if let Some(sdk) = &environment.sdk {
            path.insert(1, sdk.programs.clone());
            own.extend(sdk.wheel_variables.clone());
            // setup.py starts CMake, so a toolchain file is the only way to pass options with
            // spaces.
            let file = settings::sdk_toolchain_file(&sdk.cmake, tree)?;
            own.push(("CMAKE_TOOLCHAIN_FILE", file.into_string()));
        }
        let path = path
            .iter()
            .map(|folder| folder.as_str())
            .chain([environment.variables["PATH"].as_str()]);
        own.push(("PATH", path.into_iter().join(platform::PATH_SEPARATOR)));
        environment.variables.extend(own.into_iter().map(|(name, value)| (name.to_owned(), value)));
        for (name, value) in variables {
            let value = value.fill(&Values::default().with("source", source));
            environment.variables.insert(name.to_string(), value.map_err(Error::cannot_run)?);
        }
        let command = self
            .uv
            .command(&["build", "--wheel", "--offline", "--no-build-isolation", "--python"])
            .args([tools.join("bin/python").as_str(), "--out-dir", out.as_str(), source.as_str()]);
        let command = environment.wrap(command, &self.uv.folders())?;
        log::follow(&command, &job.id, tree, |_| Ok(command.clone()), |_| Ok(())).map(drop)
    }

    /// Creates a virtual environment with the build tools, which also sees the bundle's packages.
    fn install_tools(&self) -> Result<Utf8PathBuf> {
        let tools = self.tree.join("tools");
        files::remove(&tools)?;
        self.uv
            .command(&["venv", "--no-project", "--system-site-packages", "--python"])
            .args([self.python, &tools])
            .env("PYTHONDONTWRITEBYTECODE", 1)
            .run(Duration::MAX)?;
        self.uv.install(&tools.join("bin/python"), self.tools, self.tree)?;
        Ok(tools)
    }
}
