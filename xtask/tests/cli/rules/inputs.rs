//! A release depends on its inputs alone, and is sealed only if it was examined whole.

use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::{Ran, Sandbox};

const EXTRA: &str = "add_executable(tiny-extra extra.c)
    add_library(tiny-plug-extra MODULE extra.c)
    add_dependencies(tiny-extra tiny-plug-extra)";

#[test]
#[ignore = "needs CMake and Ninja"]
fn neither_the_history_nor_the_spelling_of_the_cache_changes_a_release() {
    let sandbox = Sandbox::tiny_native();
    sandbox.write("upstream/extra.cmake", EXTRA);
    sandbox.write("upstream/extra.c", "int main(void) { return 0; }");
    sandbox.pin_archive();
    sandbox.edit(RECIPE, "[\"tiny-cli\"]", "['tiny-cli', 'tiny-extra']");
    sandbox.release().exits(0);
    sandbox.edit(RECIPE, ", 'tiny-extra'", "");
    sandbox.release().exits(0);
    sandbox.sh("mkdir real sub; ln -s real link");
    for (number, cache) in ["sub/../second", "link/./third/", "absent/../fourth"].iter().enumerate()
    {
        let mut release = sandbox.command(&format!("release tiny --out {number}"));
        Ran::of(release.env("CROSSDOCK_CACHE", cache)).exits(0);
        sandbox.sh(&format!("cmp {FOLDER}/*.tar.gz {number}/tiny/v1.0/*.tar.gz"));
    }
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn each_change_to_a_checkout_rebuilds() {
    let sandbox = Sandbox::tiny_native();
    let shipped = || {
        let folder = sandbox.run("release tiny --source upstream").exits(0).stdout;
        sandbox.sh(&format!("zcat {}/*.tar.gz | strings", folder.trim()))
    };
    let plug_in =
        "add_library(tiny-plug-extra MODULE extra.c)\nadd_dependencies(tiny-cli tiny-plug-extra)";
    sandbox.write("upstream/extra.cmake", plug_in);
    sandbox.sh("ln -s ../outside.c upstream/extra.c");
    for mark in ["first mark", "second mark"] {
        sandbox.write("outside.c", format!("const char *mark = \"{mark}\";"));
        assert!(shipped().contains(mark));
    }
    sandbox.write("upstream/extra.cmake", "");
    assert!(!shipped().contains("libtiny-plug-extra.so"));
    sandbox.sh("ln -s ../files upstream/headers");
    sandbox.run("release tiny --source upstream").exits(2).says("outside the checkout");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_change_to_an_installed_sdk_is_shipped() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.cut("--gpu gfx1151");
    sandbox.write("sdk/share/doc/rocblas/LICENSE.md", "Newer terms.");
    sandbox.sh(&format!("zcat {}/*.tar.gz | grep -a 'Newer terms'", sandbox.cut("--gpu gfx1151")));
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_release_in_which_no_program_ran_is_not_sealed() {
    let sandbox = Sandbox::tiny_native();
    sandbox.release().exits(0);
    // As an earlier version could seal it.
    sandbox.sh(&format!(
        r#"cd {FOLDER}; old=$(sha256sum <qualification.json | cut -c-64)
        sed -i '/"runner": "native"/{{n;s/"passed", */"not-run",/;s/^ //}}' qualification.json
        sed -i "s/$old/$(sha256sum <qualification.json | cut -c-64)/" manifest.json
        rm SHA256SUMS; sums=$(sha256sum *); echo "$sums" >SHA256SUMS"#
    ));
    sandbox.run("merge dist --out merged").exits(1).says("none of its programs was run");
    sandbox.edit(RECIPE, "\"amd64\"", "\"arm64\"");
    sandbox.release().exits(2).says("only `native`").never_says("Building");
}

#[test]
fn the_plan_refuses_what_would_go_wrong_later() {
    let sandbox = Sandbox::tiny_rocm();
    let (recipe, pins) = (sandbox.read(RECIPE), sandbox.read(PINS));
    sandbox.append(RECIPE, "[[audit.waivers]]\ncheck = 'symbol'\npath = '*'\nsubjects = ['f']\nreason = 'None.'\ntargets = ['gfx908']");
    sandbox.run("plan").exits(2).says("did you mean `symbols`").says("tiny.toml");

    // The GPU that is asked for is sound, but nothing could tell what its release lacks.
    sandbox.write(RECIPE, recipe.replace("[toolchain]", "for-windows = 'always'\n[toolchain]"));
    sandbox.append(RECIPE, "[windows]\nrocm.targets = ['gfx103Y']");
    sandbox.run("plan tiny --os linux --gpu gfx1151").exits(2).says("gfx103Y");

    sandbox.write(
        RECIPE,
        recipe.replace("'engines'", "'engines*'").replace("{target}.tar", "{target}-{rocm}.tar"),
    );
    sandbox.write(
        PINS,
        pins + "[sdks.engines-old]\nversion = '7.2.0'\nglibc = '2.36'\nfrom = 'installed'\n",
    );
    for narrowing in ["", "--rocm 7.2"] {
        sandbox.run(&format!("plan tiny {narrowing}")).exits(2).says("both have the ID");
    }
}

#[test]
#[ignore = "needs gpg"]
fn an_apt_index_is_signed_only_with_its_packages() {
    let sandbox = Sandbox::fake();
    sandbox.make_key("ours");
    sandbox.fake_release("v1.0", "");
    sandbox.revise();
    sandbox.fake_release("v1.0", "");
    let old = "tiny-engine_1.0-1_amd64.deb";
    let add = |folder: &str, options: &str| {
        sandbox.run(&format!("apt {folder} --out repo --key ours.secret {options}"))
    };
    for layout in ["", "--flat"] {
        sandbox.sh("rm -rf repo");
        add(FOLDER, layout).exits(0);
        sandbox.sh(&format!("printf x | dd of=$(find repo -name {old}) seek=99 bs=1 conv=notrunc"));
        add("dist/tiny/v1.0-r2", layout).exits(1).says("has different contents");
        add(FOLDER, layout).exits(0).says("Adding");
        sandbox.sh(&format!("find repo -name {old} -delete"));
        add("dist/tiny/v1.0-r2", layout).exits(1).says("is missing");
    }
}
