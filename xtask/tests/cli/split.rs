//! `pack --split`, in Lemonade's scheme.

use crate::support::Sandbox;

fn sample() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "mkdir -p b/{0}/{0}; head -c 3000000 /dev/urandom >b/{0}/{0}/é",
        "n".repeat(90)
    ));
    sandbox
}

#[test]
#[ignore = "needs GNU tar, bsdtar and Python"]
fn the_parts_join_into_the_whole_archive() {
    let sandbox = sample();
    let whole = sandbox.run("pack b --out whole/a.tar.gz --json").exits(0).json();
    let split = sandbox.run("pack b --out out/a.tar.gz --split 1MiB --json").exits(0).json();
    assert_eq!(whole["sha256"], split["sha256"]);
    let names = [
        "SHA256SUMS",
        "a.part01-of-03.tar.gz",
        "a.part02-of-03.tar.gz",
        "a.part03-of-03.tar.gz",
        "a.partcount",
    ];
    assert_eq!(sandbox.list("out"), names);
    assert_eq!(
        sandbox
            .sh("cd out; sha256sum --quiet -c SHA256SUMS; cat a.partcount; stat -c %s a.part01*"),
        "3\n1048576"
    );
    for unpack in [
        "tar -xz",
        "bsdtar -xf -",
        "python3 -c \"import sys, tarfile; tarfile.open(fileobj=sys.stdin.buffer, mode='r|gz').extractall()\"",
    ] {
        sandbox.sh(&format!("export LC_ALL=C.UTF-8; rm -rf x; mkdir x; cd x; cat ../out/a.part0* | {unpack}; diff -r b ../b"));
    }
}

#[test]
fn no_part_is_empty_and_none_is_stale() {
    let sandbox = sample();
    let size =
        sandbox.run("pack b --out out/a.tar.gz --json").exits(0).json()["size"].as_u64().unwrap();
    let pack = |part: u64| {
        sandbox.run(&format!("pack b --out out/a.tar.gz --split {part}")).exits(0);
        assert_eq!(
            sandbox.sh("cd out; sha256sum -c SHA256SUMS | wc -l"),
            (sandbox.list("out").len() - 1).to_string()
        );
        sandbox.list("out")[1..].join(" ")
    };
    assert!(pack(size / 4).ends_with("a.partcount"));
    assert_eq!(pack(size - 1), "a.part01-of-02.tar.gz a.part02-of-02.tar.gz a.partcount");
    assert_eq!(pack(size), "a.tar.gz");
}

#[test]
fn a_split_that_lemonade_cannot_join_is_refused() {
    let sandbox = sample();
    sandbox.run("pack b --out out/a.zip --split 1M").exits(2).says("only a .tar.gz");
    sandbox.run("pack b --out out/a.tar.gz --split 0").exits(2).says("size 0");
    sandbox.run("pack b --out out/a.tar.gz --split 20K").exits(2).says("more than 99 parts");
    assert_eq!(sandbox.list("out"), [""; 0]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_disk_that_is_too_small_keeps_nothing() {
    let sandbox = sample();
    let pack_into = |bytes: u64| {
        let script = r#""$CROSSDOCK" pack b --out out/a.tar.gz --split 1M; echo "exit $? left [$(ls -A out)]""#;
        sandbox.try_sh(&format!("mkdir -p out; bwrap --dev-bind / / --size {bytes} --tmpfs \"$PWD/out\" sh -c '{script}'"))
    };
    pack_into(2_800_000).says("No space left").says("exit 2 left []");
    sandbox.sh("rm -r b/n*; head -c 30000000 /dev/zero >b/zeros");
    pack_into(1_000_000).says("exit 0");
}
