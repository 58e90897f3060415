use serde_json::json;

use crate::support::Sandbox;
use crate::support::bundle::{ORIGIN, function};
use crate::support::gpu::hip_code;
use crate::support::project::{FOLDER, RECIPE};

const NEWER_GLIBC: &str = r#"file(WRITE ${CMAKE_BINARY_DIR}/new.c "unsigned arc4random(void); unsigned dice(void) { return arc4random(); }")
target_sources(tiny-plugin PRIVATE ${CMAKE_BINARY_DIR}/new.c)"#;

#[test]
fn two_archives_differ_in_files_isas_libraries_and_floor() {
    let sandbox = Sandbox::bundle();
    sandbox.library("b/libhip.so", &hip_code(&["gfx1200", "gfx1201"]), "");
    sandbox.compile("b/tool", &function("main", &[]), "");
    sandbox.run("pack b --out old.tar.gz").exits(0);
    sandbox.sh("mv b other; cp -r other b; rm b/tool; printf Other. >b/LICENSE; touch 'b/a\nb'");
    sandbox.library("libgomp.so.1", &function("omp", &[]), "");
    let source = hip_code(&["gfx1151", "gfx1201"]) + &function("hip", &["omp", "arc4random"]);
    sandbox.library("b/libhip.so", &source, &format!("libgomp.so.1 {ORIGIN}"));
    sandbox.run("pack b --out new.zip").exits(0);

    for sides in ["old.tar.gz new.zip", "other b"] {
        let changed = &sandbox.run(&format!("diff {sides} --json")).exits(0).json()["changed"][0];
        assert_eq!(
            Vec::from_iter(changed["files"].as_object().unwrap().keys()),
            ["LICENSE", "a\nb", "libhip.so", "tool"]
        );
        assert_eq!(changed["isas"], json!({ "added": ["gfx1151"], "removed": ["gfx1200"] }));
        assert_eq!(changed["programs"]["removed"], json!(["tool"]));
        assert_eq!(
            changed["outside_libraries"],
            json!({ "added": ["libgomp.so.1"], "removed": [] })
        );
        assert_eq!(changed["glibc_floor"], json!({ "old": "2.34", "new": "2.36" }));
    }
    sandbox
        .run("diff old.tar.gz new.zip")
        .exits(0)
        .says("ISAs: -gfx1200 +gfx1151")
        .says(r"+ a\nb (0 B)");
    sandbox.run("diff old.tar.gz old.tar.gz").exits(0).says("0 changed, 1 the same");
    sandbox.sh("truncate -s 900 old.tar.gz");
    sandbox.run("diff old.tar.gz new.zip").exits(1).says("cannot be read to its end");
    sandbox.run("diff nowhere new.zip").exits(2).says("nowhere");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_release_may_not_lose_an_asset_an_isa_or_a_program() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.append("upstream/extra.cmake", "\nadd_executable(tiny-more main.c)\ntarget_link_libraries(tiny-more tiny)\ntarget_compile_definitions(tiny-more PRIVATE VERSION=\"\")");
    sandbox.pin_archive();
    sandbox.pin_sdk("'installed'");
    sandbox.edit(RECIPE, "[\"tiny-cli\"]", "['tiny-cli', 'tiny-more']");
    let old = sandbox.cut("--out old");
    sandbox.revise();
    sandbox.cut("--previous old --only tiny-linux-gfx1151");

    let release = |waivers: &str| {
        sandbox.run(&format!("release tiny --rocm-path sdk --previous {old} {waivers}"))
    };
    sandbox.edit(RECIPE, ", 'tiny-more'", "");
    sandbox.edit(RECIPE, "'gfx1151', ", "");
    let gpus = include_str!("../../../recipes/policy/gpus.toml")
        .lines()
        .filter(|line| !line.starts_with("isas.gfx1200"));
    sandbox.write("recipes/policy/gpus.toml", Vec::from_iter(gpus).join("\n"));
    let ran = release("").exits(1).never_says("Building").says("tiny-more is gone");
    ran.says("gfx1200 is no longer served").says("--waive tiny-v1.0-gfx1151.tar.gz");
    release("--waive tiny-more --waive GFX1200").exits(1).never_says("tiny-more is gone");
    release("--waive tiny-more --waive GFX1200 --waive tiny-v1.0-gfx1151.tar.gz").exits(0);
    let report = sandbox.json(&format!("{FOLDER}-r2/qualification.json"));
    assert_eq!(report["assets"][0]["audit"]["waived"].as_array().unwrap().len(), 3);

    let ran =
        sandbox.run(&format!("diff {old} {FOLDER}-r2")).exits(0).says("- tiny-v1.0-gfx1151.tar.gz");
    ran.says("gfx120X.tar.gz -> tiny-v1.0-r2-gfx120X")
        .says("ISAs: -gfx1200")
        .says("programs: -tiny-more");
    sandbox.run(&format!("diff {old} sdk")).exits(2).says("only one of");
    sandbox.run("release tiny --previous sdk").exits(2).says("--previous");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_risen_floor_withholds_the_manifest_unless_it_is_waived() {
    let sandbox = Sandbox::tiny();
    sandbox.run("release tiny --out old").exits(0);
    sandbox.sh("rm old/*/*/*.gz old/*/*/*.deb");
    sandbox.write("upstream/extra.cmake", NEWER_GLIBC);
    sandbox.pin_archive();
    sandbox.release().exits(0);
    sandbox.run("release tiny --previous old").exits(1).says("floor rose from 2.34 to 2.36");
    sandbox.run(&format!("publish {FOLDER} --to dir:store")).exits(1).says("has failed");
    assert!(sandbox.read(&format!("{FOLDER}.failed/report.html")).contains("floor rose"));
    sandbox.run("release tiny --previous old --waive glibc").exits(0);
}

#[test]
fn a_file_that_can_no_longer_be_run_differs() {
    let sandbox = Sandbox::bundle();
    sandbox.compile("b/tool", &function("main", &[]), "");
    sandbox.sh("cp -a b other; chmod a-x other/tool; chmod g+w other/LICENSE");
    let changed = &sandbox.run("diff b other --json").exits(0).json()["changed"][0];
    assert_eq!(Vec::from_iter(changed["files"].as_object().unwrap().keys()), ["tool"]);
}
