//! Configures and compiles a CMake project, in a build tree that later runs resume.
//!
//! A build tree has `source/`, `build/` and a link to the sysroot. These names are the same in
//! every tree, so ccache's entries are valid for other pins and other machines too.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use camino::Utf8Path;
use fs_err as fs;
use itertools::Itertools;
use serde::Serialize;

use super::environment::BuildEnvironment;
use super::log::{self, Configuration};
use super::{Build, Built, child, licenses, optimisation, outputs, settings};
use crate::formats::plan::Job;
use crate::formats::recipe::Origin;
use crate::formats::types::{Isa, Name, Sha256};
use crate::sys::cache::CacheDir;
use crate::sys::{Command, Error, Result, exec, fault, files, json, platform, ui};

/// Which parts of the targets are built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// The whole targets, though only their device code is kept.
    DeviceCode,
    /// Only object files, except those of the targets with GPU sources.
    HostObjects,
}

pub fn build(
    build: &Build,
    targets: &[Name],
    extent: Extent,
    check_source: impl FnOnce(&Utf8Path) -> Result<()>,
) -> Result<Built> {
    let &Build { context, release, job, source, toolchain } = build;
    let cache = &context.cache;
    let plan = &job.build;
    let pinned = &release.source;
    // The cache key leaves out the ISAs, so that all GPU families share one tree and its host code.
    // It also leaves out the contents of a local checkout, so that rebuilds are incremental.
    let source_key = match &pinned.from {
        Origin::Local { path, .. } => Sha256::key(path),
        from => Sha256::key(&(pinned.commit, from)),
    };
    let mut options = plan.cmake.clone();
    if pinned.from.is_local() {
        // Otherwise each step of a bisection would fill a new tree.
        let commit = pinned.commit.short();
        options.retain(|_, value| !value.contains(commit.as_str()));
    }
    let key = Sha256::key(&(
        source_key,
        &pinned.patches,
        &plan.inputs,
        &options,
        plan.debug_symbols,
        &toolchain.versions,
    ));
    let entry = cache
        .lock(CacheDir::Builds, &format!("{}-{}-{key}", release.project.name, toolchain.arch))?;
    let tree = entry.path();
    let date = super::extract(build, source.expect("a CMake job builds its source"), &entry)?;
    check_source(&tree.join("source"))?;
    licenses::reject_moved(&job.bundle.licenses, &tree.join("source"))?;
    // The inputs' licences may need hundreds of downloads, so they are collected only for a bundle.
    let shipped = if extent == Extent::Whole { &plan.inputs[..] } else { &[] };
    let notices = crate::stages::inputs::notices(shipped, &tree.join("source"), cache)?;
    if let Some(sysroot) = &toolchain.sysroot {
        files::replace(&tree.join("sysroot"), |link| Ok(platform::symlink(sysroot, link)?))?;
    }

    ui::step("Building", format!("{} {}", job.id, release.tag));
    let environment = BuildEnvironment::prepare(build, tree)?;
    let sdk_options = environment.sdk.as_ref().map_or(&[][..], |sdk| &sdk.cmake);
    let mut request = settings::request(build, tree, targets, sdk_options)?;

    let started = Instant::now();
    let contents = (targets, &pinned.from);
    if extent == Extent::HostObjects {
        let only_configure =
            child::Request { targets: vec!["build.ninja".to_owned()], ..request.clone() };
        run(&environment, only_configure, &contents, job, tree)?;
        request.targets = host_objects(&environment, build, targets)?;
    }
    let stored_isas = run(&environment, request, &contents, job, tree)?;
    let outputs = outputs::read(tree, &plan.inputs)?;
    outputs::gather(&outputs, tree)?;
    let known_programs = outputs::programs(outputs);
    if extent == Extent::Whole {
        optimisation::require(&environment, build, &known_programs)?;
    }
    Ok(Built {
        source: tree.join("source"),
        binaries: tree.join(settings::BINARIES),
        known_programs,
        notices,
        date,
        compile_time: started.elapsed(),
        stored_isas,
        _tree: entry,
    })
}

/// The ninja targets for the object files that have no device code.
fn host_objects(
    environment: &BuildEnvironment,
    build: &Build,
    targets: &[Name],
) -> Result<Vec<String>> {
    let ninja = Command::new(&build.toolchain.programs["ninja"])
        .args(["-C", "build", "-t", "inputs"])
        .args(targets);
    let files = environment
        .wrap(ninja, &[])?
        .run(Duration::from_secs(600))
        .map_err(|error| error.help("this needs Ninja 1.11 or later"))?;
    let is_for_device = |file: &str| {
        build
            .job
            .build
            .device_targets
            .iter()
            .any(|target| file.contains(&format!("CMakeFiles/{target}.dir/")))
    };
    let objects = files.lines().filter(|file| file.ends_with(".o") && !is_for_device(file));
    // With no target at all, ninja would build everything.
    Ok(objects.chain(["build.ninja"]).map(str::to_owned).collect())
}

/// Configures if necessary, and builds. `contents` has the other values that decide which files the
/// build produces: if it changes, the tree is configured again.
fn run(
    environment: &BuildEnvironment,
    mut request: child::Request,
    contents: &impl Serialize,
    job: &Job,
    tree: &Utf8Path,
) -> Result<BTreeSet<Isa>> {
    let Job { id, build: plan, .. } = job;
    // CMake reports an unused option only the first time that it sees it. So CMake's cache is
    // reused only if this stamp shows that exactly these settings were configured, and that all
    // were used.
    let stamp = tree.join("configured");
    let settings = json::text(&(&request.defines, &plan.fatal_messages, contents));
    request.configure = !(tree.join("build/build.ninja").exists()
        && fs::read_to_string(&stamp).is_ok_and(|old| old == settings));
    if request.configure {
        files::remove(&stamp)?;
        outputs::ask_for_targets(tree)?;
        files::remove(&tree.join("build/CMakeCache.txt"))?;
        // Plug-ins are selected by pattern, so a leftover from an earlier build would be shipped.
        files::remove(&tree.join(settings::BINARIES))?;
    }
    let request_file = tree.join("request.json");
    files::write(&request_file, json::text(&request))?;
    let command = environment
        .wrap(Command::new(&environment.tool).arg(child::COMMAND).arg(request_file), &[])?;
    let repeat = |failed: Option<&str>| {
        let cmake =
            Command::new(environment.variables.get("CMAKE").map_or("cmake", String::as_str));
        let step = match failed {
            Some(target) => cmake.args(["--build", "build", "--verbose", "--target", target]),
            // The failure came before ninja ran. CMake's cache still has the options.
            None => cmake.args(["-S", "source", "-B", "build"]),
        };
        environment.wrap(step, &[])
    };
    log::follow(&command, id, tree, repeat, |Configuration { mut unused, messages }| {
        for (text, remedy) in &plan.fatal_messages {
            let matching = messages.iter().filter(|line| line.contains(text.as_str())).join("\n");
            if !matching.is_empty() {
                return Err(fault!(
                    "{id}: CMake would leave something out{}",
                    exec::tail(&matching)
                )
                .help(remedy));
            }
        }
        unused.retain(|name| plan.cmake.keys().any(|option| option == name.as_str()));
        if unused.is_empty() {
            return files::write(&stamp, &settings);
        }
        let cause = format!("{id}: CMake did not use these options: {}", unused.join(", "));
        Err(Error::cannot_run(cause).help(
            "they are misspelt, or this version of the source lacks them; \
             an option that only some versions have belongs in the pin",
        ))
    })
}
