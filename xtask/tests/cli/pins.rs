//! Pin sets that extend another.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::project::{PINS, RECIPE};

fn extend(sandbox: &Sandbox, name: &str, base: &str, rest: &str) {
    sandbox.write(
        &format!("recipes/pins/{name}.toml"),
        format!("schema = 1\nextends = '{base}'\n{rest}"),
    );
}

fn first_release(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("plan {arguments} --json")).exits(0).json()["releases"][0].clone()
}

#[test]
fn rocm_7_has_the_sources_and_locks_of_the_mirror() {
    let sandbox = Sandbox::new();
    let [old, new] = ["mirror", "mirror-rocm7"]
        .map(|pins| first_release(&sandbox, &format!("whisper-rocm --gpu gfx120X --pins {pins}")));
    assert_eq!(old["source"], new["source"]);
    let version = |release: &Value| release["jobs"][0]["toolchain"]["rocm"]["version"].clone();
    assert_eq!([version(&old), version(&new)], ["6.4", "7.2"]);
    assert_ne!(old["channel"], new["channel"]);
    let [old, new] = ["mirror", "mirror-rocm7"]
        .map(|pins| first_release(&sandbox, &format!("vllm-cuda --pins {pins}")));
    assert_eq!(new["unresolved"], json!([]));
    assert_eq!(old["jobs"][0]["audit"], new["jobs"][0]["audit"]);
    sandbox.run("plan vllm-rocm --pins mirror-rocm7").exits(2).says("cannot build vllm-rocm");
}

#[test]
fn tables_merge_but_lists_and_origins_are_replaced() {
    let sandbox = Sandbox::tiny();
    sandbox.append(PINS, "known-defects = [{ text = 'old' }]\n[unavailable]\ntiny = 'not here'");
    extend(
        &sandbox,
        "middle",
        "release",
        "unavailable = {}\nsources.tiny.known-defects = [{ text = 'new' }]",
    );
    extend(&sandbox, "top", "middle", "sources.tiny.from.git = 'elsewhere'");
    let release = first_release(&sandbox, "tiny --pins top");
    assert_eq!([&release["tag"], &release["channel"]], ["v1.0", "release"]);
    assert_eq!(release["known_defects"], json!(["new"]));
    assert_eq!(release["source"]["from"], json!({ "git": "elsewhere" }));
}

#[test]
fn a_bad_base_is_named_with_its_file_and_line() {
    let sandbox = Sandbox::tiny();
    extend(&sandbox, "a", "b", "");
    for (base, said) in [
        ("a", "makes a loop: a -> b -> a"),
        ("b", "makes a loop: a -> b -> b"),
        ("Release", "did you mean `release`"),
        ("../tiny", "there is no pin set"),
    ] {
        extend(&sandbox, "b", base, "");
        sandbox
            .run("release tiny --pins a")
            .exits(2)
            .says(said)
            .says("pins/b.toml:2")
            .says("help: ");
    }
    extend(&sandbox, "b", "release", "");
    sandbox.append(PINS, "revison = 2");
    sandbox.run("plan --pins a").exits(2).says("pins/release.toml:8").says("`revision`");
    sandbox.edit(RECIPE, "pin =", "extends = 'other'\npin =");
    sandbox.edit(PINS, "revison", "revision");
    sandbox.run("plan").exits(2).says("unknown key `extends`");
}

#[test]
fn a_digest_is_recorded_where_its_pin_is_written() {
    let sandbox = Sandbox::tiny();
    let digest = sandbox.source_digest();
    sandbox.edit(PINS, &format!(", sha256 = \"{digest}\""), "");
    extend(&sandbox, "child", "release", "sources.tiny.revision = 2");
    sandbox.run("lock --resolve --pins child").exits(0);
    assert!(sandbox.read(PINS).contains(&digest));
    assert_eq!(first_release(&sandbox, "--pins child")["unresolved"], json!([]));
}
