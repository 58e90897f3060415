use crate::support::project::RECIPE;
use crate::support::{Ran, Sandbox};

const PACKAGES: &str = "binutils-aarch64-linux-gnu cmake g++-aarch64-linux-gnu gcc-aarch64-linux-gnu ninja-build qemu-user";

/// Runs with nothing on PATH but the sandbox's `bin/`.
fn run_bare(sandbox: &Sandbox, line: &str) -> Ran {
    Ran::of(sandbox.command(line).env("PATH", sandbox.path("bin")))
}

#[test]
fn a_missing_tool_stops_everything_with_the_command_that_installs_it() {
    let sandbox = Sandbox::tiny();
    for line in ["doctor", "release tiny"] {
        run_bare(&sandbox, line)
            .exits(2)
            .says(&format!("apt-get install -y --no-install-recommends {PACKAGES}\n"));
    }
    assert_eq!(sandbox.list(""), ["files", "recipes", "upstream"]);
}

#[test]
fn install_tools_calls_apt_and_then_looks_again() {
    let sandbox = Sandbox::tiny();
    sandbox.script("bin/sudo", r#"exec "$@""#);
    sandbox.script("bin/apt-get", r#"echo "$@" >>calls"#);
    run_bare(&sandbox, "doctor --install-tools")
        .exits(2)
        .says(&format!("Installing {PACKAGES}"))
        .says("not on PATH");
    assert_eq!(
        sandbox.read("calls"),
        format!("update\ninstall -y --no-install-recommends {PACKAGES}\n")
    );

    let tools = "cmake ninja qemu-aarch64 aarch64-linux-gnu-gcc aarch64-linux-gnu-g++ aarch64-linux-gnu-strip";
    sandbox.script(
        "bin/apt-get",
        &format!("for tool in {tools}; do /bin/ln -sf sudo bin/$tool; done"),
    );
    run_bare(&sandbox, "doctor --install-tools").exits(0);
    sandbox.edit(RECIPE, "1MiB", "900000TiB");
    run_bare(&sandbox, "doctor").exits(2).says("of disk");
}
