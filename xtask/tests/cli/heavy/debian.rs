//! The real Adreno packages, in Debian's own tools.

use super::with_callers_cache;
use crate::support::{PACKAGE, Ran, Sandbox};

const RELEASE: &str = "release whisper-adreno llama-adreno --pins mirror --install-tools";

#[test]
#[ignore = "a real build; needs root and Linux 6.7"]
fn apt_installs_upgrades_and_purges_on_arm64_debian_13() {
    let sandbox = Sandbox::new();
    sandbox.make_key("ours");
    sandbox.sh(&format!("cp -rL '{PACKAGE}/recipes' ."));
    for out in ["first", "second"] {
        Ran::of(with_callers_cache(&mut sandbox.command(&format!("{RELEASE} --out {out}"))))
            .exits(0);
        sandbox.sh(r"sed -i '/^\[sources\.\(whisper\|llama-adreno\)\]$/a revision = 2' recipes/pins/mirror.toml");
    }
    sandbox.sh(&format!("bash '{PACKAGE}/tests/fixtures/board.sh'"));
}

#[test]
#[ignore = "a real build"]
fn dpkg_buildpackage_gives_the_same_files_and_relations() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("mkdir source; cp -rL '{PACKAGE}/../debian' '{PACKAGE}/recipes' source"));
    Ran::of(with_callers_cache(&mut sandbox.command(RELEASE))).exits(0);
    let script = r#"cd source; dpkg-source --build .; CROSSDOCK="$0" CROSSDOCK_PINS=mirror dpkg-buildpackage -b -aarm64 --no-sign; cd ..
        for ours in dist/*/*/*.deb; do
            for deb in "$ours" "${ours##*/}"; do
                rm -rf old; [ ! -d new ] || mv new old
                dpkg-deb --raw-extract "$deb" new
                dpkg-deb --field "$deb" Package Version Architecture Depends Conflicts Provides | tr , '\n' | sed 's/^[A-Za-z]*://' | sort >new/DEBIAN/control
            done
            diff -r --no-dereference old new
        done"#;
    Ran::of(with_callers_cache(sandbox.program("sh").args([
        "-ec",
        script,
        crate::support::CROSSDOCK,
    ])))
    .exits(0);
}

#[test]
#[ignore = "a real build; needs root"]
fn a_user_cuts_a_release_in_the_cross_image() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("bash '{PACKAGE}/tests/fixtures/container.sh' '{PACKAGE}/../containers'"));
    sandbox.run("verify out/whisper-adreno/v1.8.5").exits(0);
    assert_ne!(sandbox.sh("stat -c %u out/whisper-adreno/v1.8.5/manifest.json"), "0");
}
