//! A portable CPython, and the uv that installs wheels into it.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use super::conda;
use crate::formats::archive;
use crate::formats::plan::PythonJob;
use crate::formats::recipe::{Interpreter, PythonPin};
use crate::sys::cache::CacheDir;
use crate::sys::{Cache, Command, Result, cannot_run, download, files, net, offline, pypi, ui};

/// The programs needed to fetch this interpreter and its wheels.
pub fn tools(pin: &PythonPin) -> impl Iterator<Item = &'static str> {
    let mut tools = vec![pypi::PIP];
    if matches!(pin.from, Interpreter::Conda(_)) {
        tools.push(conda::TOOL);
    }
    tools.into_iter()
}

/// Writes the interpreter into the new folder `prefix`.
pub fn unpack(pin: &PythonPin, prefix: &Utf8Path, cache: &Cache) -> Result<()> {
    ui::step("Unpacking", format!("Python {}", pin.version));
    match &pin.from {
        Interpreter::Conda(packages) => conda::unpack(packages, prefix, cache)?,
        Interpreter::Archive { url, sha256 } => {
            let sha256 = sha256
                .ok_or_else(|| cannot_run!("{url} has no digest").help("run `lock --resolve`"))?;
            let file = download::verified(cache, sha256, || net::parse_url(url))?;
            archive::unpack(&file, prefix, installed_path)?;
        }
    }
    let program = format!("bin/{}", pin.versioned_name());
    if prefix.join(&program).is_file() {
        return Ok(());
    }
    Err(cannot_run!("the pinned interpreter has no {program}")
        .help("correct `python.version` in the pin set"))
}

/// Where a member of an interpreter's archive goes. A full archive of python-build-standalone has
/// the interpreter in `install/`, beside its licences and the objects that it was built from.
fn installed_path(member: &str) -> Option<&str> {
    let (_, inner) = member.split_once('/')?;
    match inner.split_once('/').unwrap_or((inner, "")) {
        ("install", path) => Some(path).filter(|path| !path.is_empty()),
        ("build" | "PYTHON.json", _) => None,
        _ => Some(inner),
    }
}

/// uv, taken from its official wheel because Debian 12 does not package it.
pub struct Uv<'a> {
    program: Utf8PathBuf,
    cache: Utf8PathBuf,
    job: &'a PythonJob,
}

impl<'a> Uv<'a> {
    pub fn prepare(job: &'a PythonJob, cache: &Cache) -> Result<Self> {
        let pin = &job.pin.uv;
        let entry = cache.lock(CacheDir::Roots, &format!("uv-{}", pin.sha256))?;
        let folder = entry.once("bin", |folder| {
            let start = format!("uv-{}-", pin.version);
            let end = "manylinux_2_17_x86_64";
            let is_ours = |name: &str| name.starts_with(&start) && name.contains(end);
            let what = format!("wheel of version {}", pin.version);
            let address = || pypi::file(&pypi::index()?, "uv", &what, is_ours);
            let wheel = download::verified(cache, pin.sha256, address)?;
            archive::unpack(&wheel, folder, |name| Some(name.split_once(".data/scripts/")?.1))
                .map(drop)
        })?;
        Ok(Self { program: folder.join("uv"), cache: cache.root().join("uv"), job })
    }

    /// A uv command that ignores the project's and the user's uv configuration.
    pub fn command(&self, words: &[&str]) -> Command {
        Command::new(&self.program)
            .args(["--no-config", "--no-python-downloads", "--cache-dir", self.cache.as_str()])
            .args(words)
    }

    /// The folders that must be mounted for a command to run in a Debian root.
    pub fn folders(&self) -> [&Utf8Path; 2] {
        [files::parent(&self.program), &self.cache]
    }

    /// A uv command that uses the job's package indexes. It accepts only wheels, because uv would
    /// build an sdist with tools that nothing pins.
    pub fn with_indexes(&self, words: &[&str]) -> Result<Command> {
        let indexes = self.job.recipe.indexes.iter().map(|index| format!("--index={index}"));
        Ok(self
            .command(words)
            .args(["--only-binary=:all:", "--index-strategy=unsafe-first-match"])
            .args(["--python-platform", &self.job.platform])
            .args(indexes)
            .args(offline::is_on().then_some("--offline"))
            .env("UV_DEFAULT_INDEX", pypi::index()?))
    }

    /// Installs exactly these lines of a lock file. The files are hard links into uv's cache, so
    /// nothing may edit them.
    pub fn install(&self, python: &Utf8Path, lines: &[String], scratch: &Utf8Path) -> Result<()> {
        let list = scratch.join("requirements.txt");
        files::write(&list, lines.join("\n"))?;
        let install = self.with_indexes(&["pip", "install", "--require-hashes"])?;
        let install = install.args(["--requirement", list.as_str()]);
        let remedy = if offline::is_on() {
            "run `fetch` first, with the same recipes, options and cache"
        } else {
            "check the network; if a digest differs, find out why before you resolve again"
        };
        let installed = with_install_options(install, python).run(Duration::MAX);
        installed.map(drop).map_err(|error| error.help(remedy))
    }

    pub fn install_file(&self, python: &Utf8Path, wheel: &Utf8Path) -> Result<()> {
        let install = self.command(&["pip", "install", "--offline", "--reinstall", wheel.as_str()]);
        with_install_options(install, python).run(Duration::MAX).map(drop)
    }
}

/// Installs into `python`'s environment, without uv's own metadata, which would name this machine.
fn with_install_options(install: Command, python: &Utf8Path) -> Command {
    install
        .args(["--no-deps", "--break-system-packages", "--no-installer-metadata"])
        .args(["--link-mode=hardlink", "--python", python.as_str()])
        .env("PYTHONDONTWRITEBYTECODE", 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_archive_gives_the_interpreter_and_its_licences() {
        for (member, path) in [
            ("python/install/bin/python3.13", Some("bin/python3.13")),
            ("python/licenses/LICENSE.libffi.txt", Some("licenses/LICENSE.libffi.txt")),
            ("python/build/lib/libdb.a", None),
            ("python/PYTHON.json", None),
            ("python/bin/python3.13", Some("bin/python3.13")),
        ] {
            assert_eq!(installed_path(member), path);
        }
    }
}
