//! The options that let any CI system run a release without a script.

use serde_json::{Value, json};

use crate::support::project::RECIPE;
use crate::support::{Ran, Sandbox, each};

const PUBLISH: &str = "publish --to dir:store";
const WITH_APT: &str = "--apt dir:store --key ours.secret";

/// `TAG STATE` of each release in `store/`, the latest first.
fn states(sandbox: &Sandbox) -> Vec<String> {
    let listed = &sandbox.run("store list dir:store --json").exits(0).json()["releases"];
    let rows = each(listed, "tag").into_iter().zip(each(listed, "state"));
    rows.map(|(tag, state)| format!("{tag} {state}")).collect()
}

#[test]
#[ignore = "needs gpg"]
fn a_key_is_read_from_a_variable_and_never_printed() {
    let sandbox = Sandbox::fake();
    sandbox.make_key("ours");
    sandbox.make_key("other");
    sandbox.fake_release("v1.0", "");
    let run = |line: &str, key_file: &str| {
        Ran::of(sandbox.command(line).env("KEY", sandbox.read(key_file)))
    };
    run("merge dist --out signed --key env:KEY", "ours.secret").exits(0);
    run("verify signed/tiny/v1.0 --key env:KEY", "ours.public").exits(0).says("signed by");
    run("verify signed/tiny/v1.0 --key env:KEY", "other.public").exits(1);

    sandbox.write("empty", "");
    run("merge dist --out signed --key env:KEY", "empty").exits(2).says("KEY is empty or not set");
    let mut expanded = sandbox.command("merge dist --out signed");
    expanded.arg(format!("--key=env:{}", sandbox.read("ours.secret")));
    Ran::of(&mut expanded).exits(2).says("no dollar sign").never_says("PRIVATE KEY");
}

#[test]
fn preflight_appends_the_outputs_of_a_github_step() {
    let sandbox = Sandbox::fake();
    let line = "preflight tiny --to dir:store --github-output --devices ' q6a  halo' --json";
    Ran::of(sandbox.command(line).env_remove("GITHUB_OUTPUT")).exits(2).says("GITHUB_OUTPUT");

    sandbox.write("outputs", "earlier=1\n");
    let report = Ran::of(sandbox.command(line).env("GITHUB_OUTPUT", "outputs")).exits(0).json();
    assert_eq!(each(&report["releases"], "state"), ["new"]);
    assert_eq!(each(&report["matrix"]["include"], "recipe"), ["tiny"]);
    let text = sandbox.read("outputs");
    let rows = text.lines().map(|row| row.split_once('=').unwrap());
    let outputs: Value =
        rows.map(|(name, value)| (name, value.parse::<Value>().unwrap())).collect();
    let expected = json!({
        "earlier": 1, "matrix": report["matrix"], "device-matrix": report["device_matrix"],
        "host-matrix": report["host_matrix"], "devices": ["q6a", "halo"],
    });
    assert_eq!(outputs, expected);
}

#[test]
fn preflight_validates_keep_and_deletes_nothing() {
    let sandbox = Sandbox::fake();
    sandbox.publish_fake("v1.0", "");
    sandbox.publish_fake("v1.1", "");
    sandbox.run("preflight tiny --to dir:store --keep 0").exits(2).says("1 or more");
    let report = sandbox.run("preflight tiny --to dir:store --keep 1 --json").exits(0).json();
    assert_eq!(each(&report["releases"], "state"), ["published"]);
    assert_eq!(states(&sandbox), ["v1.1 published", "v1.0 published"]);
}

#[test]
fn one_waive_option_may_list_several_losses() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.publish_fake("v1.0", "");
    sandbox.set_tag("v1.1");
    sandbox.edit(RECIPE, "['gfx1151', 'gfx120X']", "['gfx1030']");
    let preflight = "preflight tiny --to dir:store --previous";
    let first = "tiny-v1.0-gfx1151.tar.gz";
    let second = "tiny-v1.0-gfx120X.tar.gz";
    sandbox.run(&format!("{preflight} --waive {first}")).exits(1).says(second);
    sandbox.run(&format!("{preflight} --waive '{first}  {second}'")).exits(0);
}

#[test]
fn publish_promotes_only_what_was_meant_and_has_computed() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.fake_release("v1.0", "");
    sandbox.run(&format!("{PUBLISH} dist --prerelease")).exits(0);
    sandbox.run(&format!("{PUBLISH} dist --promote --if-computed")).exits(1).says("prerelease");

    sandbox.write("upstream/evidence", "simulated");
    sandbox.fake_release("v1.1", "");
    sandbox.run(&format!("{PUBLISH} dist/tiny/v1.1 --prerelease")).exits(0);
    sandbox.run(&format!("{PUBLISH} dist --promote")).exits(2).says("beside other releases");
    assert_eq!(states(&sandbox), ["v1.1 prerelease", "v1.0 prerelease"]);

    let line = format!("{PUBLISH} dist/tiny/v1.1 --promote --if-computed --json");
    assert_eq!(each(&sandbox.run(&line).exits(0).json()["releases"], "state"), ["published"]);
    assert_eq!(states(&sandbox), ["v1.1 published", "v1.0 prerelease"]);
}

#[test]
#[ignore = "needs gpg"]
fn publish_updates_apt_and_prunes_only_after_the_earlier_steps_have_passed() {
    let sandbox = Sandbox::fake();
    sandbox.make_key("ours");
    sandbox.make_key("other");
    let publish = |tag: &str, options: &str| {
        sandbox.run(&format!("{PUBLISH} dist/tiny/{tag} {options} --json"))
    };
    let offered = || sandbox.sh("sed -n 's/^Version: //p' store/apt-release/Packages");
    sandbox.fake_release("v1.0", "");
    publish("v1.0", "--apt dir:store --key ours.public").exits(2);
    assert!(!sandbox.path("store").exists());
    publish("v1.0", &format!("{WITH_APT} --apt-url https://cdn.example/apt")).exits(0);
    sandbox.sh("grep -x 'URIs: https://cdn.example/apt' store/apt-release/*.sources");
    assert_eq!(offered(), "1.0-1");

    sandbox.fake_release("v1.1", "");
    publish("v1.1", "--prerelease").exits(0);
    publish("v1.1", &format!("{WITH_APT} --keep 1")).exits(2).says("still a prerelease");
    let failed = publish("v1.1", "--promote --apt dir:store --key other.secret --keep 1").json();
    assert!(failed["error"].is_object() && failed["deleted"].is_null(), "{failed}");
    assert_eq!(states(&sandbox), ["v1.1 published", "v1.0 published"]);
    assert_eq!(offered(), "1.0-1");

    let report = publish("v1.1", &format!("--promote {WITH_APT} --keep 1")).exits(0).json();
    assert_eq!(each(&report["suites"], "suite"), ["release"]);
    assert_eq!(each(&report["deleted"], "tag"), ["v1.0"]);
    assert_eq!(states(&sandbox), ["v1.1 published"]);
    assert_eq!(offered(), "1.1-1");
}

#[test]
#[ignore = "needs gpg"]
fn publish_skips_apt_for_a_release_without_packages() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.make_key("ours");
    sandbox.fake_release("v1.0", "");
    let report = sandbox.run(&format!("{PUBLISH} dist {WITH_APT} --json")).exits(0).json();
    assert_eq!(report["suites"], json!([]));
    assert!(!sandbox.path("store/apt-release").exists());
}

#[test]
fn trimming_removes_only_compiled_code_that_is_unused_or_dropped() {
    let sandbox = Sandbox::new();
    for folder in ["ccache/a", "device-code/gfx1151", "device-code/host", "other"] {
        sandbox.write(&format!("compiled/{folder}/old"), "12345");
        sandbox.write(&format!("compiled/{folder}/used"), "1");
    }
    sandbox
        .sh("touch -d '1 hour ago' started; find compiled -name old -exec touch -r started {} +");
    let left = || sandbox.sh("cd compiled; find ccache device-code -type f | sort | xargs");
    let trim = "cache --trim compiled --since started";

    sandbox.run("cache --trim compiled").exits(2).says("--since");
    sandbox.run("cache --trim compiled --since absent").exits(2).says("absent");
    sandbox.run("cache --trim absent --since started").exits(2).says("not a folder");
    sandbox.run("cache --prune --drop ccache").exits(2).says("cannot be used with");

    assert_eq!(sandbox.run(&format!("{trim} --json")).exits(0).json()["size"], 15);
    assert_eq!(left(), "ccache/a/used device-code/gfx1151/used device-code/host/used");
    sandbox.run(&format!("{trim} --drop device-code")).exits(0).says("removed from compiled");
    assert_eq!(left(), "ccache/a/used device-code/host/used");
    sandbox.run(&format!("{trim} --drop ccache")).exits(0);
    assert_eq!(left(), "device-code/host/used");
    assert_eq!(sandbox.list("compiled/other"), ["old", "used"]);
}
