//! A sealed folder loses nothing.

use serde_json::json;

use crate::support::project::{FOLDER, RECIPE};
use crate::support::{Sandbox, each};

pub const ON_DEVICE: &str = "[smoke.on-device]\ndevice = '(sum) 3'\nproof = []
    command = { name = 'work', program = 'tiny-cli', args = ['12'], expect = ['sum 3 3'] }";

fn manifest(sandbox: &Sandbox) -> serde_json::Value {
    sandbox.json(&format!("{FOLDER}/manifest.json"))
}

#[test]
#[ignore = "needs gpg"]
fn a_narrowed_seal_keeps_the_other_jobs_and_the_signature_or_refuses() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.make_key("ours");
    let seal = |gpu: &str, key: &str| {
        sandbox.fake_jobs(&format!("--gpu {gpu}"), &format!("--out dist {key}"))
    };
    seal("gfx1151", "").exits(0);
    seal("gfx120X", "--key ours.secret").exits(0).says("Keeping tiny-linux-gfx1151");
    assert_eq!(each(&manifest(&sandbox)["assets"], "target"), ["gfx1151", "gfx120X"]);
    assert_eq!(manifest(&sandbox)["partial"], false);

    sandbox.sh("cp -a dist before");
    seal("gfx1151", "").exits(2).says("--key");
    sandbox.edit(RECIPE, "[cmake]", "[cmake]\nMORE = 'ON'");
    seal("gfx1151", "--key ours.secret").exits(2).says("tiny-linux-gfx120X");
    sandbox.sh("diff -r before dist");
}

#[test]
fn merge_takes_jobs_of_one_recipe_and_the_runs_of_every_copy() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.fake_jobs("", "--out plain").exits(0);
    sandbox.write("upstream/evidence", "hardware");
    sandbox.fake_jobs("--gpu gfx1151", "--out tested").exits(0);
    for line in ["merge plain tested --out dist", "merge plain --records tested --out dist"] {
        sandbox.sh("rm -rf dist");
        sandbox.run(line).exits(0);
        let tested = &sandbox.json(&format!("{FOLDER}/qualification.json"))["gpu_tested_targets"];
        assert_eq!(*tested, json!({ "gfx1151": true, "gfx1200": false, "gfx1201": false }));
    }
    sandbox.run("merge plain --records plain --out dist").exits(1).says("no run on hardware");

    sandbox.edit(RECIPE, "[cmake]", "[cmake]\nMORE = 'ON'");
    sandbox.fake_jobs("--gpu gfx120X", "--out changed").exits(0);
    sandbox.run("merge tested changed --out mixed").exits(1).says("different recipes");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_record_is_made_in_place_and_outlasts_a_failure() {
    let sandbox = Sandbox::tiny_native();
    sandbox.append(RECIPE, ON_DEVICE);
    sandbox.release().exits(0);
    sandbox.sh(&format!("ln -s {FOLDER} latest; cd latest; \"$CROSSDOCK\" smoke . --on-device --record; \"$CROSSDOCK\" verify ."));
    sandbox.run("smoke latest --on-device --record").exits(0);
    sandbox.sh(&format!("test -L latest; cp -a {FOLDER} before"));

    sandbox.edit(RECIPE, "sum 10 10", "sum 11");
    sandbox.release().exits(1).says("v1.0.failed");
    sandbox.sh(&format!(
        "diff -r before {FOLDER}; ls {FOLDER}.failed/report.html {FOLDER}.failed/*.tar.gz"
    ));
    sandbox.run("publish dist --to dir:store").exits(1).says("v1.0.failed");
    sandbox.edit(RECIPE, "sum 11", "sum 10 10");
    sandbox.release().exits(0);
    assert_eq!(sandbox.list("dist/tiny"), ["v1.0"]);
    assert_eq!(sandbox.json(&format!("{FOLDER}/qualification.json"))["gpu_tested"], true);
}
