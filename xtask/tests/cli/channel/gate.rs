//! What may leave this machine.

use crate::support::Sandbox;
use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::s3::S3;
use crate::support::store::{Kind, Store};

#[test]
#[ignore = "needs gpg"]
fn publish_and_apt_refuse_the_same() {
    let (sandbox, s3) = (Sandbox::fake_rocm(), S3::start());
    sandbox.edit(RECIPE, "[deb]", "[deb]\npackage = 'tiny-{target}'");
    sandbox.make_key("ours");
    let store = Store::s3(&sandbox, &s3);
    let refuse = |folder: &str, said: &str| {
        let before = s3.objects().clone();
        store.run(&format!("publish {folder} --to STORE")).exits(1).says(said);
        store.run(&format!("apt {folder} --out STORE --key ours.secret")).exits(1).says(said);
        assert!(*s3.objects() == before, "{said}");
    };
    sandbox.fake_jobs("--gpu gfx1151", "--out partial").exits(0);
    refuse("partial", "--allow-partial");
    sandbox.run("apt partial --out repo --key ours.secret --allow-partial").exits(0);
    sandbox.fake_jobs("tiny --source upstream", "--out local").exits(0);
    refuse("local", "--source");
    sandbox.fake_jobs("", "--out dist --key ours.secret").exits(0);
    sandbox.sh(&format!("cp -r {FOLDER} stripped; rm stripped/SHA256SUMS.asc"));
    refuse("stripped", "no valid signature");

    store.run("publish dist --to STORE").exits(0);
    store.run("store withdraw STORE tiny v1.0 --reason wrong").exits(0);
    refuse("dist", "withdrawn: wrong");

    sandbox.edit(RECIPE, "crossdock.test", "example.org");
    sandbox.set_tag("v2");
    sandbox.fake_jobs("", "--out unnamed --key ours.secret").exits(0);
    refuse("unnamed", "deb.maintainer");
    store.run("preflight tiny --to STORE --key ours.secret").exits(1).says("deb.maintainer");
    sandbox.run("publish unnamed --to dir:own").exits(0).says("placeholder");
}

#[test]
#[ignore = "needs gpg"]
fn apt_asks_the_recipes_own_store_for_withdrawals() {
    let sandbox = Sandbox::fake();
    sandbox.edit(RECIPE, "github:{owner}/tiny", "dir:store");
    sandbox.make_key("ours");
    sandbox.publish_fake("v1", "");
    sandbox.run("store withdraw dir:store tiny v1 --reason wrong").exits(0);
    sandbox.run("apt dist --out repo --key ours.secret").exits(1).says("withdrawn: wrong");
}

#[test]
fn only_the_release_that_is_meant_is_published_and_all_is_checked_first() {
    let sandbox = Sandbox::fake();
    sandbox.fake_release("v9", "");
    sandbox.fake_release("v10", "");
    sandbox.run("publish dist --to dir:store").exits(2).says("`publish dist/tiny/v10`");
    assert!(!sandbox.path("store").exists());
    sandbox.run("publish dist/tiny/v9 --to dir:store").exits(0);
    sandbox.run("publish dist --to dir:store").exits(0).says("v10 is published");

    sandbox.write(
        "recipes/other.toml",
        sandbox.read(RECIPE).replace("}/tiny", "}/other").replace("tiny-engine", "other"),
    );
    sandbox.fake_jobs("other", "--out dist").exits(0);
    sandbox.run("publish dist --to dir:store").exits(2).says("another recipe");
    sandbox.write("upstream/text", "changed");
    sandbox.fake_jobs("tiny", "--out dist").exits(0);
    sandbox
        .run("publish dist/other/v10 dist/tiny/v10 --to dir:store")
        .exits(1)
        .says("revision = 2");
    sandbox.edit(PINS, "\"release\"", "\"mirror\"");
    sandbox.fake_jobs("tiny", "--out mirror").exits(0);
    sandbox.run("publish dist/other/v10 mirror/tiny/v10 --to dir:new").exits(2).says("channels");
    assert!(!sandbox.path("store/other").exists() && !sandbox.path("new").exists());
}

#[test]
fn preflight_notices_a_change_under_a_published_tag() {
    let sandbox = Sandbox::fake();
    sandbox.publish_fake("v1", "");
    let preflight = || sandbox.run("preflight tiny --to dir:store");
    sandbox.edit(RECIPE, "sum 10 10", "sum 10");
    sandbox.edit(PINS, "tiny.tar.gz", "moved/tiny.tar.gz");
    preflight().exits(0).says("already");
    for (file, old, new) in [
        (RECIPE, "[deb]", "[deb]\ndepends = ['curl']"),
        (RECIPE, "[cmake]", "[cmake]\nMORE = 'ON'"),
        (PINS, "sha256 = '0", "sha256 = '1"),
    ] {
        sandbox.edit(file, old, new);
        preflight().exits(1).says("revision = 2");
        sandbox.edit(file, new, old);
    }
}

#[test]
fn weaker_evidence_another_package_and_a_higher_cpu_are_losses() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.edit(RECIPE, "[deb]", "[deb]\npackage = 'tiny-{target}'");
    let compare = |evidence: &str, options: &str| {
        sandbox.write("upstream/evidence", evidence);
        sandbox.fake_jobs("", &format!("--out new --previous dir:store {options}"))
    };
    compare("loaded", "").exits(0);
    let audit = sandbox.json("new/tiny/v1.0/qualification.json")["assets"][0]["audit"].clone();
    assert_eq!(audit["checks"][0]["status"], "not-run");
    sandbox.write("upstream/evidence", "simulated");
    sandbox.publish_fake("v1.0", "");
    sandbox.set_tag("v2");
    compare("loaded", "").exits(1).says("had computed in a simulator for gfx1201");
    compare("loaded", "--waive evidence").exits(0);
    compare("hardware", "").exits(0);
    sandbox.publish_fake("v2", "");
    sandbox.set_tag("v3");
    compare("simulated", "--waive evidence").exits(1).says("--waive hardware");

    sandbox.edit(RECIPE, "tiny-{target}'", "small-{target}'");
    sandbox.append(RECIPE, "[audit]\ncpu = 'x86-64-v3'");
    compare("hardware", "").exits(1).says("the package tiny-gfx1151 is gone").says("--waive cpu");
}

#[test]
fn a_prerelease_that_has_computed_nothing_is_promoted_only_by_choice() {
    let sandbox = Sandbox::fake_rocm();
    let store = Store::new(&sandbox, Kind::Folder);
    for (tag, evidence, code) in [("v1", "loaded", 1), ("v2", "simulated", 0)] {
        sandbox.write("upstream/evidence", evidence);
        sandbox.fake_release(tag, "");
        store.run("publish dist --to STORE --prerelease").exits(0);
        store.run(&format!("store promote STORE tiny {tag} --if-computed")).exits(code);
    }
    assert_eq!(store.states(), "v2 published, v1 prerelease");
}
