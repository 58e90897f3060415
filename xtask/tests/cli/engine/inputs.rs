use super::{native, unpack};
use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::{Sandbox, each};

/// The project reports the version that the input's file holds.
const READS_INPUT: &str = r#"file(STRINGS "${PAGE}" page)
target_compile_definitions(tiny-cli PRIVATE PAGE="${page}")
file(WRITE ${CMAKE_BINARY_DIR}/page.c "const char page[] = PAGE;")
target_sources(tiny-cli PRIVATE ${CMAKE_BINARY_DIR}/page.c)"#;

const INPUT: &str = r#"[sources.tiny.inputs.page]
into = "web/dist"
from.archive = { url = "../files/page-{upstream-tag}.tar.gz", folder = "page-{upstream-tag}" }
cmake.PAGE = "{source}/web/dist/index.html"
licenses = [{ component = "page", spdx = "ISC", file = "COPYING" }]"#;

fn write_page(sandbox: &Sandbox, tag: &str, text: &str) {
    sandbox.write(&format!("page-{tag}/index.html"), text);
    sandbox.write(&format!("page-{tag}/COPYING"), "the terms of the page");
    sandbox.sh(&format!("tar -czf files/page-{tag}.tar.gz page-{tag}"));
}

fn with_input() -> Sandbox {
    let sandbox = native(READS_INPUT);
    write_page(&sandbox, "v1.0", "the first page");
    sandbox.append(PINS, INPUT);
    sandbox
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn an_input_is_resolved_built_in_and_credited() {
    let sandbox = with_input();
    sandbox.release().exits(2).says("page-v1.0.tar.gz").says("lock --resolve");
    sandbox.run("lock --resolve").exits(0);
    let digest = sandbox.sha256("files/page-v1.0.tar.gz");
    assert!(sandbox.read(PINS).contains(&digest));
    sandbox.run("fetch tiny").exits(0);
    sandbox.sh("rm files/page-*");
    sandbox.run("release tiny --offline").exits(0);
    unpack(&sandbox);
    sandbox.sh("grep -q 'the first page' x/tiny-cli");
    assert_eq!(sandbox.read("x/licenses/page/LICENSE"), "the terms of the page");
    assert!(
        each(&sandbox.json(&format!("{FOLDER}/sbom.cdx.json"))["components"], "name")
            .contains(&"page")
    );
    sandbox.sh(&format!("grep -q {digest} {FOLDER}/provenance*"));

    write_page(&sandbox, "v1.0", "the second page");
    sandbox.edit(PINS, &digest, &sandbox.sha256("files/page-v1.0.tar.gz"));
    sandbox.release().exits(0);
    unpack(&sandbox);
    sandbox.sh("grep -q 'the second page' x/tiny-cli");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn nothing_ships_without_the_very_input() {
    let sandbox = with_input();
    sandbox.run("lock --resolve").exits(0);
    let (pins, digest) = (sandbox.read(PINS), sandbox.sha256("files/page-v1.0.tar.gz"));
    for (old, new, said) in [
        (&*digest, &*"0".repeat(64), "but the pin says"),
        ("folder = \"page-", "folder = \"other-", "it has no files"),
        ("into = ", "programs = 'bin'\ninto = ", "it has no folder bin"),
    ] {
        sandbox.write(PINS, pins.replace(old, new));
        sandbox.release().exits(1).says("input `page`").says(said).never_says("Compiling");
        assert!(!sandbox.path(&format!("{FOLDER}/manifest.json")).exists());
    }
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_symlink_of_the_source_cannot_lead_an_input_out_of_the_tree() {
    let sandbox = native("");
    sandbox.write("outside/dist/kept", "");
    sandbox.sh("ln -s \"$PWD/outside\" upstream/web");
    sandbox.pin_archive();
    write_page(&sandbox, "v1.0", "");
    sandbox.append(PINS, INPUT);
    sandbox.run("lock --resolve").exits(0);
    sandbox.release().says("the symlink web is left out");
    assert_eq!(sandbox.list("outside/dist"), ["kept"]);
}

#[test]
#[ignore = "needs git"]
fn a_new_tag_never_keeps_the_digest_of_the_old_one() {
    let sandbox = native("");
    sandbox.pin_git();
    sandbox.append(PINS, INPUT);
    sandbox.sh("git init -q; cd upstream; git commit -q --allow-empty -m third; git tag v1.1");
    for tag in ["v1.0", "v1.1"] {
        write_page(&sandbox, tag, tag);
    }
    sandbox.run("lock --resolve").exits(0);
    sandbox.run("lock --update tiny=v1.1").exits(0).says("lock --resolve");
    sandbox.run("plan tiny").exits(0).says("unresolved").says("page-v1.1.tar.gz");
    sandbox.run("lock --resolve").exits(0);
    assert!(sandbox.read(PINS).contains(&sandbox.sha256("files/page-v1.1.tar.gz")));
}

#[test]
fn an_input_that_cannot_work_is_refused_in_the_plan() {
    let sandbox = native("");
    let recipe = sandbox.read(RECIPE);
    let input =
        |name: &str, into: &str| format!("[inputs.{name}]\ninto = '{into}'\nfrom.conda = {{}}\n");
    for (text, said) in [
        ("[inputs.a]\ninto = 'a'\nfrom.archive.url = 'a.zip'".to_owned(), "it has no `sha256`"),
        (input("a", "x") + &input("b", "x/y"), "overlaps that of the input `a`"),
        (input("a", "x") + "libraries = 'lib'", "no `licenses`"),
        (input("a", "../x"), "a relative path"),
    ] {
        sandbox.write(RECIPE, format!("{recipe}\n{text}"));
        sandbox.run("plan tiny").exits(2).says("tiny.toml").says(said);
    }
}
