use crate::support::Sandbox;
use crate::support::project::{FOLDER, RECIPE};

#[test]
#[ignore = "needs CMake and Ninja"]
fn matrix_jobs_join_into_the_release_that_one_machine_makes() {
    let sandbox = Sandbox::tiny_split();
    sandbox.cut("--only tiny-linux-gfx1151 --out jobs/a");
    sandbox.run("merge jobs --out dist").exits(1).says("of the job tiny-linux-gfx120X");
    assert!(!sandbox.path("dist").exists());
    sandbox.run("merge jobs --out dist --allow-partial").exits(0);
    assert_eq!(
        sandbox.json(&format!("{FOLDER}/manifest.json"))["missing"][0],
        "tiny-v1.0-gfx120X.tar.gz"
    );
    assert!(
        sandbox
            .read(&format!("{FOLDER}/release-notes.md"))
            .contains("lacks\n\n- `tiny-v1.0-gfx120X")
    );
    sandbox.run("publish dist --to dir:store").exits(1).says("--allow-partial");

    sandbox.cut("--only tiny-linux-gfx120X --out jobs/b");
    sandbox.run("merge jobs/b jobs/a jobs/b --out dist").exits(0);
    sandbox.cut("--out whole");
    sandbox.sh("diff -r dist whole");

    sandbox.edit(RECIPE, "top = \"tiny-", "top = \"other-");
    sandbox.cut("--only tiny-linux-gfx120X --out other");
    sandbox.run("merge jobs other --out dist").exits(1).says("different files named");
    sandbox.revise();
    sandbox.cut("--only tiny-linux-gfx120X --out revised");
    sandbox.run("merge jobs/a revised --out dist --allow-partial").exits(1).says("different pins");
    sandbox.sh("rm jobs/b/tiny/v1.0/manifest.json");
    sandbox.run("merge jobs --out dist").exits(1).says("which check failed");
    sandbox.sh("diff -r dist whole");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_missing_job_shows_when_each_has_a_tag_of_its_own() {
    let sandbox = Sandbox::tiny_split();
    sandbox.edit(RECIPE, "tag = \"{version}\"", "tag = \"{version}-{target}\"");
    let folder = sandbox.cut("--only tiny-linux-gfx1151 --out job");
    sandbox.run("merge job --out dist").exits(1).says("the release v1.0-gfx120X");
    assert_eq!(sandbox.json(&format!("{folder}/backend_versions.json"))["vllm"]["rocm"], "v1.0");
    let install = |arguments: &str| {
        sandbox.run(&format!("install tiny --from dir:job --into here {arguments}"))
    };
    install("--gpu gfx1201 --tag v1.0-gfx1151").exits(1);
    install("--gpu gfx1151 --tag v1.0").exits(0).says("v1.0-gfx1151");
}
