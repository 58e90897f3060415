use serde_json::json;

use crate::support::actions::{Actions, read_workflow};
use crate::support::github::{Asset, GitHub};
use crate::support::project::RECIPE;
use crate::support::{Ran, Sandbox};

#[test]
#[ignore = "needs git and gpg"]
fn nothing_is_published_unless_the_test_on_a_device_has_passed() {
    let (sandbox, github) = (Sandbox::tiny(), GitHub::start());
    let mut actions = Actions::new(&sandbox, &github);
    sandbox.make_key("ours");
    let secrets = json!({ "SIGNING_KEY": sandbox.read("ours.secret") });
    github.state().is_mutable = true;
    for (label, result, publish) in [
        ("", "failure", "success"),
        ("board", "success", "success"),
        ("board", "failure", "skipped"),
        ("board", "cancelled", "skipped"),
    ] {
        actions.results = json!({ "build": "success", "merge": "success", "on-device": result, "record": "success", "publish": "success" });
        let results =
            actions.run_release(&json!({ "recipe": "tiny", "on-device": label }), &secrets);
        assert_eq!(results["publish"], publish, "{}", actions.log);
    }
}

#[test]
#[ignore = "needs git and gpg"]
fn what_would_fail_at_the_end_fails_in_the_first_job() {
    let (sandbox, github) = (Sandbox::tiny(), GitHub::start());
    sandbox.write(
        "recipes/pins/open.toml",
        "schema = 1\nextends = 'release'\nsources.tiny.from.archive.url = 'x.tar.gz'",
    );
    sandbox.make_key("ours");
    let mut actions = Actions::new(&sandbox, &github);
    let key = sandbox.read("ours.secret");
    for (inputs, secrets, said) in [
        (json!({ "recipe": "tiny" }), json!({}), "SIGNING_KEY"),
        (
            json!({ "recipe": "tiny" }),
            json!({ "SIGNING_KEY": sandbox.read("ours.public") }),
            "secret",
        ),
        (
            json!({ "recipe": "tiny" }),
            json!({ "SIGNING_KEY": key, "PUBLISH_TOKEN": "wrong" }),
            "credentials",
        ),
        (
            json!({ "recipe": "tiny", "pins": "open" }),
            json!({ "SIGNING_KEY": key }),
            "lock --resolve",
        ),
        (json!({ "recipe": "tiny", "keep": "0" }), json!({ "SIGNING_KEY": key }), "1 or more"),
    ] {
        let results = actions.run_release(&inputs, &secrets);
        assert!(
            results["plan"] == "failure"
                && results["build"] == "skipped"
                && actions.log.contains(said),
            "{said}: {}",
            actions.log
        );
    }
}

#[test]
#[ignore = "needs git, gpg, curl, CMake and Ninja"]
fn the_generated_workflow_ends_in_a_published_release_and_an_apt_repository() {
    let (sandbox, github) = (Sandbox::tiny_rocm(), GitHub::start());
    github.state().is_mutable = true;
    sandbox.edit(RECIPE, "[deb]", "[deb]\npackage = 'tiny-{target}'");
    sandbox.edit(RECIPE, "bundled = true", "bundled = true, device-targets = ['tiny-hip']");
    sandbox.add_hip_source();
    sandbox.make_key("ours");
    sandbox.run("init --workflow --tool-repository acme/tiny").exits(0);
    let workflow = read_workflow(&sandbox.read(".github/workflows/release.yml"));
    let mut actions = Actions::new(&sandbox, &github);
    actions.context["inputs"] = json!({ "recipe": "tiny" });
    actions.context["secrets"] = json!({ "SIGNING_KEY": sandbox.read("ours.secret") });

    // The tool's own release, as tool.yml makes it.
    sandbox.sh("cd packed; rm -r crossdock; cp *amd64* crossdock-linux-arm64.tar.gz; sha256sum *.gz >SHA256SUMS");
    github.state().add_release(concat!("crossdock-v", env!("CARGO_PKG_VERSION")));
    for (id, name) in (1 << 20..).zip(sandbox.list("packed")) {
        let bytes = std::fs::read(sandbox.path("packed").join(&name)).unwrap();
        github.state().releases[0].assets.insert(name, Asset { id, state: "uploaded", bytes });
    }

    assert_eq!(actions.run_caller(&workflow)["publish"], "success", "{}", actions.log);
    sandbox.revise();
    let compiled = |log: &str| log.matches("crossdock: compiled device code").count();
    assert_eq!(compiled(&actions.log), 3, "{}", actions.log);
    // Only the host job caches the three objects that both families share.
    let objects = "for job in caches/tiny-* caches/host-*; do tar -tf $job | grep -c 'ccache/./.*R$' || true; done";
    assert_eq!(sandbox.sh(objects), "0\n0\n3");
    sandbox.sh("git commit -qam revise; git push -q; mkdir -p compiled/device-code/gfx1151
        touch compiled/device-code/gfx1151/unused; tar -rf caches/device-*-gfx1151@* compiled; rm -r compiled");
    assert_eq!(actions.run_caller(&workflow)["publish"], "success", "{}", actions.log);
    assert_eq!(compiled(&actions.log), 0, "{}", actions.log);
    assert_eq!(sandbox.sh("find artifacts/device-* -path '*/gfx*/*' -type f | wc -l"), "3");
    let install =
        "install tiny --from github:acme/tiny --gpu gfx1201 --key ours.public --into here";
    Ran::of(&mut github.serve(sandbox.command(install))).exits(0).says("v1.0-r2");
    let state = github.state();
    let repository =
        state.releases.iter().find(|release| release.fields["tag_name"] == "apt-release").unwrap();
    let index = String::from_utf8_lossy(&repository.assets["Packages"].bytes);
    let files = Vec::from_iter(index.lines().filter_map(|line| line.strip_prefix("Filename: ")));
    assert!(
        files.len() == 4 && files.iter().all(|name| repository.assets.contains_key(*name)),
        "{index}"
    );
}

#[test]
#[ignore = "needs git, gpg, CMake and Ninja"]
fn a_run_on_a_device_is_in_the_signed_release_and_the_next_must_have_one_too() {
    let (sandbox, github) = (Sandbox::tiny_native(), GitHub::start());
    sandbox.append(RECIPE, crate::rules::sealed::ON_DEVICE);
    sandbox.make_key("ours");
    let mut actions = Actions::new(&sandbox, &github);
    let secrets = json!({ "SIGNING_KEY": sandbox.read("ours.secret") });
    let results = actions.run_release(&json!({ "recipe": "tiny", "on-device": "board" }), &secrets);
    assert_eq!(results["publish"], "success", "{}", actions.log);
    let published = github.state().releases[0].assets["qualification.json"].bytes.clone();
    assert!(String::from_utf8_lossy(&published).contains(r#""gpu_tested": true"#));
    let install = "install tiny --from github:acme/tiny --key ours.public --into here";
    Ran::of(&mut github.serve(sandbox.command(install))).exits(0);

    sandbox.revise();
    sandbox.sh("git commit -qam revise; git push -q");
    let results = actions.run_release(&json!({ "recipe": "tiny" }), &secrets);
    assert!(
        results["merge"] == "failure" && actions.log.contains("--waive hardware"),
        "{}",
        actions.log
    );
}

#[test]
fn only_what_comes_from_conda_forge_asks_for_micromamba() {
    for (arguments, is_needed) in [
        ("vllm-cuda --pins mirror", true),
        ("vllm-cuda", false),
        ("llama-cpu --pins mirror", false),
        ("llama-vulkan", true),
    ] {
        let matrix = Sandbox::new().run(&format!("plan {arguments} --matrix")).exits(0).json();
        assert_eq!(matrix["include"][0]["micromamba"] == "true", is_needed, "{arguments}");
    }
}
