//! Builds a project with npm, from the packages that its own lock file names.

use std::collections::BTreeMap;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use crate::formats::archive::Tree;
use crate::formats::recipe::Variable;
use crate::formats::types::{Sha256, Template};
use crate::stages::source;
use crate::sys::cache::CacheDir;
use crate::sys::exec::{self, Environment};
use crate::sys::{Cache, Command, Result, Scratch, fault, offline, ui};

pub const TOOL: &str = "npm";
pub const LOCK: &str = "package-lock.json";
pub const LIMIT: Duration = Duration::from_secs(3600);

/// Stops the clock, since bundlers write the time of the build into what they make.
const FIXED_TIME: &str = "--import=data:text/javascript,Date.now=()=>946684800000";

/// Returns the folder `output` of the built project, which the cache keeps by all that went in.
pub fn build(
    project: &Utf8Path,
    output: &str,
    env: &BTreeMap<Variable, Template>,
    cache: &Cache,
) -> Result<Utf8PathBuf> {
    require_lock(project)?;
    let tree = Tree::scan(project)?;
    let key = Sha256::key(&(source::digest(&tree)?, output, env));
    cache.lock(CacheDir::Builds, &format!("npm-{key}"))?.once("output", |kept| {
        let name = project.file_name().unwrap_or_default();
        ui::step("Building", format!("{name} with npm"));
        let scratch = Scratch::beside(kept)?;
        let copy = scratch.path().join(name);
        fs_err::create_dir(&copy)?;
        source::update(&tree, &copy)?;
        download(cache, "ci")?.folder(&copy).run(LIMIT).map_err(|error| {
            error.help(
                "check the network, and that this machine's Node.js is as new as the project asks",
            )
        })?;

        let mut environment = Environment::from_iter(exec::no_network());
        environment.extend(
            [
                ("PATH", std::env::var("PATH").unwrap_or_default()),
                ("HOME", scratch.path().to_string()),
                ("TZ", "UTC".to_owned()),
                ("NODE_OPTIONS", FIXED_TIME.to_owned()),
            ]
            .map(|(name, value)| (name.to_owned(), value)),
        );
        environment.extend(env.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        let command =
            Command::new(exec::require(TOOL)?).args(["run", "build"]).only_env(environment);
        let failure = command.folder(&copy).output(LIMIT)?.failure();
        let failure = failure
            .or_else(|| (!copy.join(output).is_dir()).then(|| format!("made no folder {output}")));
        match failure {
            Some(failure) => Err(fault!("`npm run build` {failure}")
                .help("correct the input, or take a prebuilt archive")),
            None => Ok(fs_err::rename(copy.join(output), kept)?),
        }
    })
}

pub fn require_lock(project: &Utf8Path) -> Result<()> {
    if project.join(LOCK).is_file() {
        return Ok(());
    }
    Err(fault!("the source has no {LOCK} in {}", project.file_name().unwrap_or_default())
        .help("correct the input's `project`"))
}

/// A command of npm's that downloads. It has the caller's registry, and runs no package's scripts.
pub fn download(cache: &Cache, command: &str) -> Result<Command> {
    Ok(Command::new(exec::require(TOOL)?)
        .args([
            command,
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--no-update-notifier",
            "--loglevel=error",
        ])
        .arg(format!("--cache={}", cache.root().join("npm")))
        .arg(if offline::is_on() { "--offline" } else { "--prefer-offline" }))
}
