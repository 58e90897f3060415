//! We write only our own files, and a user's recipe stands beside the built-in ones.

use crate::support::project::{PINS, RECIPE};
use crate::support::{Sandbox, each};

#[test]
#[ignore = "needs git"]
fn lock_leaves_a_repositorys_own_packaging_and_submodules() {
    let sandbox = Sandbox::tiny();
    let commit = sandbox.pin_git();
    let submodule = "[submodule \"mine\"]\n\tpath = submodules/mine\n\turl = ../mine\n";
    for path in [
        "debian/control",
        "debian/changelog",
        "containers/cross.packages",
        "recipes/schemas/pins.json",
    ] {
        sandbox.write(path, "mine\n");
    }
    sandbox.write(".gitmodules", submodule);
    sandbox.sh(&format!(
        "git init -q; git add debian containers .gitmodules recipes/schemas; mkdir -p submodules/mine
        git update-index --add --cacheinfo 160000 {commit} submodules/mine; git commit -qm mine"
    ));
    sandbox.run("lock").exits(0);
    sandbox.run("lock --submodules").exits(2).says(".gitmodules was not written by `lock`");
    sandbox.run("lock --check").exits(0);
    sandbox.sh("git diff --exit-code --diff-filter=MD HEAD; test ! -e debian/recipes");

    // As `git submodule add` extends a file that `lock` wrote.
    sandbox.write(
        ".gitmodules",
        format!("# Written by `cargo xtask lock` from recipes/pins/.\n{submodule}"),
    );
    sandbox.run("lock").exits(0);
    sandbox.run("lock --check").exits(0);
    assert!(sandbox.read(".gitmodules").ends_with(submodule));
    assert_eq!(sandbox.sh("git ls-files submodules"), "submodules/mine\nsubmodules/tiny");
}

#[test]
fn a_recipe_and_a_pin_set_of_ones_own_break_no_built_in_one() {
    let sandbox = Sandbox::tiny();
    sandbox.sh(&format!("mv {RECIPE} {PINS} .; $CROSSDOCK init; mv tiny.toml recipes; mv release.toml recipes/pins/acme.toml"));
    let recipes =
        |line: &str| each(&sandbox.run(line).exits(0).json()["releases"], "recipe").join(" ");
    assert_eq!(recipes("plan --pins acme --json"), "tiny");
    assert!(!recipes("plan --json").contains("tiny"));
    sandbox.run("plan tiny").exits(2).says("unknown source");

    sandbox.write("recipes/Copy of tiny.toml", "");
    sandbox.write("recipes/draft.toml", "not TOML");
    sandbox.run("plan whisper-cpu").exits(0).says("Copy of tiny.toml is left out");
    sandbox.run("plan").exits(2).says("draft.toml");
}
