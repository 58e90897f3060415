//! Real engines, from the mirror pins. `cargo xtask test --heavy` runs these.

mod debian;
mod hip;
mod lemonade;
mod new_user;
mod vllm;
mod windows;

use std::process::Command;

use crate::support::{Ran, Sandbox, each};

/// So that a second run takes seconds.
fn with_callers_cache(command: &mut Command) -> &mut Command {
    command.env("CROSSDOCK_CACHE", std::env::var_os("CROSSDOCK_CACHE").unwrap_or_default())
}

fn release(arguments: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut command =
        sandbox.command(&format!("release {arguments} --pins mirror --install-tools"));
    let folder = Ran::of(with_callers_cache(&mut command)).exits(0).stdout.trim().to_owned();
    sandbox.run(&format!("verify {folder}")).exits(0);
    let report = sandbox.json(&format!("{folder}/qualification.json"));
    assert!(
        each(&report["assets"][0]["smoke"], "status").iter().all(|status| *status == "passed"),
        "{report}"
    );
    sandbox
}

#[test]
#[ignore = "a real build"]
fn adreno() {
    let driver = "Package: qcom-adreno-opencl-midstream\nVersion: 1\nArchitecture: arm64\n";
    for recipe in ["whisper-adreno", "llama-adreno"] {
        let sandbox = release(recipe);
        sandbox.write("driver/DEBIAN/control", driver);
        // apt must find all that the package depends on, but for the vendor's driver.
        sandbox.sh(r#"lintian --fail-on error,warning  dist/*/*/*.deb
            dpkg-deb --build driver; cp dist/*/*/*.deb ours.deb
            for suite in bookworm trixie; do
                mmdebstrap --dry-run --mode=chrootless --variant=custom --arch=arm64 \
                    --include=./driver.deb --include=./ours.deb $suite /dev/null
            done"#);
    }
}

#[test]
#[ignore = "a real build"]
fn cpu() {
    for recipe in ["whisper-cpu", "llama-cpu"] {
        release(recipe).sh("lintian --fail-on error,warning  dist/*/*/*.deb");
    }
}
