//! The real apt, dpkg, lintian, bash and systemd on a customised package.

use crate::engine::native;
use crate::support::Sandbox;
use crate::support::project::{FOLDER, RECIPE};

const PATCH: &str = r#"--- a/main.c
+++ b/main.c
@@ -13,3 +13,3 @@
 int main(int argc, char **argv) {
-    if (argc < 2) return printf("version %s from %s\n", VERSION, __FILE__) < 0;
+    if (argc < 2) return printf("version %s from %s, patched\n", VERSION, __FILE__) < 0;
     void *plugin = dlopen("libtiny-plugin.so", RTLD_NOW);
"#;

/// The base is the tiny recipe, since a built-in one takes minutes to build. `heavy::packager` does
/// the same with whisper.cpp.
#[test]
#[ignore = "needs CMake, gpg, apt and lintian"]
fn three_small_files_give_a_package_that_apt_installs_and_upgrades() {
    let sandbox = native("");
    sandbox.make_key("acme");
    let acme = "recipes/acme.toml";
    sandbox.write(
        acme,
        "schema = 1\nuses = ['tiny', 'defaults']\ndestination = 'dir:store'\n[deb]
        package = 'acme-engine'\nmaintainer = 'Acme <a@acme.test>'\nrecommends = ['curl']\n",
    );
    sandbox.write(
        "recipes/pins/default.toml",
        "schema = 1\nextends = 'release'\nsources.tiny.extra-patches = ['acme.patch']",
    );
    sandbox.write("recipes/patches/acme.patch", PATCH);
    let publish = |tag: &str| {
        sandbox.run("release acme").exits(0).never_says("warning");
        let options = "--out repo --key acme.secret --origin 'Acme, Inc.' --keyring";
        sandbox
            .run(&format!("apt dist/acme/{tag} {options}"))
            .exits(0)
            .says("repo/acme-inc-release.sources");
    };
    publish("v1.0");
    sandbox.sh("gpgv --keyring ./repo/acme-inc-archive-keyring.gpg repo/dists/release/InRelease");
    assert!(
        sandbox
            .read("repo/dists/release/main/binary-amd64/Packages")
            .contains("Recommends: acme-inc-archive-keyring, curl\n")
    );
    sandbox.add_machine(sandbox.read("repo/acme-inc-release.sources").as_bytes());
    sandbox
        .with_apt("apt-get install -y acme-engine; machine/usr/bin/tiny-cli")
        .exits(0)
        .says(", patched");

    let second = "revision = 2\nchangelog = [{ tag = 'v1.0', revision = 2, text = 'Take over from old-engine.' }]
        [deb]\nepoch = 1\nprovides = ['old-engine (= {number})']\nreplaces = ['old-engine']\nbreaks = ['old-engine (<< 1.0)']";
    sandbox.edit(acme, "[deb]", second);
    publish("v1.0-r2");
    sandbox.with_apt("apt-get upgrade -y").exits(0).says("Setting up acme-engine (1:1.0-2)");
    let changelog = sandbox.sh("zcat machine/usr/share/doc/acme-engine/changelog.Debian.gz | dpkg-parsechangelog --all -l- -SChanges");
    let starts = [
        "acme-engine (1:1.0-2)",
        "* Take over from old-engine.",
        "* Apply acme.patch.",
        "acme-engine (1:1.0-1)",
    ];
    assert!(starts.map(|text| changelog.find(text).unwrap()).is_sorted(), "{changelog}");
    sandbox.sh("lintian --fail-on error,warning dist/acme/v1.0-r2/acme-engine_1.0-2_amd64.deb");
    sandbox
        .run("diff dist/acme/v1.0 dist/acme/v1.0-r2")
        .exits(0)
        .says("Provides: tiny-commands -> tiny-commands, old-engine (= 1.0)")
        .says("Version: 1.0-1 -> 1:1.0-2")
        .never_says("Maintainer");
}

#[test]
#[ignore = "needs gpg"]
fn a_repository_that_gets_an_origin_keeps_its_earlier_files_current() {
    let sandbox = Sandbox::fake();
    sandbox.make_key("old");
    sandbox.make_key("new");
    sandbox.fake_release("v1.0", "");
    sandbox.run("apt dist --out repo --key old.secret --url https://acme.test/apt").exits(0);
    let before = sandbox.read("repo/crossdock-release.sources");
    sandbox.run("apt --out repo --key old.secret --origin Acme").exits(0);
    assert_eq!(sandbox.read("repo/acme-release.sources"), before);
    sandbox.run("apt --out repo --key old.secret --key new.secret").exits(0);
    assert_ne!(sandbox.read("repo/crossdock-release.sources"), before);
    sandbox.sh("cd repo; cmp acme-release.sources crossdock-release.sources; cmp acme-*.gpg crossdock-*.gpg");
}

const SERVER: &str = r##"#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int count, char **words) {
    if (count > 1 && !strcmp(words[1], "--completion")) {
        fputs("loading the backends\n", stderr);
        return puts("#!/bin/bash\n_tiny() { COMPREPLY=(--port); }\ncomplete -F _tiny tiny-cli\n"
                    "complete -F _tiny tiny-server\ncomplete -F _tiny unshipped") < 0;
    }
    for (int i = 1; i < count; i++) printf("[%s]", words[i]);
    return printf(" on %s\n", getenv("HOST")) < 0;
}"##;

#[test]
#[ignore = "needs CMake, lintian and systemd"]
fn a_package_has_the_recipes_files_completion_and_service() {
    let sandbox = native("add_executable(tiny-server server.c)");
    sandbox.write("upstream/server.c", SERVER);
    sandbox.pin_archive();
    sandbox.write("recipes/files/engine.conf", "a = 1\n");
    sandbox.write("recipes/files/fetch", "#!/bin/sh\necho fetched\n");
    sandbox.edit(RECIPE, "[\"tiny-cli\"]", "['tiny-cli', 'tiny-server']");
    sandbox.edit(RECIPE, "[deb]", r#"[deb]
        lintian-overrides.initial-upload-closes-no-bugs = "It is a test."
        files = [{ from = "files/engine.conf", to = "/etc/tiny/engine.conf" }, { from = "files/fetch", to = "/usr/share/tiny/fetch" }]
        completion = { program = "tiny-server", args = ["--completion"] }
        service.program = "tiny-server"
        service.environment = { HOST = "here", PORT = "80 81" }
        service.settings = '#MORE='
        service.models = "/var/lib/tiny/models"
        service.args = ["${PORT}", "$PORT", "$MORE", "$HOME", '50% "a" \', ";", ""]
        service.test = { args = ["last"], expect = ['[80 81][80][81][$HOME][50% "a" \][;][][last] on here'] }"#);
    sandbox
        .release()
        .exits(0)
        .says("Passed the service's command line")
        .says("Passed bash completion");
    sandbox.sh(&format!(
        "lintian --fail-on error,warning {FOLDER}/*.deb; dpkg-deb -R {FOLDER}/*.deb p"
    ));
    assert_eq!(
        sandbox.read("p/DEBIAN/conffiles"),
        "/etc/default/tiny-engine\n/etc/tiny/engine.conf\n"
    );
    assert_eq!(
        sandbox.sh("p/usr/share/tiny/fetch; stat -c %a p/var/lib/tiny/models"),
        "fetched\n755"
    );
    assert_eq!(
        sandbox.sh("cd p/usr/share/bash-completion/completions; ls; bash -c '. ./tiny-server; complete -p' | sort"),
        "tiny-cli\ntiny-server\ncomplete -F _tiny tiny-cli\ncomplete -F _tiny tiny-server"
    );
    // systemd shows the words as it has read them, before it expands `$`.
    let parsed = sandbox
        .try_sh("SYSTEMD_LOG_LEVEL=debug systemd-analyze verify --man=no p/usr/lib/systemd/system/tiny-engine.service");
    parsed.says(r#"Command Line: /usr/bin/tiny-server "\${PORT}" "\$PORT" "\$MORE" "\$\$HOME" "50% \"a\" \\" ";" """#);

    sandbox.edit(RECIPE, "\"$MORE\", ", "'--unknown', ");
    sandbox.edit(RECIPE, "[\"--completion\"]", "['--help']");
    sandbox
        .release()
        .exits(1)
        .says("FAILED the service's command line")
        .says("FAILED bash completion");
}
