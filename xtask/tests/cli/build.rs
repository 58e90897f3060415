use std::process::{Child, Stdio};

use crate::support::project::{ARCHIVE, DEB, FOLDER, RECIPE};
use crate::support::server::Server;
use crate::support::{Ran, Sandbox, eventually};

fn start(sandbox: &Sandbox, line: &str) -> Child {
    sandbox.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
#[ignore = "needs the cross toolchain"]
fn nothing_of_the_caller_reaches_the_bytes() {
    let (plain, odd) = (Sandbox::tiny(), Sandbox::tiny());
    plain.release().exits(0);
    odd.sh("umask 077; git init -q; export TZ=Asia/Tokyo SOURCE_DATE_EPOCH=1 CCACHE_DISABLE=1 CC=false CXX=false \
            CFLAGS=-march=native CXXFLAGS=-march=native LDFLAGS=-lnothing CMAKE_GENERATOR=Xcode
        $CROSSDOCK release tiny --jobs 1");
    for asset in [ARCHIVE, DEB] {
        assert_eq!(plain.sha256(asset), odd.sha256(asset), "{asset}");
    }
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_build_cannot_download() {
    let server = Server::start();
    server.serve("/ui", "latest");
    let sandbox = Sandbox::tiny_with(&format!(
        "file(DOWNLOAD {}/ui ui.txt EXPECTED_MD5 {})",
        server.url,
        "0".repeat(32)
    ));
    sandbox.release().exits(1).says("CMake Error");
    assert_eq!(server.state().requests, []);
}

#[test]
#[ignore = "needs the cross toolchain"]
fn an_unused_option_is_an_error_every_time() {
    let sandbox = Sandbox::tiny();
    sandbox.edit(RECIPE, "[cmake]", "[cmake]\nTINY_HIPBLAS = true");
    for _ in 0..2 {
        sandbox.release().exits(2).says("did not use these options: TINY_HIPBLAS\n");
    }
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_failure_shows_the_first_compiler_error_and_the_log() {
    let sandbox = Sandbox::tiny();
    sandbox.edit("upstream/tiny.cpp", "int sum = 0;", "int sum = nothing;");
    sandbox.pin_archive();
    let ran = sandbox.release().exits(1).says("tiny.cpp:7:15: error: ").never_says("panicked");
    let help = ran.stderr.rsplit("the whole log is ").next().unwrap();
    assert!(sandbox.read(help.split(';').next().unwrap()).contains("FAILED"));
    let repeated = sandbox.try_sh(help.lines().last().unwrap());
    assert_ne!(repeated.says("tiny.cpp:7:15: error: ").code, Some(0));
    ran.never_says("Build files have been written");
    sandbox.sh("rm -r cache");
    sandbox.run("release tiny -v").exits(1).says("Build files have been written");
    assert_eq!(sandbox.list(FOLDER), ["qualification.json", "report.html"]);
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_rerun_does_only_what_changed() {
    let sandbox = Sandbox::tiny();
    sandbox.release().exits(0).says("Compiling");
    let sums = sandbox.read(&format!("{FOLDER}/SHA256SUMS"));
    sandbox.release().exits(0).says("Fresh").never_says("Building");

    // With its size and its date as they were.
    sandbox.sh(&format!("touch -r {ARCHIVE} date; printf X | dd conv=notrunc seek=1 bs=99 of={ARCHIVE}; touch -r date {ARCHIVE}"));
    sandbox.release().exits(0).says("Packing").never_says("Compiling");
    assert_eq!(sandbox.read(&format!("{FOLDER}/SHA256SUMS")), sums);
    sandbox.run(&format!("verify {FOLDER}")).exits(0);

    sandbox.sh(&format!("rm {FOLDER}/sbom.cdx.json"));
    sandbox.release().exits(0).never_says("Packing");
    sandbox.run(&format!("verify {FOLDER}")).exits(0);

    sandbox.edit(RECIPE, "adds digits", "sums digits");
    sandbox.release().exits(0).says("Packing").never_says("Compiling");
}

#[test]
#[ignore = "needs ccache and the cross toolchain"]
fn ccache_serves_a_build_in_another_folder() {
    let (first, second) = (Sandbox::tiny(), Sandbox::tiny());
    for sandbox in [&first, &second] {
        Ran::of(sandbox.command("release tiny").env("CCACHE_DIR", first.path("ccache"))).exits(0);
    }
    assert_eq!(
        first.sh("CCACHE_DIR=ccache ccache --print-stats | grep -P '^direct_cache_hit\t'"),
        "direct_cache_hit\t3"
    );
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_signal_stops_the_whole_tree_and_a_rerun_resumes() {
    for (signal, code) in [("INT", Some(130)), ("TERM", Some(130)), ("KILL", None)] {
        let sandbox = Sandbox::tiny();
        sandbox.script("stall", r#"cd "$(dirname "$0")"; test -e go || { sleep 600 & echo $! >pid.new; mv pid.new pid; wait; }"#);
        let stall = sandbox.path("stall");
        sandbox.write(
            "upstream/extra.cmake",
            format!("add_custom_command(TARGET tiny-cli POST_BUILD COMMAND \"{stall}\" VERBATIM)"),
        );
        sandbox.pin_archive();

        let run = start(&sandbox, "release tiny");
        eventually("the build stalls", || sandbox.path("pid").exists());
        sandbox.sh(&format!("kill -{signal} {}", run.id()));
        assert_eq!(run.wait_with_output().unwrap().status.code(), code, "{signal}");
        let status = format!("/proc/{}/stat", sandbox.read("pid").trim());
        eventually("the grandchild ends", || {
            std::fs::read_to_string(&status).map_or(true, |stat| stat.contains(") Z"))
        });
        assert!(!sandbox.path(FOLDER).exists());

        sandbox.write("go", "");
        sandbox.release().exits(0).never_says("tiny.cpp.o");
        assert_eq!(sandbox.sh("find cache dist -name '.crossdock-*'"), "");
    }
}

#[test]
#[ignore = "needs the cross toolchain"]
fn runs_at_once_share_one_build() {
    let sandbox = Sandbox::tiny();
    let runs =
        ["dist", "dist", "other"].map(|out| start(&sandbox, &format!("release tiny --out {out}")));
    let runs = runs.map(|run| Ran::from(run.wait_with_output().unwrap()).exits(0));
    assert_eq!(runs.iter().filter(|ran| ran.mentions("Building")).count(), 1);
    for out in ["dist", "other"] {
        sandbox.run(&format!("verify {out}/tiny/v1.0")).exits(0);
    }
}

#[test]
#[ignore = "needs mmdebstrap, a Debian mirror and the cross toolchain"]
fn a_sysroot_needs_no_root() {
    let sandbox = Sandbox::tiny_with(
        "find_package(ZLIB REQUIRED)\ntarget_link_libraries(tiny-cli PRIVATE ZLIB::ZLIB)",
    );
    sandbox.edit(
        RECIPE,
        "[cmake]",
        "sysroot = { suite = \"bookworm\", packages = [\"zlib1g-dev\", \"libstdc++6\"] }\n[cmake]",
    );
    sandbox.sh(r#"cp "$CROSSDOCK" crossdock; chmod -R a+rwX .; export HOME="$PWD"
        if [ "$(id -u)" = 0 ]; then set -- setpriv --reuid=65534 --regid=65534 --clear-groups; fi
        PATH=/usr/bin:/bin "$@" ./crossdock release tiny"#);
    let tools = &sandbox.json(&format!("{FOLDER}/manifest.json"))["tools"]["tiny-linux-arm64"];
    assert!(tools["sysroot/libc6"].as_str().unwrap().starts_with("2.36-"), "{tools}");
    assert_eq!(sandbox.sh("find cache/v1/roots -lname '/*'"), "");
}
