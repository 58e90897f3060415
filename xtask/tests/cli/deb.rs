use crate::support::Sandbox;
use crate::support::project::{DEB, PINS, RECIPE};

/// A dpkg that installs into `root/`, as any user, and leaves Depends to another test.
const DPKG: &str = "PATH=$PATH:/usr/sbin:/sbin dpkg --root=\"$PWD/root\" --log=/dev/null --force-not-root,architecture,depends";

#[test]
#[ignore = "needs lintian and the cross toolchain"]
fn lintian_finds_no_error_or_warning() {
    let sandbox = Sandbox::tiny();
    sandbox.edit(RECIPE, "[deb]", r#"[deb]
        lintian-overrides.initial-upload-closes-no-bugs = "It is a test."
        manuals.tiny-cli = { summary = "add 100% of the \\digits", example = ".so /etc/passwd -x 'größe'" }
        service = { program = "tiny-cli", environment.HOST = '50% "a"', settings = '# None.' }"#);
    sandbox.append(PINS, r#"known-defects = [{ text = "It is wrong\n::error::on Mondays." }]"#);
    sandbox.release().exits(0).says("\n\\::error::on Mondays");
    sandbox.sh(&format!(
        "lintian --fail-on error,warning {DEB}; dpkg-deb -R {DEB} p; shellcheck p/DEBIAN/p*"
    ));
    let page = sandbox.sh("LC_ALL=C.UTF-8 man -l p/usr/share/man/man1/tiny-cli.1.gz");
    assert!(
        page.contains(r"100% of the \digits")
            && page.contains("tiny-cli .so /etc/passwd -x 'größe'"),
        "{page}"
    );
    assert!(sandbox.read("p/usr/share/doc/tiny-engine/README.Debian").contains("on Mondays."));
    let settings = "p/etc/default/tiny-engine";
    assert_eq!(sandbox.sh(&format!("stat -c %a {settings}")), "600");
    let upgrade = format!("chmod 644 {settings}; DPKG_ROOT=p p/DEBIAN/postinst configure 0.9-1");
    assert_eq!(sandbox.sh(&format!("{upgrade}; stat -c %a {settings}")), "640");
    assert_eq!(sandbox.read("p/DEBIAN/conffiles"), "/etc/default/tiny-engine\n");
    assert!(
        sandbox
            .read("p/usr/lib/systemd/system/tiny-engine.service")
            .contains(r#"Environment="HOST=50%% \"a\"""#)
    );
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

#[test]
fn two_packages_share_a_command_only_with_conflicts() {
    let sandbox = Sandbox::tiny();
    let other = sandbox.read(RECIPE).replace("tiny-engine", "other").replace("}/tiny", "}/other");
    sandbox.write("recipes/other.toml", other.replace("{ name = \"tiny\"", "{ name = \"other\""));
    sandbox.run("plan tiny").exits(2).says("would both own /usr/bin/tiny-cli");
    sandbox.edit(RECIPE, "[deb]", "[deb]\nconflicts = ['other']");
    sandbox.run("plan").exits(0);
}

#[test]
#[ignore = "needs dpkg"]
fn versions_sort_as_their_tags_and_revisions_do() {
    let sandbox = Sandbox::tiny();
    let pins = sandbox.read(crate::support::project::PINS);
    let order = [
        ("b999", 1),
        ("b999", 2),
        ("b999", 10),
        ("b1000", 1),
        ("v0.1", 1),
        ("v1.9-rc1", 3),
        ("v1.9", 1),
        ("v1.9.post1", 1),
        ("v1.9.1", 1),
        ("v1.10", 1),
    ];
    let versions = order.map(|(tag, revision)| {
        sandbox.write(
            crate::support::project::PINS,
            pins.replace("\"v1.0\"", &format!("'{tag}'\nrevision = {revision}")),
        );
        sandbox.run("plan --json").exits(0).json()["releases"][0]["jobs"][0]["deb"]["version"]
            .to_string()
    });
    versions.windows(2).for_each(|pair| {
        drop(sandbox.sh(&format!("dpkg --compare-versions {} lt {}", pair[0], pair[1])))
    });
}

#[test]
#[ignore = "needs the cross toolchain and dpkg"]
fn a_large_package_that_xz_could_not_shrink_gets_gzip() {
    for (filler, member) in [("/dev/zero", "data.tar.xz"), ("/dev/urandom", "data.tar.gz")] {
        let sandbox = Sandbox::tiny();
        sandbox.sh(&format!("head -c 65M {filler} >code"));
        let code = sandbox.path("code");
        sandbox.append(
            "upstream/plugin.c",
            &format!(r#"__asm__(".data\n.incbin \"{code}\"\n.text");"#),
        );
        sandbox.pin_archive();
        sandbox.release().exits(0);
        assert_eq!(sandbox.sh(&format!("ar t {DEB} | tail -n 1")), member);
        sandbox.sh(&format!("dpkg-deb --raw-extract {DEB} x; cd x; md5sum --check DEBIAN/md5sums"));
    }
}
