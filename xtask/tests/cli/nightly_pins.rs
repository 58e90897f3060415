//! Pins that follow a branch or an index.

use crate::support::Sandbox;
use crate::support::project::{PINS, RECIPE};
use crate::support::server::Server;

const NIGHTLY: &str = "recipes/pins/nightly.toml";

fn checkout() -> Sandbox {
    let sandbox = Sandbox::tiny();
    sandbox.pin_git();
    sandbox.write(NIGHTLY, "schema = 1\nextends = 'release'\nchannel = 'nightly'\n");
    sandbox.sh("git init -q; git -C upstream branch -M main; $CROSSDOCK lock --submodules");
    sandbox
}

fn commit(sandbox: &Sandbox, time: &str) -> String {
    sandbox.sh(&format!("cd upstream; GIT_COMMITTER_DATE={time} git commit -q --allow-empty -m next; git rev-parse HEAD"))
}

/// The tag of the nightly release, after `lock` has run with these options.
#[track_caller]
fn tag_after(sandbox: &Sandbox, options: &str) -> String {
    sandbox.run(&format!("lock --pins nightly {options}")).exits(0);
    sandbox.run("lock --check").exits(0);
    let plan = sandbox.run("plan --pins nightly --json").exits(0).json();
    plan["releases"][0]["tag"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs git"]
fn each_commit_gets_a_tag_of_its_own_and_the_stable_pin_stays() {
    let (sandbox, follow) = (&checkout(), "--follow");
    let stable = sandbox.read(PINS);
    sandbox.run("lock --follow --pins nightly").exits(2).says("branch:NAME");
    let first = commit(sandbox, "2026-11-04T23:30:00-05:00");
    assert_eq!(tag_after(sandbox, "--update tiny=branch:main"), "v1.0-20261105");
    let pins = sandbox.read(NIGHTLY);
    sandbox.sh("git -C upstream tag v1.1");
    assert_eq!((&*tag_after(sandbox, follow), sandbox.read(NIGHTLY)), ("v1.0-20261105", pins));
    commit(sandbox, "2026-11-05T09:00:00Z");
    assert_eq!(tag_after(sandbox, follow), "v1.1-20261105-r2");
    commit(sandbox, "2026-11-06T09:00:00Z");
    sandbox.sh("git -C upstream tag v1.2");
    assert_eq!(tag_after(sandbox, follow), "v1.2-20261106");
    sandbox.run("plan --pins nightly").exits(0).says("tiny-engine_1.2+git20261106-1_arm64.deb");
    assert_eq!(tag_after(sandbox, &format!("--update tiny=commit:{first}")), "v1.1-20261105");
    assert_eq!(sandbox.read(PINS), stable);

    for (template, tag) in
        [("{version}-{date}", "v1.1-20261105"), ("nightly-{date}", "nightly-20261105")]
    {
        sandbox.sh(&format!("sed -i 's/^tag = .*/tag = \"{template}\"/' {RECIPE}"));
        sandbox.run("plan --pins nightly").exits(0).says(&format!("tiny {tag} ("));
        sandbox.run("plan").exits(2).says("has no date");
    }
}

#[test]
#[ignore = "needs git"]
fn lock_changes_all_its_files_or_none() {
    let sandbox = checkout();
    commit(&sandbox, "2026-11-05T09:00:00Z");
    sandbox.sh("git -C upstream tag v1.1; mkdir debian");
    sandbox.run("lock").exits(0);
    let state = || {
        sandbox
            .sh("git ls-files -s; find recipes debian .gitmodules -type f | sort | xargs sha256sum")
    };
    let before = state();
    for (second, said) in [
        ("tony=v1.1", "did you mean `tiny`"),
        ("tiny=branch:mian", "has no branch mian"),
        ("tiny=commit:abc", "40 digits"),
        (&format!("tiny=commit:{}", "1".repeat(40)), "has the commit"),
    ] {
        sandbox.run(&format!("lock --update tiny=v1.1 --update {second}")).exits(2).says(said);
        assert_eq!(state(), before);
    }
    sandbox.write(".git/index.lock", "");
    sandbox.run("lock --update tiny=v1.1").exits(2).says("index.lock").says("no file was changed");
    assert_eq!(state(), before);
    sandbox.sh("rm -rf .git");
    sandbox.run("lock --update tiny=v1.1").exits(2).says("not in a git checkout").says("git init");
    Sandbox::new().run("lock").exits(2).says("crossdock init");
}

#[test]
#[ignore = "needs git"]
fn an_sdk_follows_an_index_and_its_users_get_a_new_revision() {
    let (sandbox, server) = (&checkout(), Server::start());
    sandbox.edit(
        RECIPE,
        "boards = [\"q6a\"]",
        "rocm = { sdks = 'engines', bundled = true, targets = ['gfx1151'] }",
    );
    sandbox.edit(RECIPE, "\"arm64\"", "\"amd64\"");
    sandbox.pin_sdk("{ therock = {} }");
    let policy = include_str!("../../recipes/policy/rocm.toml")
        .replace("https://", &format!("{}/", server.url));
    sandbox.write("recipes/policy/rocm.toml", policy);
    // The page builds its links in the browser, from an array.
    let list = |host: &str, names: &[&str]| {
        let folder = format!("/{host}.repo.amd.com/rocm/core/tarball/");
        let names =
            Vec::from_iter(names.iter().map(|name| format!("therock-dist-linux-{name}.tar.gz")));
        names.iter().for_each(|name| server.serve(&format!("{folder}{name}"), &**name));
        let files = serde_json::Value::from_iter(
            names.iter().map(|name| serde_json::json!({ "name": name })),
        );
        server.serve(&folder, format!("<script>const files = {files};</script>"));
    };
    list("stable", &["gfx1151-10.9.0", "gfx1151-10.10.0", "gfx1151-10.11.0rc1"]);
    assert_eq!(tag_after(sandbox, "--update engines=latest --resolve"), "v1.0-r2");
    assert!(sandbox.read(NIGHTLY).contains("\"10.10.0\""));

    list(
        "nightly",
        &[
            "gfx1151-10.12.0a20261104",
            "gfx1151-tests-10.12.0a20261105",
            "gfx110X-all-10.12.0a20261105",
        ],
    );
    assert_eq!(tag_after(sandbox, "--update engines=nightly --resolve"), "v1.0-r3");
    assert_eq!(tag_after(sandbox, "--follow --resolve"), "v1.0-r3");
    sandbox.write("tarball", "therock-dist-linux-gfx1151-10.12.0a20261104.tar.gz");
    let pins = sandbox.read(NIGHTLY);
    assert!(pins.contains(&sandbox.sha256("tarball")), "{pins}");
    sandbox
        .run("lock --pins nightly --update engines=10.12.0a20261106 --resolve")
        .exits(2)
        .says("404");
    sandbox.run("lock --pins nightly --update engines=3.0").exits(2).says("policy/rocm.toml");
    assert_eq!(sandbox.read(NIGHTLY), pins);
    assert_eq!(tag_after(sandbox, "--update engines=10.9.0"), "v1.0-r4");
    sandbox.run("plan --pins nightly").exits(0).says("unresolved");
}
