//! Calls the `cmake` and `cc` crates. They read the environment, print and panic, so they run in a
//! child process of the tool.

use std::collections::BTreeMap;
use std::{io, panic, thread};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::environment;
use crate::formats::types::Arch;
use crate::sys::platform::{self, ProcessTree};
use crate::sys::{Error, Result, exec, files};

/// The hidden subcommand that runs this.
pub const COMMAND: &str = "run-cmake";

/// A host triple that equals no target, so that the `cc` crate always names the GNU compiler by its
/// triple, and never uses the machine's `cc`.
const HOST: &str = "unknown-unknown-linux-gnu";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub tree: Utf8PathBuf,
    pub arch: Arch,
    /// The C and C++ compilers. With `None`, the `cc` crate finds those for Linux.
    pub compilers: Option<[Utf8PathBuf; 2]>,
    pub defines: BTreeMap<String, String>,
    pub targets: Vec<String>,
    pub configure: bool,
}

pub fn run(request: &Utf8Path) -> Result<()> {
    // Standard input closes when the parent dies, even from SIGKILL. The parent's lock on the build
    // tree is then released, so the build must stop.
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        ProcessTree::own().terminate();
    });

    let request: Request = files::read_json(request)?;
    let triple = format!("{}-unknown-linux-gnu", request.arch.cpu());
    let mut config = cmake::Config::new(request.tree.join("source"));
    config.host(HOST).target(&triple).profile("Release").generator("Ninja");
    config.out_dir(&request.tree).always_configure(request.configure);
    let [c, cxx] = match &request.compilers {
        Some(named) => named.clone(),
        None => [compiler(&triple, false)?, compiler(&triple, true)?],
    };
    config.define("CMAKE_C_COMPILER", platform::for_cmake(c.as_str()));
    config.define("CMAKE_CXX_COMPILER", platform::for_cmake(cxx.as_str()));
    // `cc` would set the plain C locale for the whole build.
    config.env("LC_ALL", environment::LOCALE);
    for (name, value) in &request.defines {
        // CMake strips one pair of outer single quotes, even if they belong to different words.
        let is_quoted = value.len() > 1 && value.starts_with('\'') && value.ends_with('\'');
        config.define(name, if is_quoted { format!("'{value}'") } else { value.clone() });
    }
    // The crate supports only one target, so the targets are passed directly to ninja.
    config.no_build_target(true);
    for target in &request.targets {
        config.build_arg(target);
    }
    // The log already has the cause, and the panic message would only distract from it.
    panic::set_hook(Box::new(|_| {}));
    panic::catch_unwind(panic::AssertUnwindSafe(|| config.build()))
        .map(drop)
        .map_err(|_| Error::fault("CMake failed"))
}

/// The compiler's path. The flags that `cc` suggests are ignored, because they are meant for Rust.
fn compiler(triple: &str, cxx: bool) -> Result<Utf8PathBuf> {
    let mut build = cc::Build::new();
    build.host(HOST).target(triple).opt_level(0).debug(false).cargo_metadata(false).cpp(cxx);
    let tool = build.try_get_compiler().map_err(Error::cannot_run)?;
    exec::require(&tool.path().to_string_lossy())
}
