//! The environment of a build's commands: their variables, the SDK's settings, and the folders that
//! are visible inside a Debian root.

use std::env;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::{Itertools, chain};

use super::Build;
use crate::gpu::rocm::{BuildContext, BuildSettings};
use crate::stages::toolchain::Toolchain;
use crate::sys::cache::CacheDir;
use crate::sys::exec::{self, Environment};
use crate::sys::{Cache, Command, Result, files, platform};

pub const LOCALE: &str = "C.UTF-8";

pub struct BuildEnvironment<'a> {
    pub variables: Environment,
    /// The path of this executable, as seen from inside the build.
    pub tool: Utf8PathBuf,
    pub sdk: Option<BuildSettings>,
    toolchain: &'a Toolchain,
    tree: &'a Utf8Path,
    caches: [Utf8PathBuf; 2],
}

impl<'a> BuildEnvironment<'a> {
    pub fn prepare(build: &Build<'a>, tree: &'a Utf8Path) -> Result<Self> {
        let &Build { context, job, toolchain, .. } = build;
        let tool: Utf8PathBuf =
            if toolchain.is_in_root() { "/run/crossdock".into() } else { exec::own_executable()? };
        let programs = job.build.program_folders(&tree.join("source"));
        let mut variables = clean_environment(toolchain, &programs, tree, &context.cache)?;
        let device_code = match &context.device_code {
            Some(folder) => files::canonical(folder)?,
            None => context.cache.dir(CacheDir::DeviceCode),
        };

        let caches = [Utf8PathBuf::from(&variables["CCACHE_DIR"]), device_code.clone()];
        caches.iter().try_for_each(fs_err::create_dir_all)?;
        let for_sdk = BuildContext {
            tree,
            isas: &job.target.isas,
            compiler: toolchain.compiler,
            tool: &tool,
            device_code: &device_code,
            ccache: toolchain.ccache.as_deref(),
            debug_symbols: job.build.debug_symbols,
        };
        let sdk = toolchain.rocm.as_ref().map(|sdk| sdk.build_settings(&for_sdk)).transpose()?;
        for (name, value) in sdk.iter().flat_map(|sdk| &sdk.variables) {
            variables.insert(name.to_string(), value.clone());
        }
        Ok(Self { variables, tool, sdk, toolchain, tree, caches })
    }

    /// Makes `command` run in the build tree, with these variables and with access to `folders`.
    pub fn wrap(&self, command: Command, folders: &[&Utf8Path]) -> Result<Command> {
        let own = self.caches.iter().map(Utf8PathBuf::as_path).chain([self.tree]);
        let mut shared: Vec<_> =
            own.chain(folders.iter().copied()).map(|folder| (folder, folder)).collect();
        let executable = exec::own_executable()?;
        shared.push((&executable, &self.tool));
        self.toolchain.enter(command.only_env(self.variables.clone()).folder(self.tree), &shared)
    }
}

/// The variables of a build. Only ccache's settings are inherited from the caller.
///
/// `SOURCE_DATE_EPOCH` stays unset, because some engines take it as a request to leave out AVX2.
fn clean_environment(
    toolchain: &Toolchain,
    input_programs: &[Utf8PathBuf],
    tree: &Utf8Path,
    cache: &Cache,
) -> Result<Environment> {
    let temporary = tree.join("tmp");
    files::remove(&temporary)?;
    fs_err::create_dir(&temporary)?;
    let mut environment = toolchain.variables.clone();
    let mut set = |name: &str, value: &dyn ToString| {
        environment.insert(name.to_owned(), value.to_string());
    };
    set("PATH", &search_path(toolchain, input_programs));
    for name in ["HOME", "TMPDIR", "TMP", "TEMP"] {
        set(name, &temporary);
    }
    set("LC_ALL", &LOCALE);
    set("TZ", &"UTC");
    if let Some(cmake) = toolchain.programs.get("cmake") {
        set("CMAKE", cmake);
    }
    set("NUM_JOBS", &rayon::current_num_threads());
    // Otherwise git would find any repository that contains the cache.
    set("GIT_CEILING_DIRECTORIES", &tree);
    for (name, value) in exec::no_network() {
        set(&name, &value);
    }
    set("CCACHE_DIR", &cache.root().join("ccache"));
    for (name, value) in env::vars_os() {
        let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
        if name == "CCACHE_DIR" {
            set(name, &files::absolute(value)?);
        } else if name.starts_with("CCACHE_") && !value.is_empty() {
            set(name, &value);
        }
    }
    set("CCACHE_BASEDIR", &tree);
    Ok(environment)
}

/// The build's PATH. In order: the inputs' programs, the checked compilers, the system's programs,
/// and the folders of the other tools.
fn search_path(toolchain: &Toolchain, input_programs: &[Utf8PathBuf]) -> String {
    let compilers = toolchain.compilers();
    let system = platform::system_folders();
    let others = toolchain.programs.values().map(Utf8PathBuf::as_path).map(files::parent);
    let compilers = compilers.iter().map(|path| files::parent(path));
    let pinned = input_programs.iter().map(Utf8PathBuf::as_path);
    let folders =
        chain!(pinned, compilers, system.iter().map(Utf8PathBuf::as_path), others).unique();
    let inherited = toolchain.variables.get("PATH").map(String::as_str);
    folders.map(Utf8Path::as_str).chain(inherited).join(platform::PATH_SEPARATOR)
}
