use crate::support::Sandbox;
use crate::support::project::PINS;

fn checkout() -> (Sandbox, String) {
    let sandbox = Sandbox::tiny();
    let commit = sandbox.pin_git();
    sandbox.sh("git init -q");
    sandbox.run("lock --submodules").exits(0);
    (sandbox, commit)
}

#[test]
#[ignore = "needs git"]
fn check_fails_on_each_kind_of_drift_and_lock_fixes_it() {
    let (sandbox, commit) = checkout();
    let other = "1".repeat(40);
    for (drift, said) in [
        ("git update-index --force-remove submodules/tiny".to_owned(), "has a pin, but no gitlink"),
        (
            format!("git update-index --cacheinfo 160000 {other} submodules/tiny"),
            "but its pin says",
        ),
        (format!("git update-index --add --cacheinfo 160000 {other} submodules/old"), "no git pin"),
        ("sed -i /shallow/d .gitmodules".to_owned(), ".gitmodules does not match"),
    ] {
        sandbox.sh(&drift);
        sandbox.run("lock --check").exits(1).says(said);
        sandbox.run("lock").exits(0);
        sandbox.run("lock --check").exits(0);
    }
    assert_eq!(
        sandbox.sh("git ls-files -s submodules"),
        format!("160000 {commit} 0\tsubmodules/tiny")
    );
    assert_eq!(sandbox.sh("git config -f .gitmodules submodule.submodules/tiny.update"), "none");
    assert_eq!(sandbox.sh("git config -f .gitmodules submodule.submodules/tiny.shallow"), "true");
}

#[test]
#[ignore = "needs git"]
fn update_moves_the_pin_and_its_gitlink_together() {
    let (sandbox, _) = checkout();
    sandbox.append(PINS, "revision = 3");
    let newer = sandbox.sh("cd upstream; git commit -q --allow-empty -m new; git tag -a -m new v1.1; git rev-parse HEAD");
    let before = sandbox.read(PINS);
    sandbox.run("lock --update tiny=v9").exits(2).says("has no tag v9");
    sandbox.run("lock --update tony=v1.1").exits(2).says("did you mean `tiny`");
    assert_eq!(sandbox.read(PINS), before);

    sandbox.run("lock --update tiny=v1.1").exits(0);
    assert!(sandbox.read(PINS).contains(&format!("tag = \"v1.1\" # kept\ncommit = \"{newer}\"")));
    assert_eq!(
        sandbox.run("plan --json").json()["releases"][0]["tag"],
        "v1.1",
        "the revision starts again"
    );
    assert!(sandbox.sh("git ls-files -s submodules").contains(&newer));
    sandbox.run("lock --check").exits(0);
}

#[test]
#[ignore = "needs git"]
fn latest_is_the_highest_final_tag_and_codegen_follows_it() {
    let (sandbox, _) = checkout();
    sandbox.sh("mkdir debian containers; cd upstream; for tag in v1.9 v1.10 v2.0-rc1 b9000 nightly; do git tag $tag; done");
    sandbox.run("lock --update tiny=latest").exits(0).says("v1.10");
    sandbox.run("codegen").exits(2).says("not Crossdock's own repository");
    assert_eq!(sandbox.list("debian"), [""; 0]);

    sandbox.sh("mkdir -p xtask/src/codegen");
    sandbox
        .run("codegen --check")
        .exits(1)
        .says("debian/control")
        .says("containers/cross.packages");
    sandbox.run("codegen").exits(0);
    assert!(sandbox.read("debian/changelog").contains("Build tiny-engine 1.10-1."));
    assert!(sandbox.read("containers/cross.packages").contains("\nqemu-user\n"));
    sandbox.edit(crate::support::project::RECIPE, "[deb]", "[deb]\ndepends = ['driver']");
    sandbox.run("codegen --check").exits(1).says("debian/control");
}
