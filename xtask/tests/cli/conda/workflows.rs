use crate::support::actions::read_workflow;
use crate::support::{PACKAGE, Sandbox};

#[test]
#[ignore = "needs micromamba"]
fn actionlint_accepts_the_workflows_and_no_script_holds_an_expression() {
    let sandbox = Sandbox::new();
    let actionlint = format!("'{}'", super::program(&sandbox, "actionlint", "actionlint"));
    sandbox.run("init --workflow --tool-repository acme/crossdock").exits(0);
    sandbox.sh(&format!("git init -q; {actionlint}"));
    // It checks the inputs, secrets and permissions of a call only within one repository.
    sandbox.sh(&format!(
"sed 's|acme/crossdock/\\(.*\\)@.*|./\\1|' .github/workflows/release.yml >.github/workflows/caller.yml
cp -r '{PACKAGE}/../.github' .; {actionlint}"
));
    for name in sandbox.list(".github/workflows") {
        let workflow = read_workflow(&sandbox.read(&format!(".github/workflows/{name}")));
        assert_eq!(workflow["permissions"]["contents"], "read", "{name}");
        let jobs = workflow["jobs"].as_object().unwrap().values();
        for step in jobs.filter_map(|job| job["steps"].as_array()).flatten() {
            assert!(!step["run"].as_str().unwrap_or_default().contains("${{"), "{name}");
        }
    }
}
