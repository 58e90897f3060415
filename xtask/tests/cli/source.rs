use std::fs;

use crate::support::project::{ARCHIVE, FOLDER, PINS};
use crate::support::server::Server;
use crate::support::{Ran, Sandbox};

const SDIST: &str = "/files/tiny-1.0.tar.gz";

fn serve_source(sandbox: &Sandbox) -> Server {
    let server = Server::start();
    server.serve(SDIST, fs::read(sandbox.path("files/tiny-1.0.tar.gz")).unwrap());
    server
}

#[test]
#[ignore = "needs git and the cross toolchain"]
fn a_git_pin_is_fetched_shallow_and_only_once() {
    let sandbox = Sandbox::tiny();
    // The library would not hold a kernel whose line endings had been changed.
    sandbox.write("upstream/.gitattributes", "*.cl text eol=crlf\nmain.c export-ignore\n");
    let commit = sandbox.pin_git();
    sandbox.sh("cd upstream; echo broken >main.c; git commit -qam later");
    Ran::of(sandbox.command("release tiny").env("GIT_TRACE2", sandbox.path("trace"))).exits(0);
    sandbox.sh("grep 'core.longpaths=true .* read-tree' trace");
    assert_eq!(sandbox.sh("git -C cache/v1/git/tiny-*/repository rev-list --all"), commit);
    assert!(
        sandbox.sh(&format!("TZ=UTC tar -tvf {ARCHIVE}")).contains("2026-01-02 03:04"),
        "dated as the commit"
    );
    sandbox.sh("rm -rf upstream");
    sandbox.release().exits(0);
}

#[test]
#[ignore = "needs git and the cross toolchain"]
fn the_tag_must_point_to_the_commit() {
    let sandbox = Sandbox::tiny();
    let commit = sandbox.pin_git();
    sandbox.sh("git -C upstream tag -f v1.0 HEAD~");
    sandbox.release().exits(1).says(&format!("the pin says {commit}"));
    sandbox.sh("git -C upstream tag -d v1.0");
    sandbox.release().exits(1).says("has no tag v1.0");
}

#[test]
#[ignore = "needs git and the cross toolchain"]
fn an_initialised_submodule_stands_in_for_upstream() {
    let sandbox = Sandbox::tiny();
    sandbox.pin_git();
    sandbox.sh("git init -q; $CROSSDOCK lock --submodules; git init -q submodules/tiny");
    sandbox.release().exits(2).says("lacks the pinned commit");
    sandbox.sh("rm -rf submodules/tiny/.git
        git -c protocol.file.allow=always submodule update --init --checkout
        rm -rf upstream; echo 'not committed' >submodules/tiny/main.c");
    sandbox.release().exits(0).says("submodules/tiny");
}

#[test]
#[ignore = "needs git and the cross toolchain"]
fn an_unreachable_source_names_the_mirror_pins() {
    let (sandbox, server) = (Sandbox::tiny(), Server::start());
    let archive = format!(
        r#"from.archive = {{ url = "{}/gone.tar.gz", sha256 = "{}" }}"#,
        server.url,
        sandbox.source_digest()
    );
    for from in [archive, format!(r#"from.git = "{}/gone.git""#, server.url)] {
        sandbox.pin_from(&from);
        sandbox.release().exits(2).says("/gone.").says("--pins mirror").never_says("Building");
    }
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_download_resumes_and_must_match_its_digest() {
    let sandbox = Sandbox::tiny();
    let server = serve_source(&sandbox);
    let pin = |digest: &str| {
        sandbox.pin_from(&format!(
            r#"from.archive = {{ url = "{}{SDIST}", sha256 = "{digest}" }}"#,
            server.url
        ))
    };
    pin(&sandbox.sha256(PINS));
    sandbox.release().exits(1).says(&sandbox.source_digest()).never_says("Building");

    pin(&sandbox.source_digest());
    server.state().requests.clear();
    server.state().cut_after = Some(100);
    Ran::of(sandbox.command("release tiny").env("CROSSDOCK_RETRY_SECONDS", "0"))
        .exits(2)
        .says("connection was lost");
    server.state().cut_after = None;
    sandbox.release().exits(0).says("Fetching").never_says("Downloading");
    let starts: Vec<usize> = server.state().requests.iter().map(|request| request.1).collect();
    assert_eq!(starts, [0, 100]);

    sandbox.write(&format!("cache/v1/downloads/{}/file", sandbox.source_digest()), "rotten");
    sandbox.sh("rm -r cache/v1/jobs");
    sandbox.release().exits(0).says("damaged");
}

#[test]
#[ignore = "needs pip and the cross toolchain"]
fn an_sdist_comes_from_pips_index_and_none_of_it_runs() {
    let sandbox = Sandbox::tiny();
    sandbox.write("tiny-1.0/setup.py", "raise SystemExit('ran')");
    sandbox.sh("mkdir tiny-1.0/vendor; mv upstream tiny-1.0/vendor/tiny; tar -czf files/tiny-1.0.tar.gz tiny-1.0");
    let server = serve_source(&sandbox);
    server.serve(
        "/simple/tiny/",
        format!(r#"<a href="../..{SDIST}#sha256=ignored">tiny-1.0.tar.gz</a>"#),
    );
    let digest = sandbox.source_digest();
    sandbox.pin_from(&format!(r#"from.pypi = {{ package = "Tiny", version = "1.0", sha256 = "{digest}", folder = "vendor/tin" }}"#));
    let release = || {
        Ran::of(
            sandbox.command("release tiny").env("PIP_INDEX_URL", format!("{}/simple", server.url)),
        )
    };
    release().exits(2).says("nothing in <top folder>/vendor/tin");
    sandbox.edit(PINS, "vendor/tin", "vendor/tiny");
    release().exits(0);
}

#[test]
#[ignore = "needs patch and the cross toolchain"]
fn patches_are_applied_and_recorded() {
    let sandbox = Sandbox::tiny();
    sandbox.sh("mkdir recipes/patches; cp -r upstream mended; sed -i s/sum/total/ upstream/main.c
        diff -u upstream/main.c mended/main.c >recipes/patches/sum.patch || true");
    sandbox.pin_archive();
    sandbox.append(PINS, r#"patches = ["sum.patch"]"#);
    sandbox.release().exits(0);
    let recorded = &sandbox.json(&format!("{FOLDER}/manifest.json"))["source"]["patches"];
    assert_eq!(
        *recorded,
        serde_json::json!([{ "name": "sum.patch", "sha256": sandbox.sha256("recipes/patches/sum.patch") }])
    );

    sandbox.edit("recipes/patches/sum.patch", "total", "other");
    sandbox.release().exits(1).says("the patch sum.patch failed");
}

#[test]
fn a_pin_without_a_digest_is_shown_refused_and_resolved() {
    let sandbox = Sandbox::tiny();
    let server = serve_source(&sandbox);
    sandbox.pin_from(&format!(r#"from.archive = {{ url = "{}{SDIST}" }}"#, server.url));
    sandbox.run("plan").exits(0).says("unresolved");
    sandbox.release().exits(2).says("lock --resolve");
    sandbox.run("lock --resolve").exits(0);
    sandbox.run("plan --json").exits(0).says(&sandbox.source_digest());
}
