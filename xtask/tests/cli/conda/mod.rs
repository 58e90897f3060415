//! Tests that take a program from conda-forge, through micromamba.

mod ccache;
mod nginx;
mod python;
mod stores;
mod vulkan;
mod workflows;

use crate::support::Sandbox;

/// Installs a package once for all runs, and returns the path of its program.
fn program(sandbox: &Sandbox, package: &str, name: &str) -> String {
    let prefix = format!("{}/conda/{package}", env!("CARGO_TARGET_TMPDIR"));
    sandbox.sh(&format!(
        "mkdir -p '{prefix}.lock'; exec 9<'{prefix}.lock'; flock 9
        [ -x '{prefix}/bin/{name}' ] || micromamba create -qy -p '{prefix}' --override-channels -c conda-forge {package}"
    ));
    format!("{prefix}/bin/{name}")
}
