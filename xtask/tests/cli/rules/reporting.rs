//! Failures are reported truly.

use crate::support::Sandbox;
use crate::support::project::FOLDER;

#[test]
fn json_is_one_document_with_the_error_whatever_the_exit() {
    let sandbox = Sandbox::bundle();
    sandbox.sh("rm b/libbase.so.0; mkdir empty");
    for (line, code, message) in [
        ("audit b", 1, "error finding"),
        ("audit nowhere", 2, "nowhere"),
        ("audit --no-such-flag", 2, "--no-such-flag"),
        ("plan no-such-recipe", 2, "unknown recipe"),
        ("merge empty --out m", 1, "no manifest.json"),
        ("publish empty", 1, "no manifest.json"),
        ("status empty", 1, "does not hold"),
        ("install a --from dir:empty --into app", 1, "no release"),
    ] {
        let error = &sandbox.run(&format!("{line} --json")).exits(code).json()["error"];
        assert!(error["message"].as_str().unwrap().contains(message), "{line}: {error}");
    }
    assert!(sandbox.run("audit b --json").json()["findings"].is_array());
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let sandbox = Sandbox::bundle();
    for line in ["audit b", "audit b --json", "plan", "schema recipe", "completions bash", "--help"]
    {
        sandbox.try_sh(&format!("$CROSSDOCK {line} >/dev/full")).exits(2);
    }
    assert_eq!(sandbox.sh("{ $CROSSDOCK plan --json; echo $? >code; } | true; cat code"), "0");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_failed_build_leaves_its_report_and_nothing_to_publish() {
    let sandbox = Sandbox::tiny_native();
    sandbox.release().exits(0);
    sandbox.write("upstream/main.c", "#error <b>unfinished</b>");
    sandbox.pin_archive();
    sandbox.release().exits(1).says("report.html");
    assert!(sandbox.read(&format!("{FOLDER}.failed/report.html")).contains("&lt;b&gt;unfinished"));
    assert_eq!(sandbox.json(&format!("{FOLDER}.failed/qualification.json"))["status"], "failed");
    sandbox.run("publish dist --to dir:store").exits(1).says("no manifest.json");
}

#[test]
#[ignore = "needs CMake, Ninja and gpg"]
fn publish_is_not_done_while_the_store_differs() {
    let sandbox = Sandbox::tiny_native();
    sandbox.make_key("ours");
    sandbox.publish_as("v1.0", "--key ours.secret");
    sandbox.sh("cp -r store sound");
    for (change, said) in [
        ("rm SHA256SUMS.asc", "SHA256SUMS.asc is not in the store"),
        ("echo >>SHA256SUMS.asc", "SHA256SUMS.asc has different contents"),
        ("sed -i s/passed/failed/ report.html", "report.html has different contents"),
        ("touch extra", "extra is only in the store"),
    ] {
        sandbox.sh(&format!("rm -r store; cp -r sound store; cd store/tiny/v1.0; {change}"));
        sandbox.run("publish dist --to dir:store").exits(1).says(said);
    }
}
