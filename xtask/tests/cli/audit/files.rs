use crate::support::Sandbox;

const TAR: &str = "tar --owner=0 --group=0";

#[test]
#[ignore = "needs zip, xz and dpkg-deb"]
fn every_container_shows_the_same_defect() {
    let sandbox = Sandbox::bundle();
    sandbox.write(
        "deb/DEBIAN/control",
        "Package: b\nVersion: 1\nArchitecture: amd64\nDepends: libc6 (>= 2.34)\n",
    );
    let pack = format!(
        "rm -rf b.zip deb/usr; mkdir -p deb/usr/lib; cp -a b deb/usr/lib; dpkg-deb --root-owner-group -b deb b.deb
        {TAR} -czf b.tar.gz b; {TAR} -cJf b.tar.xz b; (cd b; zip -qry ../b.zip .)
        split -n2 --numeric-suffixes=1 --additional-suffix=-of-02.tar.gz b.tar.gz s.part; echo 2 >s.partcount"
    );
    let all =
        ["b", "b.tar.gz", "b.tar.xz", "b.zip", "b.deb", "s.partcount", "s.part02-of-02.tar.gz"];
    sandbox.sh(&pack);
    all.iter().for_each(|path| sandbox.is_sound(path));
    sandbox.sh(&format!("rm b/libbase.so.0; {pack}"));
    all.iter().for_each(|path| sandbox.is_broken(path, "libraries", "libbase.so.0"));

    sandbox.edit("deb/DEBIAN/control", "libc6 (>= 2.34)", "libc6 | musl");
    sandbox.sh(&pack);
    sandbox.is_broken("b.deb --host-lib libbase.so.0", "package", "Depends lacks libc6");
}

#[test]
fn links_modes_and_scripts_work_for_any_user() {
    let sandbox = Sandbox::bundle();
    let script = |line: &str| {
        format!("mkdir -p c/bin; printf '{line}\\n' >c/bin/tool; chmod 755 c/bin/tool")
    };
    for sound in ["#!/bin/sh", "#!/usr/bin/env -S python3 -u", "#! /bin/bash -e"] {
        sandbox.sh(&format!(
            "rm -rf c; cp -a b c; ln -s ../server c/x; mkdir c/d; mv c/x c/d; {}",
            script(sound)
        ));
        sandbox.is_sound("c");
    }
    for (damage, check, text) in [
        ("ln -s gone.1 c/gone; ln -s gone c/first".to_owned(), "symlinks", "first, gone"),
        ("ln -s /etc/passwd c/users".to_owned(), "symlinks", "outside the bundle"),
        ("ln -s ../b/server c/other".to_owned(), "symlinks", "outside the bundle"),
        ("ln -s loop c/loop".to_owned(), "symlinks", "leads nowhere"),
        ("chmod 644 c/server".to_owned(), "modes", "server"),
        ("chmod 600 c/LICENSE".to_owned(), "modes", "0600"),
        ("chmod u+s c/server".to_owned(), "modes", "setuid"),
        ("mkfifo -m 644 c/pipe".to_owned(), "members", "pipe"),
        (script("#!/opt/hostedtoolcache/python"), "shebangs", "/opt/hostedtoolcache/python"),
        (script("#!/bin/sh\\r"), "shebangs", "CR"),
        (
            script("#!/bin/sh\\n\\047\\047\\047exec\\047 \"/home/a b/python\" \"$0\""),
            "shebangs",
            "/home/a b/python",
        ),
    ] {
        sandbox.sh(&format!("rm -rf c; cp -a b c; {damage}"));
        sandbox.is_broken("c", check, text);
    }
    sandbox.sh("rm b/LICENSE");
    sandbox.is_sound("b");
    assert_eq!(sandbox.findings("b", "warning")[0]["check"], "licenses");
}

#[test]
fn members_that_would_do_harm_are_findings_and_are_never_written() {
    let sandbox = Sandbox::bundle();
    sandbox.sh("mkdir outside; echo x >x");
    for (options, check, text) in [
        ("--owner=1001 -cf a.tar b", "owners", "1001:0"),
        ("-P --transform s,^x,../outside/x, -cf a.tar b x", "members", "../outside/x"),
        (
            "-P --transform \"s,^x,$PWD/outside/x,\" -cf a.tar b x",
            "members",
            "outside the destination",
        ),
        ("--transform s,^x,b/LICENSE, -cf a.tar b x", "members", "twice"),
        ("--transform s,^x,b/LICENSE/x, -cf a.tar b x", "members", "written through"),
    ] {
        sandbox.sh(&format!("{TAR} {options}"));
        sandbox.is_broken("a.tar", check, text);
    }
    assert!(sandbox.list("outside").is_empty());
    sandbox.sh("ln -s gone \"$(printf 'b/\\033[2J\\nerror')\"");
    sandbox.run("audit b").exits(1).says(r"\u{1b}[2J\nerror").never_says("\x1b");
}

#[test]
fn a_split_archive_that_does_not_join_names_the_part() {
    let sandbox = Sandbox::bundle();
    for (damage, text) in [
        ("rm s/b.part02*", "b.part02-of-03.tar.gz is missing"),
        ("truncate -s -9 s/b.part02*", "the parts of b.partcount do not join"),
        ("echo 2 >s/b.partcount", "b.partcount says 2"),
        ("echo three >s/b.partcount", "number from 1 to 99"),
    ] {
        sandbox.sh(&format!(
            "rm -rf s; mkdir s; {TAR} -czf b.tgz b; echo 3 >s/b.partcount
            split -b $(($(wc -c <b.tgz) / 3 + 1)) --numeric-suffixes=1 --additional-suffix=-of-03.tar.gz b.tgz s/b.part; {damage}"
        ));
        sandbox.is_broken("s/b.partcount", "integrity", text);
    }
}
