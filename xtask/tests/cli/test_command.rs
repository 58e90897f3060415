//! `cargo xtask test`, with the real cargo in a tiny checkout.

use crate::support::{CROSSDOCK, PACKAGE, Ran, Sandbox};

/// Those that cargo sets for a program that it runs, and that ring's build script watches.
const WATCHED: [&str; 4] =
    ["CARGO_MANIFEST_DIR", "CARGO_PKG_NAME", "CARGO_PKG_VERSION_MAJOR", "OUT_DIR"];

/// It has our launcher and cargo settings. Its xtask has a build script, as ours has, and hands its
/// arguments to Crossdock.
fn checkout() -> Sandbox {
    let sandbox = Sandbox::new();
    let main = format!(
        "use std::os::unix::process::CommandExt;
        fn main() {{
            panic!(\"{{}}\", std::process::Command::new({CROSSDOCK:?}).args(std::env::args().skip(1)).exec())
        }}
        #[test] fn quick() {{}}
        mod heavy {{ #[test] fn long() {{ panic!() }} }}"
    );
    let watch = format!(
        "fn main() {{ for name in {WATCHED:?} {{ println!(\"cargo:rerun-if-env-changed={{name}}\") }} }}"
    );
    for (path, text) in [
        (
            "Cargo.toml",
            "workspace = { members = ['xtask', 'xtask/launcher'], default-members = ['xtask'], lints = {}, exclude = ['watcher'], resolver = '3' }",
        ),
        (
            "xtask/Cargo.toml",
            "package = { name = 'crossdock', edition = '2024' }\ndependencies.watcher.path = '../watcher'",
        ),
        ("xtask/build.rs", "fn main() {}"),
        ("xtask/src/main.rs", &main),
        ("watcher/Cargo.toml", "package = { name = 'watcher', edition = '2024' }"),
        ("watcher/build.rs", &watch),
        ("watcher/src/lib.rs", ""),
    ] {
        sandbox.write(path, text);
    }
    sandbox.sh(&format!("cp -r '{PACKAGE}/../.cargo' .; cp -r '{PACKAGE}/launcher' xtask"));
    sandbox
}

fn xtask_test(sandbox: &Sandbox, filters: &[&str]) -> Ran {
    xtask(sandbox, &[&["test"], filters].concat())
}

fn xtask(sandbox: &Sandbox, arguments: &[&str]) -> Ran {
    let mut cargo = sandbox.program(env!("CARGO"));
    cargo.arg("xtask").args(arguments);
    // A user's shell has none of them.
    for name in WATCHED {
        cargo.env_remove(name);
    }
    Ran::of(cargo.env("CARGO_TARGET_DIR", sandbox.path("target")))
}

#[test]
#[ignore = "needs the tools of all tests"]
fn no_dependency_is_compiled_again() {
    let ran = xtask_test(&checkout(), &[]).exits(0);
    ran.says("Compiling crossdock").never_says("Compiling watcher");
}

#[test]
#[ignore = "needs the tools of all tests"]
fn the_tool_is_not_optimised_only_to_start_the_tests() {
    let sandbox = checkout();
    let main = "fn main() { println!(\"debug checks: {}\", cfg!(debug_assertions)) }";
    sandbox.write("xtask/src/main.rs", main);
    xtask_test(&sandbox, &[]).exits(0).says("debug checks: true");
    xtask(&sandbox, &["plan"]).exits(0).says("debug checks: false");
}

#[test]
#[ignore = "needs the tools of all tests"]
fn a_filter_must_match_a_test_that_would_run() {
    let sandbox = checkout();
    xtask_test(&sandbox, &["quick"]).exits(0).says("test quick ... ok");
    xtask_test(&sandbox, &["long"]).exits(2).says("no test's name contains long").says("--heavy");
}
