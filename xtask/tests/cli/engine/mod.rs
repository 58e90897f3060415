//! All that ships with an engine besides its own code.

mod inputs;
mod npm;
mod programs;
mod runtimes;
mod symbols;

use crate::support::project::RECIPE;
use crate::support::{Sandbox, host_glibc};

const ARCHIVE: &str = "dist/tiny/v1.0/tiny-v1.0-amd64.tar.gz";

/// The tiny project for this machine, with `extra` at the end of its CMake code.
fn native(extra: &str) -> Sandbox {
    let sandbox = Sandbox::tiny_with(extra);
    sandbox.edit(RECIPE, "boards = [\"q6a\"]", "");
    sandbox.edit(RECIPE, "arm64", "amd64");
    sandbox.edit(RECIPE, "cortex-a76", "native");
    sandbox.edit(RECIPE, "2.99", &host_glibc());
    sandbox
}

/// Unpacks the archive into `x/`.
fn unpack(sandbox: &Sandbox) {
    sandbox.sh(&format!("rm -rf x; mkdir x; tar -xf {ARCHIVE} --strip-components=1 -C x"));
}
