use crate::support::project::RECIPE;
use crate::support::s3::S3;
use crate::support::store::{Kind, Store};

const PROMOTE: &str = "store promote STORE tiny v3";
const WITHDRAW: &str = "store withdraw STORE tiny v2 --delete --reason 'it crashes --> at once'";
const PRUNE: &str = "store prune STORE tiny --keep 1";
const SIGN: &str = "store sign STORE tiny --key old.secret --key new.secret";
const AT_FIRST: &str = "v3 prerelease, v2 published, v1 published";

fn fill(store: &mut Store) {
    store.clear();
    store.sandbox.sh("rm -rf app");
    for what in ["v1", "v2", "v3 --prerelease"] {
        store.run(&format!("publish --to STORE dist/tiny/{what}")).exits(0);
    }
}

pub fn promote_withdraw_and_prune(store: &mut Store) {
    fill(store);
    assert_eq!(store.install("--prerelease"), "v3");
    assert_eq!(store.install("--tag v1"), "v1");
    assert_eq!(store.install(""), "v2");
    for (line, said) in [
        ("store promote STORE tiny v4", "v4"),
        ("store withdraw STORE tiny v4 --reason x", "v4"),
        ("store prune STORE tiny --keep 0", "1 or more"),
        ("store prune STORE tony --keep 1", "did you mean `tiny`"),
    ] {
        store.run(line).exits(2).says(said);
    }
    store.run(&format!("{WITHDRAW} --dry-run")).exits(0).says("would be");
    store.run(&format!("{PRUNE} --dry-run")).exits(0).says("v1 (published) would be deleted");
    assert_eq!(store.states(), AT_FIRST);

    store.run(WITHDRAW).exits(0);
    let status = store.run("status app --json").exits(1).json();
    assert_eq!(status["state"], "update_required");
    assert_eq!(status["reason"], "v2 was withdrawn: it crashes --> at once");
    assert_eq!(store.install(""), "v1");
    store.run(PROMOTE).exits(0);
    assert_eq!(store.install(""), "v3");
    store.run(PRUNE).exits(0);
    assert_eq!(store.states(), "v3 published, v2 withdrawn");
    for line in [
        "store promote STORE tiny v2",
        "publish dist/tiny/v2 --to STORE",
        "install tiny --from STORE --into app --tag v2",
    ] {
        store.run(line).exits(1).says("it crashes");
    }
}

pub fn rotate_the_key(store: &mut Store) {
    fill(store);
    store.run("store sign STORE tiny --key new.secret").exits(1).says("--signed-by");
    store.run("install tiny --from STORE --into app --key new.public").exits(1);
    store.run(SIGN).exits(0);
    for keys in ["--key old.public", "--key new.public"] {
        store.sandbox.sh("rm -rf app");
        assert_eq!(store.install(keys), "v2");
    }
    store.run("store sign STORE tiny --key new.secret").exits(0);
    store.run("install tiny --from STORE --into other --key old.public").exits(1);
    assert_eq!(store.install("--key old.public --key new.public --tag v1"), "v1");
}

/// After each kill, users get a whole release, and the same command ends as if it had never been killed.
pub fn kill_each_command(store: &mut Store, with_signing: bool) {
    let commands = [
        (PROMOTE, "v3 published, v2 published, v1 published", "v3"),
        (WITHDRAW, "v3 prerelease, v2 withdrawn, v1 published", "v1"),
        (PRUNE, "v3 prerelease, v2 published", "v2"),
    ];
    for (line, states, tag) in commands {
        let is_killed = |number: &usize| {
            fill(store);
            if !store.is_killed_at(*number, line) {
                return false;
            }
            assert!(["v2", tag].contains(&&*store.install("")), "{line} at {number}");
            store.run(line).exits(0);
            assert_eq!(
                (&*store.states(), &*store.install("")),
                (states, tag),
                "{line} at {number}"
            );
            true
        };
        assert!((1..).take_while(is_killed).count() > 1, "{line}");
    }
    if with_signing {
        // Each run is killed one step later, and starts from what the last one left.
        fill(store);
        let is_killed = |number: &usize| {
            store.sandbox.sh("rm -rf app");
            assert_eq!(store.install("--key old.public"), "v2");
            store.is_killed_at(*number, SIGN)
        };
        assert!((1..).step_by(3).take_while(is_killed).count() > 1);
        assert_eq!(store.install("--key new.public --tag v1"), "v1");
    }
}

#[test]
#[ignore = "needs gpg"]
fn in_a_folder() {
    let sandbox = super::three_releases();
    let store = &mut Store::new(&sandbox, Kind::Folder);
    promote_withdraw_and_prune(store);
    // Other tools may take every folder that has this file for a release.
    assert_eq!(sandbox.sh("cd store1; find . -name manifest.json"), "./tiny/v3/manifest.json");
    rotate_the_key(store);
    kill_each_command(store, true);
}

#[test]
#[ignore = "needs gpg"]
fn in_s3() {
    let sandbox = super::three_releases();
    let store = &mut Store::s3(&sandbox, &S3::start());
    promote_withdraw_and_prune(store);
    rotate_the_key(store);
    kill_each_command(store, true);
}

#[test]
#[ignore = "needs gpg"]
fn on_github() {
    let sandbox = super::three_releases();
    let store = &mut Store::github(&sandbox, true);
    promote_withdraw_and_prune(store);
    rotate_the_key(store);
    kill_each_command(store, true);
}

#[test]
#[ignore = "needs gpg"]
fn on_github_with_immutable_releases() {
    let sandbox = super::three_releases();
    let store = &mut Store::github(&sandbox, false);
    promote_withdraw_and_prune(store);
    store.run(SIGN).exits(2).says("immutable");
    store.run("store withdraw STORE tiny v3 --reason wrong --dry-run").exits(2).says("--delete");
    kill_each_command(store, false);
}

#[test]
#[ignore = "needs gpg"]
fn a_release_is_compared_with_the_last_in_the_store() {
    let sandbox = super::three_releases();
    let store = &mut Store::new(&sandbox, Kind::Folder);
    fill(store);
    sandbox.set_tag("v4");
    let merge = || store.run("merge fake-jobs --out compared --previous STORE");
    sandbox.fake_jobs("", "--out whole").exits(0);
    merge().exits(0);
    sandbox.edit(RECIPE, "package = \"tiny-engine\"", "");
    sandbox.fake_jobs("", "--out less").exits(0);
    merge().exits(1).says("tiny-engine_2-1_amd64.deb");
}

#[test]
#[ignore = "needs gpg"]
fn a_killed_publish_shows_no_release_and_one_that_has_lost_its_manifest_is_an_error() {
    let (sandbox, s3) = (super::three_releases(), S3::start());
    for mut store in [Store::new(&sandbox, Kind::Folder), Store::s3(&sandbox, &s3)] {
        let publish = "publish dist/tiny/v2 --to STORE";
        let is_killed = |number: &usize| {
            store.clear();
            store.run("publish dist/tiny/v1 --to STORE").exits(0);
            let is_killed = store.is_killed_at(*number, publish);
            let states = store.states();
            assert!(["v1 published", "v2 published, v1 published"].contains(&&*states));
            store.run("store prune STORE tiny --keep 1 --dry-run").exits(0).never_says("warning");
            store.run(publish).exits(0);
            is_killed
        };
        assert!((1..).step_by(3).take_while(is_killed).count() > 3);
        sandbox
            .sh("rm -f store*/tiny/v2/manifest.json; ! find . -name crossdock-draft.json | grep .");
        s3.objects().retain(|key, _| !key.ends_with("v2/manifest.json"));
        assert!(s3.objects().keys().all(|key| !key.contains("crossdock-draft")));
        store
            .run("install tiny --from STORE --into app")
            .exits(1)
            .says("v2: its manifest.json is missing");
    }
}

#[test]
fn a_second_name_of_a_release_is_none() {
    let sandbox = crate::support::Sandbox::fake();
    sandbox.publish_fake("v1.1", "");
    sandbox.sh("cd store/tiny; ln -s v1.1 v1; ln -s v1.1 latest; cp -r v1.1 stable");
    for name in ["v1", "latest", "stable"] {
        sandbox.run(&format!("store withdraw dir:store tiny {name} --reason wrong")).exits(2);
    }
    sandbox
        .run("store prune dir:store tiny --keep 1")
        .exits(0)
        .says("nothing")
        .never_says("warning");
    sandbox.fake_release("v1", "");
    sandbox.run("publish dist/tiny/v1 --to dir:store").exits(2).says("symlink");
}
