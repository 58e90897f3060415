//! Finding the upstream commit that broke a release.

use crate::support::Sandbox;

fn commit(sandbox: &Sandbox, change: &str) -> String {
    sandbox.sh(&format!("cd upstream; {change}; git commit -qam change; git rev-parse HEAD"))
}

const WRONG_NUMBER: &str = "sed -i 's/sum = 0/sum = 1/' tiny.cpp";

#[test]
#[ignore = "needs git, CMake and Ninja"]
fn git_bisect_finds_a_wrong_number_past_a_commit_that_does_not_compile() {
    let sandbox = Sandbox::tiny_native();
    let good = sandbox.pin_git();
    let harmless = "echo '/* A comment. */' >>main.c";
    commit(&sandbox, harmless);
    commit(&sandbox, harmless);
    // This is the middle commit, which git tries first.
    let broken = commit(&sandbox, "echo '#error broken' >>plugin.c");
    commit(&sandbox, "sed -i /broken/d plugin.c");
    let wrong = commit(&sandbox, WRONG_NUMBER);
    commit(&sandbox, harmless);
    let log = sandbox.sh(&format!(
        r#"cd upstream; git bisect start HEAD {good} >&2
        git bisect run "$CROSSDOCK" release tiny --recipes ../recipes --source . --bisect >&2
        git bisect log; git status --short"#
    ));
    assert!(log.contains(&format!("git bisect skip {broken}")), "{log}");
    assert!(log.ends_with(&format!("first bad commit: [{wrong}] change")), "{log}");
    sandbox.run("release tiny --bisect").exits(2).says("--source");
    sandbox.run("release tony --bisect --source upstream").exits(125).says("did you mean");
}

#[test]
#[ignore = "needs git, CMake and Ninja"]
fn a_failure_and_the_notes_name_the_commits_since_the_last_good_release() {
    let sandbox = Sandbox::tiny_native();
    let mut last = ("v1.0", sandbox.pin_git());
    sandbox.sh("git init -q");
    sandbox.release().exits(0);
    sandbox.run("publish dist --to dir:store").exits(0);
    for (tag, change, code, document) in [
        ("v1.1", WRONG_NUMBER, 1, "report.html"),
        ("v1.2", "echo '#error broken' >>plugin.c", 1, "report.html"),
        ("v1.3", "git checkout v1.0 .", 0, "release-notes.md"),
        ("v1.4", WRONG_NUMBER, 1, "report.html"),
    ] {
        let new = commit(&sandbox, change);
        let range = format!("{}..{new}", last.1);
        sandbox.sh(&format!("git -C upstream tag {tag}; $CROSSDOCK lock --update tiny={tag}"));
        let ran = sandbox.run("release tiny --previous dir:store").exits(code);
        let text = sandbox.read(&format!("dist/tiny/{tag}/{document}"));
        assert!(text.contains(&range) && text.contains(last.0), "{text}");
        if code == 0 {
            sandbox.run(&format!("publish dist/tiny/{tag} --to dir:store")).exits(0);
            last = (tag, new);
        } else {
            ran.says(&format!("last good release is {}", last.0)).says(&range);
        }
    }
    sandbox.release().exits(1).says("last good release is v1.3");

    // The failed folder can be examined like a sealed one.
    sandbox.run("smoke dist/tiny/v1.4").exits(1).says("FAILED work").says("Passed version");
    sandbox.run("run dist/tiny/v1.4 -- tiny-cli 12").exits(0).says("sum 4 4");
    sandbox.run("diff store/tiny/v1.3 dist/tiny/v1.4").exits(0).says("~ libtiny.so.1.2.3");
}
