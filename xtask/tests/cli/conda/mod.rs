//! Tests that take a program from conda-forge, through micromamba.

mod python;
mod stores;

use crate::support::Sandbox;

/// Installs a package once for all runs, and returns the path of its program.
fn program(sandbox: &Sandbox, package: &str, name: &str) -> String {
    let prefix = format!("{}/conda/{package}", env!("CARGO_TARGET_TMPDIR"));
    sandbox.sh(&format!(
        "[ -x '{prefix}/bin/{name}' ] || micromamba create -qy -p '{prefix}' --override-channels -c conda-forge {package}"
    ));
    format!("{prefix}/bin/{name}")
}
