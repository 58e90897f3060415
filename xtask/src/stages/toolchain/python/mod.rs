//! A portable CPython, and the uv that installs wheels into it.

mod uv;

use camino::Utf8Path;

pub use self::uv::Uv;
use super::conda;
use crate::formats::archive;
use crate::formats::recipe::{Interpreter, PythonPin};
use crate::sys::{Cache, Result, cannot_run, download, net, pypi, ui};

/// The programs that getting this interpreter, and wheels, takes.
pub fn tools(pin: &PythonPin) -> impl Iterator<Item = &'static str> {
    [pypi::PIP].into_iter().chain(matches!(pin.from, Interpreter::Conda(_)).then_some(conda::TOOL))
}

/// Writes the interpreter into the new folder `prefix`.
pub fn unpack(pin: &PythonPin, prefix: &Utf8Path, cache: &Cache) -> Result<()> {
    ui::step("Unpacking", format!("Python {}", pin.version));
    match &pin.from {
        Interpreter::Conda(packages) => conda::unpack(packages, prefix, cache)?,
        Interpreter::Archive { url, sha256 } => {
            let sha256 = sha256
                .ok_or_else(|| cannot_run!("{url} has no digest").help("run `lock --resolve`"))?;
            let file = download::verified(cache, sha256, || net::address(url))?;
            archive::unpack(&file, prefix, |name| Some(name.split_once('/')?.1))?;
        }
    }
    let program = format!("bin/{}", pin.versioned_name());
    if prefix.join(&program).is_file() {
        return Ok(());
    }
    Err(cannot_run!("the pinned interpreter has no {program}")
        .help("correct `python.version` in the pin set"))
}
