//! What a board vendor's packager does, with real projects and with TOML alone.

use super::{debian_source, with_callers_cache};
use crate::support::{Ran, Sandbox};

fn run(sandbox: &Sandbox, line: &str) -> Ran {
    Ran::of(with_callers_cache(&mut sandbox.command(line)))
}

#[test]
#[ignore = "a real build"]
fn clpeak_is_packaged_for_the_q6a_and_launches_a_kernel() {
    let sandbox = Sandbox::new();
    sandbox.write("recipes/clpeak.toml", include_str!("../../fixtures/clpeak.toml"));
    debian_source(&sandbox, "clpeak=1.1.5-1");
    sandbox.write(
        "recipes/pins/default.toml",
        "schema = 1\nchannel = 'release'\n[sources.clpeak]\ntag = '1.1.5'
        commit = 'b2e647ffb8f42aa22ce4b0194d6ef6d16d5002b0'\nfrom.archive.url = 'clpeak_1.1.5.orig.tar.gz'",
    );
    run(&sandbox, "lock --resolve").exits(0);
    run(&sandbox, "release clpeak --install-tools").exits(0);
    let gpu_run = &sandbox.json("dist/clpeak/1.1.5/qualification.json")["gpu_runs"][0];
    assert_eq!(
        (&gpu_run["evidence"], &gpu_run["kernels_launched"]),
        (&"simulated".into(), &1.into())
    );
    sandbox.sh("lintian --fail-on error,warning dist/clpeak/1.1.5/*.deb");
}

const PATCH: &str = r#"--- a/examples/bench/bench.cpp
+++ b/examples/bench/bench.cpp
@@ -1,1 +1,2 @@
+const char *vendor __attribute__((used, retain)) = "patched by Acme";
 #include "whisper.h"
"#;

#[test]
#[ignore = "a real build"]
fn an_overlay_of_three_files_ships_its_own_whisper() {
    let sandbox = Sandbox::new();
    sandbox.make_key("acme");
    let recipe = "schema = 1\nuses = ['whisper-cpu']
        deb.package = 'acme-whisper'\ndeb.maintainer = 'Acme <a@acme.test>'\n";
    sandbox.write("recipes/acme.toml", recipe);
    sandbox.write(
        "recipes/pins/default.toml",
        "schema = 1\nextends = 'mirror'\nsources.whisper.extra-patches = ['acme.patch']",
    );
    sandbox.write("recipes/patches/acme.patch", PATCH);
    let publish = |tag: &str| {
        run(&sandbox, "release acme --install-tools")
            .exits(0)
            .says("Passed the service's command line");
        sandbox.sh(&format!("lintian --fail-on error,warning dist/acme/{tag}/*.deb"));
        sandbox
            .run(&format!("apt dist/acme/{tag} --out repo --key acme.secret --origin Acme"))
            .exits(0);
    };
    publish("v1.8.5");
    sandbox.add_machine(sandbox.read("repo/acme-mirror.sources").as_bytes());
    sandbox
        .with_apt(
            "apt-get install -y acme-whisper; grep 'patched by Acme' machine/usr/bin/whisper-bench",
        )
        .exits(0);
    sandbox.append(
        "recipes/acme.toml",
        "revision = 2\nchangelog = [{ tag = 'v1.8.5', revision = 2, text = 'Use two threads.' }]
        deb.service.args = ['--threads', '2']",
    );
    publish("v1.8.5-r2");
    sandbox.with_apt("apt-get upgrade -y").exits(0).says("Setting up acme-whisper (1.8.5-2)");
    assert!(
        sandbox
            .read("machine/usr/lib/systemd/system/acme-whisper.service")
            .contains(" --threads 2\n")
    );
}
