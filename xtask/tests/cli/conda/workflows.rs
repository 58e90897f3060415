//! Runs the steps of the release workflow as GitHub would: each job in a folder of its own.

use std::collections::BTreeMap;

use yaml_rust2::{Yaml, YamlLoader};

use crate::support::github::{GitHub, TOKEN};
use crate::support::project::RECIPE;
use crate::support::{CROSSDOCK, PACKAGE, Ran, Sandbox};

/// What each `${{ expression }}` stands for.
type Context = BTreeMap<String, String>;

#[test]
#[ignore = "needs micromamba"]
fn actionlint_accepts_the_workflows_and_no_script_holds_an_expression() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp -r '{PACKAGE}/../.github' .; git init -q; '{}'",
        super::program(&sandbox, "actionlint", "actionlint")
    ));
    for name in sandbox.list(".github/workflows") {
        let workflow =
            &YamlLoader::load_from_str(&sandbox.read(&format!(".github/workflows/{name}")))
                .unwrap()[0];
        assert_eq!(workflow["permissions"]["contents"].as_str(), Some("read"), "{name}");
        for step in
            workflow["jobs"].as_hash().unwrap().values().flat_map(|job| job["steps"].clone())
        {
            assert!(!step["run"].as_str().unwrap_or_default().contains("${{"), "{name}");
        }
    }
}

fn expand(value: &Yaml, context: &Context) -> String {
    let expression = regex::Regex::new(r"\$\{\{ (.*?) \}\}").unwrap();
    let known = |found: &regex::Captures| {
        context.get(&found[1]).unwrap_or_else(|| panic!("{}", &found[1])).clone()
    };
    expression.replace_all(value.as_str().unwrap_or_default(), known).into_owned()
}

fn run_job(sandbox: &Sandbox, github: &GitHub, workflow: &Yaml, name: &str, context: &Context) {
    let (job, gh) = (&workflow["jobs"][name], super::program(sandbox, "gh", "gh"));
    sandbox.sh("rm -rf job; mkdir -p job artifacts");
    for step in job["steps"].clone() {
        let [artifact, pattern, path] =
            ["name", "pattern", "path"].map(|input| expand(&step["with"][input], context));
        match step["uses"].as_str().map(|action| action.split('@').next().unwrap()) {
            Some("actions/checkout") => drop(sandbox.sh("cp -r recipes scripts job")),
            Some("actions/upload-artifact") => drop(
                sandbox.sh(&format!("cp -rL --no-preserve=mode job/{path} artifacts/{artifact}")),
            ),
            Some("actions/download-artifact") if pattern.is_empty() => {
                drop(sandbox.sh(&format!("cp -r artifacts/{artifact} job/{path}")))
            }
            Some("actions/download-artifact") => {
                let inside = if step["with"]["merge-multiple"].is_badvalue() { "" } else { "/." };
                sandbox.sh(&format!(
                    "mkdir job/{path}; bash -c 'cp -r artifacts/{pattern}{inside} job/{path}'"
                ));
            }
            // It leaves the folder as the last run did.
            Some("actions/cache") => sandbox.write(&format!("job/{path}/earlier"), ""),
            Some("mamba-org/setup-micromamba") => assert_eq!(expand(&step["if"], context), ""),
            Some(other) => assert_eq!(other, "actions/attest-build-provenance"),
            None if step["name"].as_str() == Some("Prepare the machine") => {
                drop(sandbox.sh("cd job; [ ! -d tool ] || tar -xf tool/*.gz"))
            }
            None => {
                let mut shell = github.serve(sandbox.program("bash"));
                super::stores::point_gh_at(&mut shell, sandbox, github);
                shell.env(
                    "PATH",
                    format!("{}:{}", gh.trim_end_matches("/gh"), std::env::var("PATH").unwrap()),
                );
                shell
                    .env("GITHUB_OUTPUT", sandbox.path("output"))
                    .env("RUNNER_TEMP", sandbox.path("job"))
                    .env("ROCM_PATH", sandbox.path("sdk"));
                shell.envs([
                    ("GITHUB_REPOSITORY", "acme/tiny"),
                    ("GITHUB_REPOSITORY_OWNER", "acme"),
                    ("GITHUB_SERVER_URL", &github.api()),
                ]);
                for (variable, value) in [workflow, job, &step]
                    .iter()
                    .filter_map(|level| level["env"].as_hash())
                    .flatten()
                {
                    shell.env(variable.as_str().unwrap(), expand(value, context));
                }
                Ran::of(shell.current_dir(sandbox.path("job")).args([
                    "-eo",
                    "pipefail",
                    "-c",
                    step["run"].as_str().unwrap(),
                ]))
                .exits(0);
            }
        }
    }
}

#[test]
#[ignore = "needs micromamba, jq, gpg, CMake and Ninja"]
fn the_release_workflow_ends_in_a_published_release_and_an_apt_repository() {
    let (sandbox, github) = (Sandbox::tiny_rocm(), GitHub::start());
    github.state().is_mutable = true;
    sandbox.edit(RECIPE, "[deb]", "[deb]\npackage = 'tiny-{target}'");
    sandbox.edit(RECIPE, "bundled = true", "bundled = true, device-targets = ['tiny-hip']");
    sandbox.add_hip_source();
    sandbox.make_key("ours");
    sandbox.sh(&format!("cp -r '{PACKAGE}/../scripts' ."));
    // The tool is built already.
    sandbox.script("tool/crossdock/crossdock", &format!("exec '{CROSSDOCK}' \"$@\""));
    sandbox.script(
        "scripts/build-tool",
        &format!("exec '{CROSSDOCK}' pack ../tool/crossdock --out $1/crossdock-linux-amd64.tar.gz"),
    );
    let workflow =
        &YamlLoader::load_from_str(include_str!("../../../../.github/workflows/release.yml"))
            .unwrap()[0];
    let key = sandbox.read("ours.secret");
    let given = [
        ("inputs.recipe", "tiny"),
        ("inputs.pins", "release"),
        ("inputs.to", ""),
        ("inputs.allow-partial && '--allow-partial' || ''", ""),
        ("secrets.CCACHE_REMOTE_STORAGE", ""),
        ("secrets.SIGNING_KEY", &key),
        ("secrets.PUBLISH_TOKEN || github.token", TOKEN),
        ("github.token", TOKEN),
    ];
    let mut context: Context =
        given.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();

    for is_revision in [false, true] {
        if is_revision {
            sandbox.sh("rm -r artifacts output");
            sandbox.revise();
        }
        let jobs = workflow["jobs"].as_hash().unwrap().keys().map(|name| name.as_str().unwrap());
        for name in jobs.filter(|name| *name != "on-device") {
            let mut rows = vec![Context::new()];
            if !workflow["jobs"][name]["strategy"].is_badvalue() {
                let output = if name == "build" { "matrix=" } else { "device-matrix=" };
                let outputs = sandbox.read("output");
                let line = outputs.lines().find_map(|line| line.strip_prefix(output)).unwrap();
                let matrix: BTreeMap<String, Vec<Context>> = serde_json::from_str(line).unwrap();
                assert_eq!(matrix["include"].len(), if name == "build" { 2 } else { 3 });
                rows.clone_from(&matrix["include"]);
            }
            for row in rows {
                context
                    .extend(row.into_iter().map(|(key, value)| (format!("matrix.{key}"), value)));
                run_job(&sandbox, &github, workflow, name, &context);
            }
        }
    }
    assert_eq!(sandbox.sh("find artifacts/device-* -path '*/gfx*/*' -type f | wc -l"), "3");
    let install =
        "install tiny --from github:acme/tiny --gpu gfx1201 --key ours.public --into here";
    Ran::of(&mut github.serve(sandbox.command(install))).exits(0).says("v1.0-r2");
    let state = github.state();
    let repository =
        state.releases.iter().find(|release| release.fields["tag_name"] == "apt-release").unwrap();
    let index = String::from_utf8_lossy(&repository.assets["Packages"].bytes);
    let files: Vec<&str> =
        index.lines().filter_map(|line| line.strip_prefix("Filename: ")).collect();
    assert!(
        files.len() == 4 && files.iter().all(|name| repository.assets.contains_key(*name)),
        "{index}"
    );
}

#[test]
fn only_a_python_from_conda_forge_asks_for_micromamba() {
    for (arguments, is_needed) in [
        ("vllm-cuda --pins mirror", true),
        ("vllm-cuda", false),
        ("llama-cpu --pins mirror", false),
    ] {
        let matrix = Sandbox::new().run(&format!("plan {arguments} --matrix")).exits(0).json();
        assert_eq!(matrix["include"][0]["micromamba"] == "true", is_needed, "{arguments}");
    }
}
