//! `cargo xtask ARGS`: compiles Crossdock and runs it. A cargo alias has one fixed profile, but a
//! release wants an optimised tool and `test` wants one that compiles in seconds.

use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["run", "--release", "--quiet", "--package", "crossdock"]);
    if arguments.first().is_some_and(|command| command == "test") {
        // Read at run time, since the checkout may have moved since this was compiled.
        let launcher = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
        cargo.arg("--config").arg(launcher.join("../../.cargo/test-profile.toml"));
    }
    cargo.arg("--").args(arguments);

    // `cargo run` describes this package in variables that ring's build script watches, so a cargo
    // that inherited them would compile ring again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }

    run(cargo).unwrap_or_else(|error| {
        eprintln!("error: cannot run cargo: {error}");
        ExitCode::from(2)
    })
}

/// Becomes cargo, so that a signal reaches Crossdock, which then stops its own children.
#[cfg(unix)]
fn run(mut cargo: Command) -> std::io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(&mut cargo))
}

#[cfg(not(unix))]
fn run(mut cargo: Command) -> std::io::Result<ExitCode> {
    let code = cargo.status()?.code().and_then(|code| u8::try_from(code).ok());
    Ok(ExitCode::from(code.unwrap_or(2)))
}
