//! A month of the nightly workflow, and a user who updates every morning.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::actions::{Actions, own_workflow};
use crate::support::project::RECIPE;
use crate::support::server::Response;
use crate::support::store::{Kind, Store};

const KEEP: usize = 3;
const QUIET: [u32; 3] = [3, 17, 18];
const BROKEN_SOURCE: u32 = 5;
const KILLED: u32 = 8;
const OFFLINE_BOARD: u32 = 10;
const WITHDRAWN: u32 = 13;
const NEW_UPSTREAM_TAG: u32 = 15;
const TWO_KEYS: u32 = 20;
const NEW_KEY_ALONE: u32 = 25;

fn commit(sandbox: &Sandbox, night: u32) {
    sandbox.write(
        "upstream/extra.cmake",
        match night {
            BROKEN_SOURCE => "message(FATAL_ERROR broken)".to_owned(),
            _ => format!("# night {night}"),
        },
    );
    sandbox.sh(&format!(
        "cd upstream; GIT_COMMITTER_DATE=2026-11-{night:02}T01:00:00Z git commit -qam night"
    ));
    if night == NEW_UPSTREAM_TAG {
        sandbox.sh("git -C upstream tag v1.1");
    }
}

#[test]
#[ignore = "needs CMake, Ninja, ccache, git, gpg, jq and apt"]
fn thirty_nights() {
    let sandbox = &Sandbox::tiny_native();
    sandbox.edit(RECIPE, "[deb]", "[deb]\npackage = 'tiny-engine'");
    sandbox.make_key("old");
    sandbox.make_key("new");
    sandbox.pin_git();
    sandbox.sh("git -C upstream branch -M main");
    sandbox.write(
        "recipes/pins/nightly.toml",
        "schema = 1\nextends = 'release'\nchannel = 'nightly'\n[sources.tiny]\nbranch = 'main'\n",
    );
    let store = Store::github(sandbox, true);
    let Kind::GitHub(github) = &store.kind else { unreachable!() };
    github.state().has_long_pages = true;
    let mut actions = Actions::new(sandbox, github);
    actions.context["vars"] = json!({ "NIGHTLY_RECIPES": "tiny", "NIGHTLY_KEEP": KEEP.to_string(), "NIGHTLY_DEVICES": "board" });
    let [old, new] = ["old.secret", "new.secret"].map(|name| sandbox.read(name));
    // The tag and the Debian version of each release that users should be offered, the latest first.
    let mut offered: Vec<(String, String)> = Vec::new();

    for night in 1..=30 {
        if !QUIET.contains(&night) {
            commit(sandbox, night);
        }
        actions.context["secrets"] = match night {
            ..TWO_KEYS => json!({ "SIGNING_KEY": old }),
            TWO_KEYS..NEW_KEY_ALONE => json!({ "SIGNING_KEY": old, "NEXT_SIGNING_KEY": new }),
            _ => json!({ "SIGNING_KEY": new }),
        };
        actions.results["on-device"] =
            json!(if night == OFFLINE_BOARD { "cancelled" } else { "success" });
        // The runner is lost during an upload: the server hears no more from it.
        let mut is_lost = false;
        github.state().meddler = Some(Box::new(move |_, request| {
            is_lost |= night == KILLED && request.target.ends_with(".deb");
            is_lost.then(|| Response::new(0, ""))
        }));
        let results = actions.run_caller(&own_workflow("nightly.yml"));
        github.state().meddler = None;

        let (job, result) = match night {
            _ if QUIET.contains(&night) => ("build", "skipped"),
            BROKEN_SOURCE => ("build", "failure"),
            KILLED => ("prerelease", "failure"),
            OFFLINE_BOARD => ("publish", "skipped"),
            _ => ("publish", "success"),
        };
        assert!(
            results["plan"] == "success" && results[job] == result,
            "night {night}: {results}\n{}",
            actions.log
        );
        let pushed = sandbox.sh("git -C project.git show main:recipes/pins/nightly.toml");
        let is_pushed = pushed.contains(&sandbox.sh("git -C upstream rev-parse HEAD"));
        assert_eq!(is_pushed, night != BROKEN_SOURCE, "night {night}");
        if night == BROKEN_SOURCE {
            assert!(actions.log.contains("last good release is v1.0-20261104"), "{}", actions.log);
        }
        let base = if night < NEW_UPSTREAM_TAG { "1.0" } else { "1.1" };
        let (tag, version) =
            (format!("v{base}-202611{night:02}"), format!("{base}+git202611{night:02}-1"));
        if result == "success" {
            offered.insert(0, (tag.clone(), version.clone()));
            offered.truncate(KEEP);
        }
        match night {
            1 => {
                let state = github.state();
                let mut assets = state.releases.iter().map(|release| &release.assets);
                sandbox.add_machine(
                    &assets.find_map(|each| each.get("crossdock-nightly.sources")).unwrap().bytes,
                );
                drop(state);
                store.install("--key old.public");
            }
            OFFLINE_BOARD => assert!(store.states().starts_with(&format!("{tag} prerelease"))),
            WITHDRAWN => {
                assert_eq!(store.install(""), tag);
                store.run(&format!("store withdraw STORE tiny {tag} --reason wrong")).exits(0);
                store
                    .run(&format!(
                        "apt --out STORE --channel nightly --key old.secret --remove *={version}"
                    ))
                    .exits(0);
                store.run("status app").exits(1).says("withdrawn: wrong");
                offered.remove(0);
                // A second run finds the same source, and must not bring it back.
                assert_eq!(actions.run_caller(&own_workflow("nightly.yml"))["build"], "skipped");
            }
            _ => {}
        }

        let (tags, versions): (Vec<_>, Vec<_>) = offered.iter().cloned().unzip();
        assert_eq!(store.install(""), tags[0], "night {night}");
        sandbox.sh("app/tiny-cli 1234");
        assert_eq!(sandbox.apt_versions(), versions, "night {night}");
        sandbox.with_apt("apt-get install -y tiny-engine; apt-get dist-upgrade -y").exits(0);
        assert_eq!(sandbox.sh("machine/usr/bin/tiny-cli 1234; dpkg-query --root=machine -Wf '${Version}' tiny-engine"), format!("sum 10 10\n{}", versions[0]));
    }
    assert_eq!(
        store.states(),
        "v1.1-20261130 published, v1.1-20261129 published, v1.1-20261128 published, v1.0-20261113 withdrawn"
    );
    // Those three, the notice of the withdrawal, and the apt repository. No draft is left.
    assert_eq!(github.state().releases.len(), KEEP + 2);
    store.run("install tiny --from STORE --into other --key old.public").exits(1);
}
