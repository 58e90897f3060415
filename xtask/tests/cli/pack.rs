use sha2::{Digest, Sha256};

use crate::support::{Ran, Sandbox};

const FORMATS: [&str; 3] = ["tar.gz", "tar.xz", "zip"];

/// Has a link, an empty folder, a long non-ASCII path, and files of no, one and several blocks.
fn sample() -> Sandbox {
    let sandbox = Sandbox::new();
    let long = format!("{0}/{0}é", "n".repeat(90));
    sandbox.write(&format!("bundle/{long}"), "deep");
    sandbox.write(
        "bundle/big",
        (0..400_000u64).map(|n| format!("{}\n", n * 7919 % 100_003)).collect::<String>(),
    );
    sandbox.write(
        "bundle/packed",
        Vec::from_iter((0..9000u32).flat_map(|n| Sha256::digest(n.to_le_bytes()))),
    );
    sandbox.write("bundle/none", "");
    sandbox.write("bundle/one block", vec![7; 1 << 20]);
    sandbox.script("bundle/bin/run", "true");
    sandbox.sh(&format!(
        "mkdir bundle/.empty; ln -s './bin//run' bundle/link; ln -s '{long}' bundle/far"
    ));
    sandbox
}

#[test]
fn the_bytes_depend_on_the_content_alone() {
    let sandbox = sample();
    sandbox.sh("mkdir other; umask 077; cp -R bundle other/; touch -d 2031-01-01 other/bundle/big");
    for format in FORMATS {
        sandbox.run(&format!("pack bundle --out a.{format} --jobs 1")).exits(0);
        Ran::of(
            sandbox
                .command(&format!("pack other/bundle/ --out b.{format} --jobs 3"))
                .env("TZ", "Asia/Tokyo"),
        )
        .exits(0);
        assert_eq!(
            sandbox.sha256(&format!("a.{format}")),
            sandbox.sha256(&format!("b.{format}")),
            "{format}"
        );
    }
    // Fails on a CPU, or after an upgrade, with which the compressor writes other bytes.
    assert_eq!(
        sandbox.sha256("a.tar.gz"),
        "17b9d5ccdbdd6aec4a9413d3a1b2fa5ed846ae7773e63c255bcae96b56d0ff37"
    );
}

#[test]
#[ignore = "needs GNU tar, bsdtar, unzip and Python"]
fn other_tools_unpack_the_same_tree() {
    let sandbox = sample();
    for format in FORMATS {
        sandbox.run(&format!("pack bundle --out out/a.{format}")).exits(0);
    }
    sandbox.sh("cd out; sha256sum -c SHA256SUMS; test $(wc -l <SHA256SUMS) = 3");
    for unpack in [
        "tar -xf ../out/a.tar.gz",
        "tar -xf ../out/a.tar.xz",
        "bsdtar -xf ../out/a.tar.gz",
        "bsdtar -xf ../out/a.zip",
        "unzip -q ../out/a.zip",
        r#"python3 -c "import tarfile; tarfile.open('../out/a.tar.gz', 'r|gz').extractall()""#,
    ] {
        sandbox.sh(&format!(
            "export LC_ALL=C.UTF-8; rm -rf x; mkdir x; cd x; {unpack}
            test \"$(ls -A)\" = bundle; test -x bundle/link; diff -r --no-dereference bundle ../bundle"
        ));
    }
    sandbox.sh("gzip -t out/a.tar.gz; python3 -m zipfile -t out/a.zip | grep -v Done && exit 1; unzip -tq out/a.zip");
    let first = sandbox.sh("TZ=UTC tar -tvf out/a.tar.gz | head -n 1 | tr -s ' '");
    assert_eq!(first, "drwxr-xr-x root/root 0 2000-01-01 00:00 bundle/");
}

#[test]
fn bad_input_is_refused_and_the_old_archive_survives() {
    let sandbox = sample();
    sandbox.write("out/a.tar.gz", "old");
    sandbox.run("pack bundle --out out/a.rar").exits(2).says(".tar.xz");
    sandbox.run("pack nowhere --out out/a.tar.gz").exits(2).says("nowhere");
    sandbox.run("pack bundle/big --out out/a.tar.gz").exits(2).says("not a folder");
    sandbox.run("pack bundle --out bundle/new/a.tar.gz").exits(2).says("inside the folder");
    sandbox.sh("mkfifo bundle/pipe");
    sandbox.run("pack bundle --out out/a.tar.gz").exits(2).says("bundle/pipe");
    assert_eq!(
        (sandbox.list("out"), sandbox.read("out/a.tar.gz")),
        (vec!["a.tar.gz".to_owned()], "old".to_owned())
    );
}
