//! Installs a job's locked wheels straight into its interpreter, with no virtual environment, and
//! builds the pinned source against them.

use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};

use super::{Built, Inputs, environment, log};
use crate::cache::Shelf;
use crate::error::{Error, Result};
use crate::plan::PythonJob;
use crate::recipe::{WheelBuild, WheelLock};
use crate::toolchain::python::{self, Uv};
use crate::types::{Sha256, Values};
use crate::{archive, files, ui};

pub fn install(inputs: &Inputs, job: &PythonJob, lock: &WheelLock) -> Result<Built> {
    let Inputs { release, toolchain, cache, .. } = inputs;
    let built_from =
        job.recipe.build.as_ref().map(|build| (build, &release.source, toolchain.all_versions()));
    let key = Sha256::key(&(&job.pin, job.lock_sha256, &job.recipe.overriding, built_from));
    let entry = cache.lock(Shelf::Builds, &format!("{}-{key}", inputs.job.id))?;
    let (tree, uv) = (entry.path(), Uv::prepare(job, cache)?);
    let program = format!("bin/{}", job.pin.versioned_name());
    let started = Instant::now();
    let prefix = entry.once("prefix", |prefix| {
        python::unpack(&job.pin, prefix, cache)?;
        ui::step("Installing", format!("{} wheels of {}", lock.bundled.len(), job.lock));
        // uv installs in parallel, and whichever wheel comes second would own a shared path.
        let turn = |line: &String| {
            job.recipe.overriding.iter().position(|name| line.starts_with(&format!("{name}==")))
        };
        let mut lines = lock.bundled.clone();
        lines.sort_by_key(turn);
        lines
            .chunk_by(|a, b| turn(a) == turn(b))
            .try_for_each(|batch| uv.install(&prefix.join(&program), batch, tree))
    })?;
    let mut date = archive::EARLIEST;
    if let Some((build, source)) = job.recipe.build.as_ref().zip(inputs.source) {
        date = super::extract(source, &entry)?;
        let python = prefix.join(&program);
        let wheels = entry.once("wheel", |out| {
            let tools = build_tools(&uv, &python, lock, tree)?;
            build_wheel(inputs, build, &uv, &tools, out)
        })?;
        for name in files::list(&wheels)?.iter().filter(|name| name.ends_with(".whl")) {
            uv.install_file(&python, &wheels.join(name))?;
        }
    }
    Ok(Built {
        source: tree.join("source"),
        binaries: prefix,
        date,
        compile_time: started.elapsed(),
        _tree: entry,
    })
}

/// An environment that sees the bundle's packages, and has the build's own beside them.
fn build_tools(
    uv: &Uv,
    python: &Utf8Path,
    lock: &WheelLock,
    tree: &Utf8Path,
) -> Result<Utf8PathBuf> {
    let tools = tree.join("tools");
    files::remove(&tools)?;
    let create = uv.command(&[
        "venv",
        "--no-project",
        "--system-site-packages",
        "--python",
        python.as_str(),
        tools.as_str(),
    ]);
    create.env("PYTHONDONTWRITEBYTECODE", 1).run(Duration::MAX)?;
    uv.install(&tools.join("bin/python"), &lock.build_only, tree)?;
    Ok(tools)
}

fn build_wheel(
    inputs: &Inputs,
    build: &WheelBuild,
    uv: &Uv,
    tools: &Utf8Path,
    out: &Utf8Path,
) -> Result<()> {
    ui::step("Building", format!("{} {}", inputs.job.id, inputs.release.tag));
    let tree = files::parent(tools);
    let source = tree.join("source");
    let mut environment =
        environment::clean(inputs.toolchain, tree, inputs.cache, inputs.parallel)?;
    let path = format!("{tools}/bin:{tree}/prefix/bin:{}", environment["PATH"]);
    let own = [
        ("PATH", path),
        ("CC", inputs.toolchain.gnu("gcc").to_string()),
        ("CXX", inputs.toolchain.gnu("g++").to_string()),
        ("MAX_JOBS", inputs.parallel.to_string()),
        ("PYTHONDONTWRITEBYTECODE", "1".to_owned()),
    ];
    environment.extend(own.map(|(name, value)| (name.to_owned(), value)));
    for (name, value) in &build.env {
        let value = value.fill(&Values::default().with("source", &source));
        environment.insert(name.to_string(), value.map_err(Error::cannot_run)?);
    }
    let command = uv.command(&[
        "build",
        "--wheel",
        "--offline",
        "--no-build-isolation",
        "--python",
        tools.join("bin/python").as_str(),
    ]);
    let command = command.args(["--out-dir", out.as_str(), source.as_str()]);
    log::follow(&command.only_env(environment).folder(tree), inputs.job, tree, |_| Ok(()))
}
