//! One recipe for old and new tags: ranges of versions, and llama.cpp's two series of tags.

use serde_json::{Value, json};

use crate::support::project::{PINS, RECIPE};
use crate::support::{Sandbox, each};

const RANGES: &str = "recipes/pins/versions/tiny.toml";

fn planned(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("plan {arguments} --json")).exits(0).json()["releases"][0].clone()
}

/// The built-in recipes, whose engines come from the repository `upstream/`. `script` fills that,
/// and may call `add FILE TEXT` to commit a file.
fn built_in_with_upstream(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        r#"git init -q; $CROSSDOCK init; git init -q -b master upstream
        sed -i "s|https://github.com/ggml-org/[a-z]*.cpp\"|$PWD/upstream\"|" {PINS}; cd upstream
        add() {{ mkdir -p "$(dirname "$1")"; echo "$2" >"$1"; git add -A; git commit -qm "$1"; }}
        add vendor/cpp-httplib/CMakeLists.txt 'set(BORINGSSL_VERSION "0.20260929.0")'
        {script}"#
    ));
    sandbox
}

#[test]
#[ignore = "needs git and patch"]
fn llama_cpp_moves_between_its_layouts_and_series_with_no_edits() {
    let sandbox = &built_in_with_upstream(
        r#"add tools/server/public/index.html.gz old; git tag b8475
        git rm -qr tools; add tools/ui/package-lock.json '{}'; git tag b12000; git tag -a -m stable v0.7.0
        add fix 1; add fix 2; git tag v0.7.1
        git rm -qr tools; add ui/apps/chat/package-lock.json '{}'; git tag b12270
        add vendor/cpp-httplib/CMakeLists.txt 'set(BORINGSSL_VERSION "0.20261105.0")'; git tag b12651
        add fix 3"#,
    );
    let moved = |update: &str, selection: &str| {
        sandbox.run(&format!("lock {update}")).exits(0);
        planned(sandbox, selection)["jobs"][0].clone()
    };
    let stable = moved("--update llama=v0.7.0", "llama-cpu");
    assert_eq!(stable["cmake"]["LLAMA_BUILD_NUMBER"], "12000");
    assert_eq!(stable["cmake"]["LLAMA_BUILD_IS_DEV"], "OFF");
    assert_eq!(stable["deb"]["version"], "0.0.12000+0.7.0-1");
    assert!(stable["inputs"].to_string().contains("/b12000/llama-b12000-ui.tar.gz"), "{stable}");
    assert_eq!(moved("--update llama=latest", "llama-cpu")["deb"]["version"], "0.0.12002+0.7.1-1");

    // By its number, this build would still have the old folder.
    assert_eq!(
        moved("--update llama=b12270", "llama-cpu")["inputs"][0]["into"],
        "ui/apps/chat/dist"
    );
    let newest = moved("--update llama=latest", "llama-rocm --os windows");
    assert!(newest["inputs"].to_string().contains("boringssl-0.20261105.0.tar.gz"), "{newest}");
    assert!(
        newest["cmake"]["LLAMA_BUILD_IS_DEV"].is_null() && !sandbox.read(PINS).contains("like")
    );
    assert_eq!(
        moved("--update llama=latest:stable", "llama-cpu")["inputs"][0]["into"],
        "tools/ui/dist"
    );
    assert_eq!(moved("--update llama=b8475", "llama-cpu")["inputs"], Value::Null);
    assert_eq!(moved("--update llama=latest:build", "llama-cpu")["deb"]["version"], "0.0.12651-1");

    let night = moved("--pins nightly --update llama=branch:master", "llama-cpu --pins nightly");
    assert_eq!(night["inputs"][0]["from"]["npm"]["project"], "ui/apps/chat");
    assert_eq!(
        planned(sandbox, "llama-adreno")["jobs"][0]["bundle"]["targets"]["ggml-rpc-server"],
        "rpc-server"
    );
    let adreno = moved("--update llama-adreno=latest", "llama-adreno");
    assert_eq!(adreno["bundle"]["targets"], json!({ "llama": "llama-app" }));
    assert!(adreno["bundle"]["licenses"].to_string().contains("ui/apps/chat/src/lib/vendors"));
}

#[test]
#[ignore = "needs git and patch"]
fn whisper_cpp_is_a_development_build_only_between_its_tags() {
    let sandbox = &built_in_with_upstream("git tag v1.9.3; add fix 1");
    let version_check = |pins: &str| {
        let release = planned(sandbox, &format!("whisper-cpu --pins {pins}"));
        assert!(each(&release["source"]["patches"], "name").contains(&"whisper-opencl-init.patch"));
        let job = &release["jobs"][0];
        json!([job["cmake"]["WHISPER_BUILD_IS_DEV"], job["smoke"]["contents"][0]["text"]])
    };
    sandbox.run("lock --update whisper=latest").exits(0).says("does not apply");
    assert_eq!(version_check("release"), json!(["OFF", "1.9.3\0"]));
    sandbox.run("lock --pins nightly --update whisper=branch:master").exits(0);
    assert_eq!(version_check("nightly"), json!([null, "-dev\0"]));
}

#[test]
fn a_version_that_no_range_covers_is_refused_with_the_remedy() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    let pins = sandbox.read(PINS);
    let plan = |tag: &str| {
        sandbox.write(PINS, pins.replace("tag = \"b11580\"", tag));
        sandbox.run("plan llama-cpu")
    };
    plan("tag = 'b9000'").exits(2).says("covers b9000").says("help: add a range");
    plan("tag = 'b7000'").exits(2).says("from b7992 to before b8476");
    plan("tag = 'v0.7.0'").exits(2).says("lock --update llama=v0.7.0");
    plan("tag = 'master-a1b2c3'").exits(2).says("name a build number or a version");
    plan("tag = 'b9000'\nlike = 'b8475'").exits(0).says("llama-b9000-");
    plan("tag = 'v0.7.0'\nbuild = 12000").exits(0).says("_0.0.12000+0.7.0-1_");
}

#[test]
fn ranges_must_be_in_order_and_the_pin_overrides_them() {
    let sandbox = Sandbox::tiny();
    sandbox.append(PINS, "versions = ['tiny']\ncmake.B = 'pin'");
    sandbox.run("plan").exits(2).says("unknown file of pins/versions/ `tiny`");
    for (ranges, said) in [
        ("", "there is none"),
        ("{ since = 'v2' }, { since = 'v1' }", "would end at v1"),
        ("{ since = 'v1', before = 'v3' }, { since = 'v2' }", "overlap"),
        ("{ since = 'b1' }, { since = 'v1' }", "different series"),
        ("{ since = 'v1', patchs = [] }", "did you mean `patches`"),
    ] {
        sandbox.write(RANGES, format!("schema = 1\nranges = [{ranges}]"));
        sandbox.run("plan").exits(2).says("versions/tiny.toml").says(said);
    }
    sandbox.write(
        RANGES,
        "schema = 1\nranges = [{ since = 'v1', cmake = { A = 'range', B = 'range' } }]",
    );
    assert_eq!(planned(&sandbox, "")["source"]["cmake"], json!({ "A": "range", "B": "pin" }));
}

#[test]
#[ignore = "needs git, patch, CMake and Ninja"]
fn a_merged_patch_is_reported_and_a_moved_licence_is_an_error() {
    let sandbox = Sandbox::tiny_native();
    sandbox.write("upstream/old/part/LICENSE", "terms");
    sandbox.edit(RECIPE, "licenses = [", "licenses = [{ component = 'part', spdx = 'MIT', file = 'old/part/LICENSE', optional = true }, ");
    sandbox.pin_git();
    sandbox.append(PINS, "versions = ['tiny']");
    sandbox.write(RANGES, "schema = 1\nranges = [{ since = 'v1', patches = ['fix.patch'] }]");
    sandbox.sh("git init -q; mkdir recipes/patches; cd upstream
        sed -i 's/sum = 0/sum = 0 + 0/' tiny.cpp; git diff >../recipes/patches/fix.patch
        git commit -qam merged; git tag v1.1
        git mv old new; git commit -qm moved; git tag v1.2");
    let merged = "fix.patch is no longer needed";
    sandbox.run("lock --update tiny=v1.1").exits(0).says(merged);
    sandbox.release().exits(0).says(merged);
    sandbox.run("lock --update tiny=v1.2").exits(0);
    sandbox.release().exits(1).says("has moved from old/part/LICENSE to new/part/LICENSE");
}

#[test]
fn the_thin_archive_has_the_isas_that_each_rocm_supports() {
    let counts = |os: &str| {
        let release = planned(&Sandbox::new(), &format!("llama-rocm-thin --os {os}"));
        let jobs = release["jobs"].as_array().unwrap().iter();
        Vec::from_iter(jobs.map(|job| job["isas"].as_array().unwrap().len()))
    };
    assert_eq!([counts("linux"), counts("windows")], [[29, 27, 27], [22, 20, 20]]);
    Sandbox::new().run("plan llama-rocm --gpu gfx1170 --pins mirror").exits(2).says("too old");
}
