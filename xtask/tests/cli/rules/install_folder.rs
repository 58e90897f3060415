//! The install folder is the user's.

use crate::support::Sandbox;
use crate::support::project::RECIPE;
use crate::support::released::INSTALL;

/// v1.0 is installed in `app/`, and v2.0 is published. That has `tools/` where the first has `bin/`.
fn before_an_upgrade() -> Sandbox {
    let sandbox = Sandbox::tiny_native();
    sandbox.edit(RECIPE, "plugins = [", "folder = 'bin'\nplugins = [");
    sandbox.publish_as("v1.0", "");
    sandbox.run(INSTALL).exits(0);
    sandbox.edit(RECIPE, "folder = 'bin'", "folder = 'tools'");
    sandbox.publish_as("v2.0", "");
    sandbox
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn an_upgrade_leaves_all_that_is_not_in_the_receipt() {
    let sandbox = before_an_upgrade();
    sandbox.sh("cd app; mkdir -m 700 private; mkdir models; echo weights >models/a.gguf; chmod 555 models
        mkfifo bin/pipe; ln -s /nowhere bin/link; touch \"$(printf 'caf\\351')\"; chmod 750 .; chmod 600 licenses/*/*");
    let look = "cd app; stat -c '%n %i %a %F' . private models models/* bin/pipe bin/link caf*; stat -c %a licenses/*/*";
    let before = sandbox.sh(look);
    // From inside, as a shell that stands in the folder would see it.
    sandbox.sh("cd app; $CROSSDOCK install tiny --from dir:../store --into .; tools/tiny-cli");
    assert_eq!(sandbox.sh(look), before);
    assert_eq!(sandbox.list("app/bin"), ["link", "pipe"]);
    sandbox.sh("chmod 755 app/models");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn what_is_in_the_way_stops_the_upgrade_before_any_change() {
    let sandbox = before_an_upgrade();
    sandbox.sh("mv app sound; mkdir elsewhere");
    for (obstacle, named) in [
        ("echo mine >tools", "app/tools"),
        ("ln -s ../elsewhere tools", "app/tools"),
        ("mkdir tools; echo mine >tools/tiny-cli", "app/tools/tiny-cli"),
        ("mkdir -p tools/tiny-cli; echo mine >tools/tiny-cli/notes", "app/tools/tiny-cli/notes"),
    ] {
        sandbox
            .sh(&format!("rm -rf app was; cp -a sound app; (cd app; {obstacle}); cp -a app was"));
        sandbox.run(INSTALL).exits(2).says(&format!("{named} is not from the install"));
        sandbox.sh("diff -r --no-dereference was app; rmdir elsewhere; mkdir elsewhere");
    }
    // Nothing is removed through a symlink, or by a receipt that leads outside.
    sandbox.sh("rm -r app; mv sound app; mv app/bin moved; ln -s ../moved app/bin; touch outside");
    sandbox.edit("app/crossdock-install.json", "\"bin/tiny-cli\"", "\"../outside\"");
    sandbox.run(INSTALL).exits(0);
    sandbox.sh("test -f outside; app/bin/tiny-cli; app/tools/tiny-cli");
}

#[test]
#[ignore = "needs CMake, Ninja and bubblewrap"]
fn mounts_and_read_only_folders_stay() {
    let sandbox = before_an_upgrade();
    sandbox.sh("mkdir -p disk volume app/bin/models app/tools; echo weights >disk/a.gguf");
    let install = |mounts: &str, then: &str| {
        let script = format!("$CROSSDOCK {INSTALL} && {then}");
        sandbox.try_sh(&format!("bwrap --dev-bind / / {mounts} sh -c '{script}'"))
    };
    install(r#"--ro-bind app/bin "$PWD/app/bin""#, "true").exits(2).says("app/bin is read-only");
    sandbox.sh("app/bin/tiny-cli");
    install(r#"--bind disk "$PWD/app/bin/models" --tmpfs "$PWD/app/tools""#, "app/tools/tiny-cli")
        .exits(0);
    assert_eq!(sandbox.read("disk/a.gguf"), "weights\n");
    sandbox.sh("mkdir volume/lost+found");
    install(r#"--bind volume "$PWD/app""#, "true").exits(0);
    sandbox.sh("volume/tools/tiny-cli");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn damage_is_seen_and_repaired() {
    let sandbox = before_an_upgrade();
    sandbox.run(INSTALL).exits(0);
    sandbox.sh("cp -a app sound");
    let overwrite = "printf XXXX | dd of=app/tools/tiny-cli conv=notrunc";
    for harm in [
        &format!("{overwrite}; touch -r sound/tools/tiny-cli app/tools/tiny-cli"),
        "chmod -x app/tools/tiny-cli",
        "rm -r app/tools",
        "ln -sf nothing $(find app/tools -type l | head -1)",
    ] {
        sandbox.sh(harm);
        sandbox.run("status app").exits(1).says("missing or changed");
        sandbox.run(INSTALL).exits(0).says("is now");
        sandbox.sh("diff -r --no-dereference sound app; app/tools/tiny-cli");
    }
    // The first receipts have no checksums.
    let mut receipt = sandbox.json("app/crossdock-install.json");
    receipt.as_object_mut().unwrap().remove("contents").unwrap();
    // A later version may know more keys.
    receipt["job"]["smoke"]["unknown"] = true.into();
    sandbox.write("app/crossdock-install.json", receipt.to_string());
    sandbox.run(INSTALL).exits(0).says("already");
    sandbox.sh(&format!("{overwrite}; touch -d tomorrow app/tools/tiny-cli"));
    sandbox.run(INSTALL).exits(0).says("is now");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn after_a_kill_an_install_works_or_says_that_it_is_unfinished() {
    let sandbox = before_an_upgrade();
    sandbox.sh("echo mine >app/notes; cp -a app old");
    sandbox.run(INSTALL).exits(0);
    sandbox.sh("mv app new");
    let mut unfinished = 0;
    sandbox.kill_at_each_step("rm -rf app; cp -a old app", INSTALL, || {
        let status = sandbox.run("status app");
        if status.mentions("unfinished") {
            unfinished += 1;
            status.exits(1);
        } else {
            status.exits(0);
            sandbox.sh("app/*/tiny-cli");
        }
        sandbox.run(INSTALL).exits(0);
        sandbox.sh("diff -r --no-dereference new app");
    });
    assert!(unfinished > 3, "only {unfinished} kills fell between the two receipts");
}
