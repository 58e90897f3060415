//! An install never gets worse unasked.

use crate::support::github::{GitHub, REPOSITORY};
use crate::support::project::RECIPE;
use crate::support::released::INSTALL;
use crate::support::{Ran, Sandbox};

fn installed(sandbox: &Sandbox) -> serde_json::Value {
    sandbox.json("app/crossdock-install.json")["tag"].clone()
}

#[test]
fn the_latest_is_the_highest_version_whatever_the_order_of_publishing() {
    let (sandbox, github) = (Sandbox::fake(), GitHub::start());
    let mut latest = Vec::new();
    for tag in ["v1.10", "v1.9"] {
        sandbox.publish_fake(tag, "");
        let publish = sandbox.command(&format!("publish dist/tiny/{tag} --to {REPOSITORY}"));
        Ran::of(&mut github.serve(publish)).exits(0);
        latest.push(github.state().latest.unwrap());
    }
    assert_eq!(latest[0], latest[1]);
    sandbox.run(INSTALL).exits(0).says("v1.10");

    sandbox.sh("rm -r store/tiny/v1.10");
    sandbox.run("status app").exits(0).says("nothing later");
    sandbox.run(INSTALL).exits(0).says("v1.10 for amd64 was already");
    sandbox.sh("rm app/tiny-cli");
    sandbox.run(INSTALL).exits(1).says("--tag v1.9");
    assert_eq!(installed(&sandbox), "v1.10");
    sandbox.run(&format!("{INSTALL} --tag v1.9")).exits(0);
    assert_eq!(installed(&sandbox), "v1.9");
}

#[test]
fn a_damaged_latest_release_is_an_error() {
    let sandbox = Sandbox::fake();
    sandbox.publish_fake("v1.0", "");
    sandbox.publish_fake("v2.0", "");
    for harm in [
        "truncate -s 100 manifest.json",
        "rm manifest.json",
        "rm SHA256SUMS",
        "rm *.tar.gz",
        "truncate -s 9 *.tar.gz",
        r#"sed -i 's/"os": "linux"/"os": "windows"/' manifest.json"#,
        r#"sed -i 's/"recipe": "tiny"/"recipe": "other"/' manifest.json"#,
        "cp ../v1.0/* .",
    ] {
        sandbox.sh(&format!("cd store/tiny/v2.0; cp ../../../dist/tiny/v2.0/* .; {harm}"));
        sandbox.run(INSTALL).exits(1).says("error: v2.0: ");
        assert!(!sandbox.path("app").exists(), "{harm}");
    }
    sandbox.run(&format!("{INSTALL} --tag v1.0")).exits(0);
    sandbox.run("status app").exits(2).says("v2.0");
}

#[test]
#[ignore = "needs gpg"]
fn the_receipt_remembers_the_key() {
    let sandbox = Sandbox::fake();
    sandbox.make_key("ours");
    sandbox.make_key("next");
    sandbox.publish_fake("v1.0", "--key ours.secret");
    sandbox.run(INSTALL).exits(0);
    sandbox.run(&format!("{INSTALL} --key ours.secret")).exits(0).says("already");
    assert!(!sandbox.read("app/crossdock-install.json").contains("PRIVATE"));
    for (tag, signing) in [("v2.0", ""), ("v3.0", "--key next.secret")] {
        sandbox.publish_fake(tag, signing);
        for asked in [String::new(), format!("--tag {tag}")] {
            sandbox.run(&format!("{INSTALL} {asked}")).exits(1).says("no valid signature");
        }
    }
    sandbox.run(&format!("{INSTALL} --key next.public")).exits(0);
    sandbox.publish_fake("v4.0", "--key next.secret");
    sandbox.run(INSTALL).exits(0).says("v4.0");
}

#[test]
fn an_asset_that_cannot_run_here_is_installed_only_for_another_machine() {
    for (old, new, why) in
        [("amd64", "arm64", "is for aarch64 CPUs"), ("2.17", "2.99", "needs glibc 2.99")]
    {
        let sandbox = Sandbox::fake();
        sandbox.edit(RECIPE, old, new);
        sandbox.publish_fake("v1.0", "");
        sandbox.run(INSTALL).exits(1).says(why);
        sandbox.run(&format!("{INSTALL} --gpu q6a")).exits(1).says("--other-machine");
        sandbox
            .run(&format!("{INSTALL} --gpu q6a --other-machine"))
            .exits(0)
            .says("warning: ")
            .says(why);
        sandbox.run("status app").exits(0);
    }
}

#[test]
#[ignore = "needs qemu"]
fn a_build_for_a_higher_cpu_level_replaces_no_working_one() {
    let sandbox = Sandbox::fake();
    sandbox.append(RECIPE, "[audit]\ncpu = 'x86-64-v2'");
    sandbox.publish_fake("v1", "");
    sandbox.edit(RECIPE, "x86-64-v2", "x86-64-v3");
    sandbox.publish_fake("v2", "");
    let on = |cpu: &str, line: &str| {
        sandbox.try_sh(&format!("qemu-x86_64 -cpu {cpu} \"$CROSSDOCK\" {line}"))
    };
    on("Nehalem", &format!("{INSTALL} --gpu gfx1151")).exits(0).says("lacks x86-64-v3");
    assert_eq!(installed(&sandbox), "v1");
    on("Haswell", INSTALL).exits(0).says("v2");
    on("Nehalem", "status app").exits(1).says("lacks x86-64-v3");
}
