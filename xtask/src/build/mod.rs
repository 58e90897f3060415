//! Configures and compiles a job, in a build tree that later runs resume.
//!
//! A tree holds `source/`, `build/` and a link to the sysroot. Those names are the same in every
//! tree, so ccache's entries serve other pins and other machines too.

pub mod child;
mod environment;
mod output;
mod python;
mod settings;

use std::io::Write;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use fs_err as fs;
use jiff::Timestamp;

use self::output::{Event, Transcript};
use crate::cache::{Cache, Entry, Shelf};
use crate::error::{Error, Result};
use crate::exec::{self, Command, Running};
use crate::plan::{Job, Release};
use crate::recipe::Folder;
use crate::source::Source;
use crate::toolchain::Toolchain;
use crate::types::Sha256;
use crate::ui::{self, Progress};
use crate::{files, platform};

/// A finished build. No other run touches its tree until this is dropped.
pub struct Built {
    pub source: Utf8PathBuf,
    /// Holds every program and shared library, or the installed Python.
    pub binaries: Utf8PathBuf,
    /// The date of the source, which every packed file gets.
    pub date: Timestamp,
    _tree: Entry,
}

pub struct Inputs<'a> {
    pub release: &'a Release,
    pub job: &'a Job,
    /// `None` if the job does not build it.
    pub source: Option<&'a Source>,
    pub recipes: &'a Folder,
    pub toolchain: &'a Toolchain,
    pub cache: &'a Cache,
    /// How many compilers run at once.
    pub parallel: usize,
}

pub fn build(inputs: &Inputs) -> Result<Built> {
    let Some(python) = &inputs.job.python else { return with_cmake(inputs) };
    let lock = inputs.recipes.wheel_lock(&python.lock)?;
    let lock = lock.ok_or_else(|| {
        Error::cannot_run(format!("{} is gone", python.lock)).help("run `lock --resolve`")
    })?;
    python::install(inputs, python, &lock)
}

/// Lays the source out in the tree, unless it is there, and returns its date.
fn extract(source: &Source, tree: &Entry) -> Result<Timestamp> {
    let date_file = tree.path().join("source-date");
    tree.once("source", |folder| files::write(&date_file, source.extract(folder)?.to_string()))?;
    files::read_text(&date_file)?
        .parse()
        .map_err(|error| Error::cannot_run(error).within(&date_file))
}

fn with_cmake(
    &Inputs { release, job, source, toolchain, cache, parallel, .. }: &Inputs,
) -> Result<Built> {
    let pinned = &release.source;
    // The ISAs are not in it, so that all families share one tree and its host code.
    let key = Sha256::key(&(
        pinned.commit,
        &pinned.from,
        &pinned.patches,
        &job.cmake,
        &toolchain.versions,
    ));
    let entry =
        cache.lock(Shelf::Builds, &format!("{}-{}-{key}", release.project.name, toolchain.arch))?;
    let tree = entry.path();

    let date = extract(source.expect("a CMake job builds its source"), &entry)?;
    if let Some(sysroot) = &toolchain.sysroot {
        files::replace(&tree.join("sysroot"), |link| Ok(platform::symlink(sysroot, link)?))?;
    }

    ui::step("Building", format!("{} {}", job.id, release.tag));
    let request = settings::request(job, toolchain, tree)?;
    let environment = environment::clean(toolchain, tree, cache, parallel)?;
    let compiler_cache = Utf8PathBuf::from(&environment["CCACHE_DIR"]);
    fs::create_dir_all(&compiler_cache)?;
    let tool = exec::own_executable()?;
    let seen = if toolchain.is_in_root() { Utf8Path::new("/run/crossdock") } else { &tool };
    let command = Command::new(seen).arg(child::COMMAND).only_env(environment).folder(tree);
    let command = toolchain
        .enter(command, &[(tree, tree), (&compiler_cache, &compiler_cache), (&tool, seen)])?;
    run(command, request, job, tree)?;
    Ok(Built {
        source: tree.join("source"),
        binaries: tree.join(settings::BINARIES),
        date,
        _tree: entry,
    })
}

fn run(command: Command, mut request: child::Request, job: &Job, tree: &Utf8Path) -> Result<()> {
    // CMake reports an unused option only the first time that it sees it. So its cache is trusted
    // only with this stamp, which says that those very settings were configured and all were used.
    let stamp = tree.join("configured");
    let settings = files::to_json(&request.defines);
    request.configure = !(tree.join("build/build.ninja").exists()
        && fs::read_to_string(&stamp).is_ok_and(|old| old == settings));
    if request.configure {
        files::remove(&stamp)?;
        files::remove(&tree.join("build/CMakeCache.txt"))?;
    }
    let request_file = tree.join("request.json");
    files::write(&request_file, files::to_json(&request))?;

    let log_path = tree.join("build.log");
    let mut log = fs::File::create(&log_path)?;
    let mut transcript = Transcript::default();
    let mut progress = Progress::new("Compiling");
    let running = command.arg(request_file).start()?;
    for line in running.lines() {
        writeln!(log, "{line}")?;
        match transcript.read(&line) {
            Some(Event::Step { done, total, what }) => progress.set(done, total, what),
            Some(Event::Configured { mut unused }) => {
                unused.retain(|name| job.cmake.keys().any(|option| **option == *name));
                if !unused.is_empty() {
                    return Err(Error::cannot_run(format!("{}: CMake did not use these options: {}", job.id, unused.join(", ")))
                        .help("they are misspelt, or this version of the source lacks them; one that only some versions have belongs in the pin"));
                }
                files::write(&stamp, &settings)?;
            }
            None => {}
        }
    }
    verdict(running, &transcript, job, &log_path)
}

fn verdict(
    running: Running,
    transcript: &Transcript,
    job: &Job,
    log_path: &Utf8Path,
) -> Result<()> {
    match running.finish(Duration::MAX)?.failure() {
        None => Ok(()),
        Some(_) => {
            Err(Error::fault(format!("the build of {} failed{}", job.id, transcript.first_error()))
                .help(format!("the whole log is {log_path}")))
        }
    }
}
