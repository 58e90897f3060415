//! All that ships with an engine besides its own code.

mod inputs;
mod layout;
mod npm;
mod programs;
mod runtime_package;
mod runtimes;
mod symbols;

use sha2::{Digest, Sha256};

use crate::support::project::{PINS, RECIPE};
use crate::support::{Sandbox, host_glibc};

const ARCHIVE: &str = "dist/tiny/v1.0/tiny-v1.0-amd64.tar.gz";

/// The tiny project for this machine, with `extra` at the end of its CMake code.
pub fn native(extra: &str) -> Sandbox {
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

/// An engine whose runtime, from an input, is 8 MiB that do not shrink.
pub fn with_large_runtime() -> Sandbox {
    let sandbox = native("");
    sandbox.edit(RECIPE, "plugins = [", "plugins = ['libvendor-*.so', ");
    sandbox.append(RECIPE, "[inputs.vendor]\ninto = 'vendor'\nlibraries = 'lib'\nfrom.archive = { url = '../files/vendor.tar', sha256 = 'x' }
        licenses = [{ component = 'vendor', spdx = 'MIT', file = 'TERMS' }]");
    sandbox.write("vendor/TERMS", "Copyright 2026 the vendor");
    ["a", "b", "c", "d"].into_iter().for_each(|name| set_library(&sandbox, name, name));
    sandbox
}

/// Gives the runtime a library whose 2 MiB follow from `seed`.
pub fn set_library(sandbox: &Sandbox, name: &str, seed: &str) {
    let noise = (0u32..1 << 16).flat_map(|n| Sha256::digest(format!("{seed}{n}")));
    sandbox.write("noise", Vec::from_iter(noise));
    sandbox.write("library.c", r#"__asm__(".section .rodata\n.incbin \"noise\"\n.text");"#);
    sandbox.sh(&format!("mkdir -p vendor/lib; cc -shared -s library.c -o vendor/lib/libvendor-{name}.so; tar -cf files/vendor.tar -C vendor ."));
    let digest = sandbox.sha256("files/vendor.tar");
    sandbox.sh(&format!("sed -i \"s/sha256 = '[0-9a-z]*'/sha256 = '{digest}'/\" {RECIPE}"));
}

/// Releases a changed engine as this revision, and returns its folder.
pub fn release_revision(sandbox: &Sandbox, revision: u32) -> String {
    sandbox.sh(&format!("sed -i '/^revision/d; /^cmake/d' {PINS}"));
    sandbox.append(
        PINS,
        &format!(
            "revision = {revision}\ncmake.TINY_VERSION = '1.0 from main.c, revision {revision}'"
        ),
    );
    sandbox.release().exits(0).stdout.trim().to_owned()
}
