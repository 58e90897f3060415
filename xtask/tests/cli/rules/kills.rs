//! Any command may be killed, or run twice at once.

use std::process::Stdio;

use crate::support::project::FOLDER;
use crate::support::released::INSTALL;
use crate::support::{Ran, Sandbox, eventually};

/// Starts them all, and then waits for each to succeed.
fn at_once(sandbox: &Sandbox, lines: impl IntoIterator<Item = String>) {
    let start = |line: String| {
        sandbox.command(&line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for child in Vec::from_iter(lines.into_iter().map(start)) {
        Ran::from(child.wait_with_output().unwrap()).exits(0);
    }
}

#[test]
fn a_killed_pack_leaves_one_whole_set_and_a_rerun_leaves_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir b; echo Terms >b/LICENSE; head -c 30000 /dev/urandom >b/a");
    sandbox.run("pack b --out old/b.tar.gz --split 20KiB").exits(0);
    sandbox.sh("head -c 20000 /dev/urandom >b/more");
    let pack = "pack b --out out/b.tar.gz --split 20KiB";
    sandbox.run(pack).exits(0);
    sandbox.sh("mv out new");
    let mut seen = std::collections::BTreeSet::new();
    sandbox.kill_at_each_step("rm -rf out; cp -a old out", pack, || {
        // Exactly the listed files can be read.
        sandbox.sh("cd out; sha256sum -c SHA256SUMS; test $(find -L * -type f | wc -l) = $(($(wc -l <SHA256SUMS) + 1))");
        sandbox.is_sound("out/b.partcount --waive contents:**");
        seen.insert(sandbox.read("out/b.partcount"));
        sandbox.run(pack).exits(0);
        sandbox.sh("diff -r --no-dereference new out");
    });
    assert_eq!(Vec::from_iter(seen), ["2\n", "3\n"]);
}

#[test]
fn packs_into_one_folder_at_once_are_all_listed() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir b; head -c 300000 /dev/urandom >b/a");
    at_once(&sandbox, (0..12).map(|number| format!("pack b --out out/{}.zip", number / 2)));
    assert_eq!(sandbox.sh("cd out; sha256sum -c SHA256SUMS | grep -c OK; ls -A | wc -l"), "6\n7");
}

#[test]
#[ignore = "needs gpg and the cross toolchain"]
fn a_killed_apt_leaves_a_signed_repository_and_a_rerun_clears_the_key() {
    let sandbox = Sandbox::tiny();
    sandbox.make_key("ours");
    sandbox.release().exits(0);
    sandbox.run(&format!("apt {FOLDER} --out old --key ours.secret --flat")).exits(0);
    sandbox.revise();
    sandbox.release().exits(0);
    let apt = "apt dist --out repo --key ours.secret --flat";
    let mut keys_left = 0;
    sandbox.kill_at_each_step("rm -rf repo; cp -a old repo", apt, || {
        sandbox.sh("cd repo; gpgv --keyring ./crossdock-archive-keyring.gpg InRelease
            index=$(grep -o 'Packages..z' InRelease); grep $(sha256sum <$index | cut -c-64) InRelease
            ls $({ zcat $index || xzcat $index; } | sed -n 's/^Filename: //p')");
        keys_left += sandbox.sh("find tmp -name '*.key'").lines().count();
    });
    assert!(keys_left > 0);
    assert_eq!(sandbox.sh("ls -A tmp"), "");
    let agents = format!("grep -las 'homedir.{}/tmp/' /proc/[0-9]*/cmdline || true", sandbox.root);
    eventually("the agents end", || sandbox.sh(&agents.replace("homedir", "homedi[r]")).is_empty());
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn runs_that_name_their_jobs_in_another_order_do_not_wait_for_each_other() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.cut("");
    let gpus = ["--gpu gfx1151 --gpu gfx120X", "--gpu gfx120X --gpu gfx1151"].repeat(3);
    at_once(&sandbox, gpus.iter().map(|gpus| format!("release tiny --rocm-path sdk {gpus}")));
    sandbox.run(&format!("verify {FOLDER}")).exits(0);
    at_once(&sandbox, vec!["publish dist --to dir:store".to_owned(); 3]);
    at_once(&sandbox, ["", "", "2", "3"].map(|other| format!("{INSTALL}{other} --gpu gfx1151")));
    sandbox.sh("diff -r app app2");
}
