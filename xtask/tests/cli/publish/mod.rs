mod delta;
mod documents;
mod github;
mod install;
mod merge;

use crate::support::Sandbox;
use crate::support::project::{FOLDER, PINS, RECIPE};

#[test]
fn a_folder_store_takes_each_tag_once_and_one_channel() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.fake_release("v1.0", "");
    let before = sandbox.sh("find dist -type f | sort | xargs sha256sum");
    sandbox.run("publish dist --to dir:store --dry-run").exits(0).says("would be");
    assert!(!sandbox.path("store").exists());
    sandbox.write("store/tiny/v1.0/SHA256SUMS", "left by a killed run");
    sandbox.write("store/tiny/v1.0/stray", "");
    sandbox.run("publish dist --to dir:store").exits(2).says("which is not part of this release");
    let marker = r#"{ "schema": 1, "files": ["SHA256SUMS", "stray"] }"#;
    sandbox.write("store/tiny/v1.0/crossdock-draft.json", marker);
    sandbox.run("publish dist --to dir:store").exits(0).says("is published");
    sandbox.run("verify store/tiny/v1.0").exits(0);
    assert_eq!(sandbox.list("store/tiny"), ["v1.0"]);
    sandbox.run(&format!("publish {FOLDER} --to dir:store")).exits(0).says("already");
    assert_eq!(sandbox.sh("find dist -type f | sort | xargs sha256sum"), before);

    sandbox.edit(RECIPE, "top = \"tiny-", "top = \"other-");
    sandbox.fake_release("v1.0", "");
    sandbox.run("publish dist --to dir:store").exits(1).says("revision = 2");
    sandbox.revise();
    sandbox.edit(PINS, "channel = \"release\"", "channel = \"mirror\"");
    sandbox.fake_release("v1.0", "");
    sandbox.run("publish dist/tiny/v1.0-r2 --to dir:store").exits(1).says("channel");
    sandbox.sh(&format!("echo >>{FOLDER}/sbom.cdx.json"));
    sandbox.run(&format!("publish {FOLDER} --to dir:other")).exits(1).says("sbom.cdx.json");
    assert!(!sandbox.path("other").exists());
}

#[test]
fn a_release_with_no_engine_archive_is_always_refused() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.fake_release("v1.0", "");
    sandbox.sh(&format!(
        r#"cd {FOLDER}; sed -i 's/"kind": "archive"/"kind": "deb"/' manifest.json
        rm SHA256SUMS; sums=$(sha256sum *); echo "$sums" >SHA256SUMS"#
    ));
    sandbox.run("publish dist --to dir:store --allow-partial").exits(1).says("no engine archive");
}
