//! The audit in someone else's workflow.

use crate::support::actions::read_workflow;
use crate::support::bundle::function;
use crate::support::{CROSSDOCK, Ran, Sandbox, each};

/// `b` is sound, and `c` lacks five libraries.
fn two_bundles() -> Sandbox {
    let sandbox = Sandbox::bundle();
    sandbox.sh("cp -a b c");
    (1..=5).for_each(|number| sandbox.library(&format!("libsdk{number}.so"), "", ""));
    sandbox.library("c/libgpu.so", &function("gpu", &[]), "libsdk?.so");
    sandbox
}

#[test]
fn several_paths_get_one_verdict_and_one_cause_is_one_finding() {
    let sandbox = two_bundles();
    sandbox.is_broken("c b", "libraries", "libsdk5.so");
    sandbox.is_sound("b c --waive libraries:libgpu.*");
    sandbox.is_broken("c --waive libraries:other* --waive symbols:**", "libraries", "libgpu.so");
    sandbox.run("audit c --waive library:**").exits(2).says("did you mean `libraries`");
    let all = sandbox.run("audit absent c b --json").exits(2).json();
    assert_eq!(each(&all["artifacts"], "path"), ["absent", "c", "b"]);
    assert_eq!(each(&all["findings"], "check"), ["libraries"]);
}

#[test]
fn the_action_annotates_each_finding_on_one_line() {
    let sandbox = two_bundles();
    sandbox.sh(&format!(
        "mv c 'c,1'; mkdir -p temp/crossdock; ln -s '{CROSSDOCK}' temp/crossdock/crossdock"
    ));
    let action = read_workflow(include_str!("../../../../action.yml"));
    let script =
        action["runs"]["steps"].as_array().unwrap().last().unwrap()["run"].as_str().unwrap();
    let run = |options: &str| {
        let mut shell = sandbox.program("bash");
        shell.envs([
            ("GITHUB_ACTIONS", "true"),
            ("RUNNER_TEMP", "temp"),
            ("PATHS", "b\n\nc*\n"),
            ("OPTIONS", options),
        ]);
        Ran::of(shell.args(["-eo", "pipefail", "-c", script]))
    };
    run("")
        .exits(1)
        .says("::error title=libraries in c%2C1::libgpu.so: libsdk1.so, ")
        .says("%0Aship it");
    run("--waive libraries:*\n--glibc 9.9").exits(0).never_says("::error");
}
