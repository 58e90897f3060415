//! The environment of a build. Nothing of the caller's is in it, but for ccache's settings.

use std::env;

use camino::{Utf8Path, Utf8PathBuf};
use itertools::{Itertools, chain};

use crate::stages::toolchain::Toolchain;
use crate::sys::exec::{self, Environment};
use crate::sys::{Cache, Result, files, platform};

pub const LOCALE: &str = "C.UTF-8";

/// `SOURCE_DATE_EPOCH` stays unset: some engines take it as a request to leave out AVX2.
pub fn clean(
    toolchain: &Toolchain,
    input_programs: &[Utf8PathBuf],
    tree: &Utf8Path,
    cache: &Cache,
    parallel: usize,
) -> Result<Environment> {
    let temporary = tree.join("tmp");
    files::remove(&temporary)?;
    fs_err::create_dir(&temporary)?;
    let mut environment = toolchain.variables.clone();
    let mut set =
        |name: &str, value: &dyn ToString| environment.insert(name.to_owned(), value.to_string());
    set("PATH", &search_path(toolchain, input_programs));
    for name in ["HOME", "TMPDIR", "TMP", "TEMP"] {
        set(name, &temporary);
    }
    set("LC_ALL", &LOCALE);
    set("TZ", &"UTC");
    if let Some(cmake) = toolchain.programs.get("cmake") {
        set("CMAKE", cmake);
    }
    set("NUM_JOBS", &parallel);
    // Else git would describe whichever repository the cache happens to lie in.
    set("GIT_CEILING_DIRECTORIES", &tree);
    for (name, value) in exec::no_network() {
        set(&name, &value);
    }
    set("CCACHE_DIR", &cache.root().join("ccache"));
    for (name, value) in env::vars_os() {
        match (name.to_str(), value.to_str()) {
            (Some(name @ "CCACHE_DIR"), Some(value)) => set(name, &files::absolute(value)?),
            (Some(name), Some(value)) if name.starts_with("CCACHE_") && !value.is_empty() => {
                set(name, &value)
            }
            _ => None,
        };
    }
    set("CCACHE_BASEDIR", &tree);
    Ok(environment)
}

/// The inputs' programs, the compilers that were checked, the system's programs, and then wherever
/// other tools were.
fn search_path(toolchain: &Toolchain, input_programs: &[Utf8PathBuf]) -> String {
    let (compilers, system) = (toolchain.compilers(), platform::system_folders());
    let others = toolchain.programs.values().map(Utf8PathBuf::as_path).map(files::parent);
    let compilers = compilers.iter().map(|path| files::parent(path));
    let pinned = input_programs.iter().map(Utf8PathBuf::as_path);
    let folders =
        chain!(pinned, compilers, system.iter().map(Utf8PathBuf::as_path), others).unique();
    let inherited = toolchain.variables.get("PATH").map(String::as_str);
    folders.map(Utf8Path::as_str).chain(inherited).join(platform::PATH_SEPARATOR)
}
