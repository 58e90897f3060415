use crate::support::project::{FOLDER, PINS};
use crate::support::{PACKAGE, Sandbox, each};

#[test]
#[ignore = "needs CMake, Ninja, gpg and pip"]
fn a_release_describes_itself() {
    let sandbox = Sandbox::tiny_split();
    sandbox.edit(
        PINS,
        "[sources.tiny]",
        "[sources.tiny]\nknown-defects = [{ text = \"<b>a</b>\\n# b\" }]",
    );
    sandbox.make_key("ours");
    sandbox.make_key("theirs");
    sandbox
        .run("release tiny --rocm-path sdk --key ours.public")
        .exits(2)
        .says("secret key")
        .never_says("Building");
    sandbox.cut("--key ours.secret");
    sandbox.run(&format!("verify {FOLDER} --key ours.public")).exits(0);
    sandbox
        .run(&format!("verify {FOLDER} --key theirs.public"))
        .exits(1)
        .says("no valid signature");
    sandbox.sh(&format!(
        "gpg --homedir . --dearmor <ours.public >ring; cd {FOLDER}
        gpgv --keyring ../../../ring SHA256SUMS.asc SHA256SUMS; sha256sum -c SHA256SUMS"
    ));

    let read = |name: &str| sandbox.json(&format!("{FOLDER}/{name}"));
    assert_eq!(read("manifest.json")["gpus"]["gfx1201"][0], "tiny-v1.0-gfx120X.tar.gz");
    let lemonade = read("backend_versions.json");
    assert_eq!(lemonade["vllm"]["rocm"], "v1.0");
    let checksums = lemonade["checksums"]["github"]["a/b"]["v1.0"].as_object().unwrap();
    let mut parts = sandbox.list(FOLDER);
    parts.retain(|name| name.ends_with(".tar.gz"));
    assert!(parts.len() > 2 && checksums.len() == parts.len());
    let provenance = read("provenance.intoto.json");
    for part in parts {
        let digest = sandbox.sha256(&format!("{FOLDER}/{part}"));
        assert_eq!(checksums[&part], format!("sha256:{digest}"));
        assert!(provenance["subject"].to_string().contains(&digest));
    }
    let inputs = &provenance["predicate"]["buildDefinition"]["resolvedDependencies"];
    assert_eq!(inputs[0]["digest"]["sha256"], sandbox.source_digest());
    assert!(each(&read("sbom.cdx.json")["components"], "name").contains(&"libamdhip64.so.7"));
    let notes = sandbox.read(&format!("{FOLDER}/release-notes.md"));
    assert!(
        notes.contains("\n**Tiny Commit Hash**: 01234\n") && notes.contains(r"- \<b\>a\</b\> \# b"),
        "{notes}"
    );

    let tools = sandbox.validators();
    sandbox.sh(&format!(
        r#""$CROSSDOCK" schema manifest >schema.json
        PYTHONPATH='{tools}' python3 '{PACKAGE}/tests/fixtures/validate.py' schema.json {FOLDER}"#
    ));
}
