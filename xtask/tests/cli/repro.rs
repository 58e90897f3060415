use crate::support::{Sandbox, each};

#[test]
#[ignore = "needs the cross toolchain"]
fn two_builds_in_other_surroundings_are_the_same() {
    let sandbox = Sandbox::tiny();
    sandbox.release().exits(0);
    let ran =
        sandbox.run("repro tiny --json --jobs 1").exits(0).says("umask 077").never_says("Fresh");
    assert_eq!(ran.stderr.matches("Building tiny-").count(), 2);
    let files = &ran.json()["files"];
    assert_eq!(each(files, "name")[..2], ["tiny-v1.0-arm64.tar.gz", "tiny-engine_1.0-1_arm64.deb"]);
    assert_eq!(files[0]["sha256"], sandbox.sha256(crate::support::project::ARCHIVE));
    assert_eq!(
        sandbox.sh("ls -A cache/v1/builds/repro-tiny; find cache/v1/builds -name rounds"),
        ""
    );
}

#[test]
#[ignore = "needs the cross toolchain"]
fn the_first_file_that_differs_is_named() {
    for leak in [
        "set(leak ${CMAKE_BINARY_DIR})",
        "execute_process(COMMAND sh -c umask OUTPUT_VARIABLE leak)",
    ] {
        let sandbox = Sandbox::tiny_with(&format!(
            "{leak}\nstring(MD5 leak ${{leak}})\ntarget_link_options(tiny-plugin PRIVATE -Wl,--build-id=0x${{leak}})"
        ));
        let ran = sandbox.run("repro tiny").exits(1).says("DIFFERS");
        ran.says("first in tiny-v1.0/libtiny-plugin.so of tiny-v1.0-arm64.tar.gz");
    }
}
