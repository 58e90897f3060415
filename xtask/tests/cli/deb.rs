use crate::support::Sandbox;
use crate::support::project::{DEB, RECIPE};

/// A dpkg that installs into `root/`, as any user, and leaves Depends to another test.
const DPKG: &str = "PATH=$PATH:/usr/sbin:/sbin dpkg --root=\"$PWD/root\" --log=/dev/null --force-not-root,architecture,depends";

#[test]
#[ignore = "needs lintian and the cross toolchain"]
fn lintian_finds_no_error() {
    let sandbox = Sandbox::tiny();
    sandbox.release().exits(0);
    sandbox.sh(&format!("lintian --fail-on error {DEB}"));
    assert_eq!(
        sandbox.sh(&format!("dpkg-deb -f {DEB} Essential")),
        "no",
        "a description stays text"
    );
}

#[test]
#[ignore = "needs dpkg-shlibdeps, CMake and qemu"]
fn depends_agrees_with_dpkg_shlibdeps() {
    let sandbox = Sandbox::tiny();
    sandbox.edit(RECIPE, "\"arm64\"", "\"amd64\"");
    sandbox.edit(RECIPE, "\"cortex-a76\"", "\"native\"");
    sandbox.release().exits(0);
    let theirs = sandbox
        .sh("mkdir debian; touch debian/control; dpkg-deb -R dist/tiny/*/*.deb debian/tiny
        dpkg-shlibdeps -O $(find debian/tiny/usr/lib -type f) | cut -d= -f2-");
    let ours = sandbox.sh("dpkg-deb -f dist/tiny/*/*.deb Depends");
    // Debian rounds a first release up, as from 5 to 5.2.
    let majors = |depends: &str| {
        regex::Regex::new(r"(\+\+6 \(>= \d+)[.\d]*").unwrap().replace(depends, "$1").into_owned()
    };
    assert_eq!(majors(&ours), majors(&theirs));
}

#[test]
#[ignore = "needs dpkg and the cross toolchain"]
fn packages_install_side_by_side_unless_they_share_a_command() {
    let sandbox = Sandbox::tiny_with(
        "add_executable(other-cli main.c)
        target_compile_definitions(other-cli PRIVATE VERSION=\"1.0\")
        target_link_libraries(other-cli PRIVATE tiny)
        add_dependencies(other-cli tiny-plugin)",
    );
    let named = |name: &str| {
        sandbox.read(RECIPE).replace("tiny-engine", name).replace("}/tiny", &format!("}}/{name}"))
    };
    sandbox.write("recipes/rival.toml", named("rival"));
    sandbox.write(
        "recipes/other.toml",
        named("other")
            .replace("tiny-cli", "other-cli")
            .replace("{ name = \"tiny\"", "{ name = \"other\""),
    );
    sandbox.run("release tiny other rival").exits(0);

    sandbox.sh(&format!("mkdir -p root/var/lib/dpkg; {DPKG} -i {DEB} dist/other/*/*.deb"));
    assert_eq!(sandbox.sh(&format!("{DPKG} --verify")), "");
    for command in ["tiny-cli", "other-cli"] {
        assert_eq!(
            sandbox
                .sh(&format!("qemu-aarch64 -L /usr/aarch64-linux-gnu root/usr/bin/{command} 12")),
            "sum 3 3"
        );
    }
    sandbox
        .try_sh(&format!("{DPKG} -i dist/rival/*/*.deb"))
        .exits(1)
        .says("conflicts with tiny-commands");
    sandbox.sh(&format!("{DPKG} --purge tiny-engine other; test ! -e root/usr"));
}
