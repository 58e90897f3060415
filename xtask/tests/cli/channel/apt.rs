use crate::support::Sandbox;
use crate::support::store::{Kind, Store};

fn files(sandbox: &Sandbox) -> String {
    sandbox.sh("find repo -type f | sort | xargs sha256sum")
}

#[test]
#[ignore = "needs gpg, apt and lintian"]
fn packages_leave_and_the_keyring_package_carries_the_next_key() {
    let sandbox = super::three_releases();
    let apt = |options: &str| sandbox.run(&format!("apt --out repo {options}"));
    apt("dist/tiny/v1 --key old.secret --origin 'Acme Labs' --label Engines").exits(0);
    sandbox.add_machine(sandbox.read("repo/acme-labs-release.sources").as_bytes());
    sandbox
        .with_apt("apt-get install -y tiny-engine; apt-cache policy")
        .exits(0)
        .says("o=Acme Labs")
        .says("l=Engines");

    let before = files(&sandbox);
    apt("dist --key new.secret").exits(2).says("--replace-keys");
    apt("--key old.secret --remove tiny-engine=9-1").exits(2).says("tiny-engine=1-1");
    apt("--key old.secret --keep 0").exits(2);
    apt("--key old.secret --remove tiny-engine=1-1 --dry-run").exits(0).says("would be removed");
    assert_eq!(files(&sandbox), before);

    apt("dist --key old.secret --key new.secret").exits(0);
    sandbox
        .sh("lintian --fail-on error,warning $(find repo -name 'acme-labs-archive-keyring*.deb') ");
    sandbox.with_apt("apt-get dist-upgrade -y").exits(0).says("acme-labs-archive-keyring");
    apt("--key new.secret --remove tiny-engine=3-1").exits(0);
    assert_eq!(sandbox.apt_versions(), ["2-1", "1-1"]);
    apt("--key new.secret --keep 1").exits(0);
    assert_eq!(sandbox.apt_versions(), ["2-1"]);
    assert_eq!(sandbox.sh("find repo -name 'tiny*.deb' -printf %f"), "tiny-engine_2-1_amd64.deb");

    // Once the machine has the last keyring, the old key is no good to whoever has it.
    sandbox.with_apt("apt-get dist-upgrade -y").exits(0);
    apt("--key old.secret --replace-keys").exits(0);
    sandbox.with_apt("").exits(100).says("NO_PUBKEY");
}

#[test]
#[ignore = "needs gpg and apt"]
fn apt_finds_a_whole_repository_on_github_after_a_kill_at_any_request() {
    let sandbox = super::three_releases();
    let mut store = Store::github(&sandbox, true);
    let update = "apt dist/tiny/v2 --out STORE --key old.secret --keep 1";
    let is_killed = |number: &usize| {
        store.clear();
        store.run("apt dist/tiny/v1 --out STORE --key old.secret").exits(0);
        let Kind::GitHub(github) = &store.kind else { unreachable!() };
        sandbox.sh("rm -rf machine");
        sandbox.add_machine(&github.state().releases[0].assets["crossdock-release.sources"].bytes);
        let is_killed = store.is_killed_at(*number, update);
        sandbox.with_apt("apt-get install -y --download-only tiny-engine").exits(0);
        store.run(update).exits(0);
        assert_eq!(sandbox.apt_versions(), ["2-1"], "at {number}");
        let names = Vec::from_iter(
            github.state().releases[0].assets.keys().filter(|name| name.ends_with(".deb")).cloned(),
        );
        assert_eq!(names, ["tiny-engine_2-1_amd64.deb"], "at {number}");
        is_killed
    };
    assert!((1..).take_while(is_killed).count() > 10);
}

#[test]
#[ignore = "needs gpg and apt"]
fn github_keeps_its_tag_while_releases_are_immutable_and_takes_an_empty_repository() {
    let sandbox = super::three_releases();
    let store = Store::github(&sandbox, false);
    let Kind::GitHub(github) = &store.kind else { unreachable!() };
    let add = "apt dist/tiny/v1 --out STORE --key old.secret";
    store
        .run("preflight tiny --to dir:new --apt STORE --key old.secret")
        .exits(2)
        .says("immutable");
    store.run(add).exits(2).says("immutable");
    assert!(github.state().releases.is_empty());

    github.state().is_mutable = true;
    store.run(add).exits(0);
    sandbox.add_machine(&github.state().releases[0].assets["crossdock-release.sources"].bytes);
    store.run("apt --out STORE --key old.secret --remove tiny-engine=1-1").exits(0);
    assert!(github.state().releases[0].assets.keys().all(|name| !name.ends_with(".deb")));
    sandbox.with_apt("").exits(0);
    store.run("apt dist/tiny/v2 --out STORE --key old.secret").exits(0);
    assert_eq!(sandbox.apt_versions(), ["2-1"]);
}
