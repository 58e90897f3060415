//! Upgrades that fetch only what has changed.

use crate::engine::{release_revision, set_library, with_large_runtime};
use crate::support::github::{GitHub, REPOSITORY};
use crate::support::project::RECIPE;
use crate::support::server::Response;
use crate::support::{Ran, Sandbox};

const MIB: u64 = 1 << 20;

fn downloaded(ran: Ran) -> u64 {
    ran.exits(0).json()["downloaded"].as_u64().unwrap()
}

/// `here/` must hold what the standard tools unpack from the release's archive.
#[track_caller]
fn is_installed(sandbox: &Sandbox, folder: &str) {
    sandbox.sh(&format!(
        r#"rm -rf x; mkdir x; cat {folder}/*.tar.gz | tar -xz -C x || unzip -qd x {folder}/*.zip
        diff -r --no-dereference -x crossdock-install.json x/* here
        modes() {{ (cd "$1"; find . ! -name crossdock-install.json -printf '%M %p\n' | sort); }}
        [ "$(modes x/*)" = "$(modes here)" ]"#
    ));
}

#[test]
#[ignore = "needs unzip, CMake and Ninja"]
fn an_upgrade_or_a_repair_fetches_only_the_files_that_it_lacks() {
    for name in ["engine.tar.gz\"", "engine.tar.gz\"\nsplit = '1500KiB'", "engine.zip\""] {
        let sandbox = with_large_runtime();
        sandbox.edit(RECIPE, "tiny-{tag}-{target}.tar.gz\"", name);
        sandbox.edit(RECIPE, "package = \"tiny-engine\"", "");
        let install = |folder: &str| {
            sandbox.run(&format!("publish {folder} --to dir:store")).exits(0);
            let bytes = downloaded(sandbox.run("install tiny --from dir:store --into here --json"));
            is_installed(&sandbox, folder);
            bytes
        };
        let first = release_revision(&sandbox, 1);
        assert!(install(&first) > 8 * MIB, "{name}");
        assert_eq!(install(&first), 0);

        // One library moves, and is found under its old name.
        sandbox.sh("rm vendor/lib/libvendor-d.so");
        set_library(&sandbox, "e", "d");
        let second = release_revision(&sandbox, 2);
        assert!((1..MIB / 10).contains(&install(&second)), "{name}");
        assert!(sandbox.sh("here/tiny-cli").contains("revision 2"));

        // The same size and the same time, with one other byte.
        sandbox.sh("f=here/libvendor-b.so; cp -p $f old; printf '?' | dd of=$f bs=1 seek=99999 conv=notrunc; touch -r old $f; chmod -x here/tiny-cli");
        assert!((2 * MIB..2 * MIB + MIB / 10).contains(&install(&second)), "{name}");
        assert_eq!(sandbox.sh("find cache/v1/downloads -size +1M ! -size +7M"), "");
    }
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn whatever_a_server_does_with_a_range_the_install_ends_whole() {
    let (sandbox, github) = (with_large_runtime(), GitHub::start());
    sandbox.edit(RECIPE, "package = \"tiny-engine\"", "");
    let run = |line: &str| Ran::of(&mut github.serve(sandbox.command(line)));
    let first = release_revision(&sandbox, 1);
    set_library(&sandbox, "b", "other");
    let second = release_revision(&sandbox, 2);
    for folder in [&first, &second] {
        run(&format!("publish {folder} --to {REPOSITORY}")).exits(0);
    }
    run(&format!("install tiny --from {REPOSITORY} --into before --tag v1.0")).exits(0);

    type Answer = fn(Response, &[u8]) -> Response;
    let answers: [(Answer, &str); 7] = [
        (|range, _| range, ""),
        (|range, _| Response { cut_after: Some(MIB as usize), ..range }, ""),
        (|_, whole| Response::new(200, whole), "does not serve ranges"),
        (|_, _| Response::new(400, ""), "does not serve ranges"),
        (|_, _| Response::new(403, ""), "does not serve ranges"),
        (|_, _| Response::new(501, "no ranges"), "fetching all of tiny-v1.0-r2-amd64.tar.gz"),
        (
            |mut range, _| {
                range.body[500] ^= 1;
                range
            },
            "fetching all of tiny-v1.0-r2-amd64.tar.gz: cannot unpack",
        ),
    ];
    let archive =
        std::fs::read(sandbox.path(&format!("{second}/tiny-v1.0-r2-amd64.tar.gz"))).unwrap();
    for (answer, warning) in answers {
        let archive = archive.clone();
        github.state().meddler = Some(Box::new(move |_, request| {
            let is_range = request.target.starts_with("/blobs/")
                && request.range().is_some_and(|(_, last)| last.is_some());
            is_range.then(|| answer(Response::file(&archive, request), &archive))
        }));
        sandbox.sh("rm -rf here; cp -a before here");
        let ran =
            run(&format!("install tiny --from {REPOSITORY} --into here --json")).says(warning);
        assert_eq!(downloaded(ran) < 3 * MIB, warning.is_empty(), "{warning}");
        is_installed(&sandbox, &second);
    }
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn an_index_that_the_manifest_does_not_vouch_for_is_not_used() {
    let sandbox = with_large_runtime();
    sandbox.edit(RECIPE, "package = \"tiny-engine\"", "");
    let folders = [1, 2].map(|revision| release_revision(&sandbox, revision));
    sandbox.run(&format!("publish {} --to dir:store", folders.join(" "))).exits(0);
    sandbox.run("install tiny --from dir:store --into before --tag v1.0").exits(0);
    // The first would keep the old program.
    for change in ["cp store/tiny/v1.0/*.index.json.gz $index", "rm $index"] {
        sandbox.sh(&format!("index=$(echo store/tiny/v1.0-r2/*.index.json.gz); rm $index; touch $index; {change}; rm -rf here; cp -a before here"));
        let ran =
            sandbox.run("install tiny --from dir:store --into here --json").says("fetching all of");
        assert!(downloaded(ran) > 8 * MIB);
        is_installed(&sandbox, &folders[1]);
    }
}

#[test]
#[ignore = "needs bubblewrap, CMake and Ninja"]
fn an_upgrade_needs_room_only_for_what_it_writes_and_uninstall_for_nothing() {
    let sandbox = with_large_runtime();
    sandbox.edit(RECIPE, "package = \"tiny-engine\"", "");
    let folders = [1, 2].map(|revision| release_revision(&sandbox, revision));
    sandbox.run(&format!("publish {} --to dir:store", folders.join(" "))).exits(0);
    sandbox.script(
        "on-a-small-disk",
        r#"set -e; install() { "$CROSSDOCK" install tiny --from dir:store --into "$@"; }
        install disk/app --tag v1.0; install disk/app; install disk/second || echo "exit $?"
        cat /dev/zero >disk/model || :; "$CROSSDOCK" uninstall disk/app; ls disk"#,
    );
    let size = 12 * MIB;
    let ran = sandbox.try_sh(&format!(
        r#"mkdir disk; bwrap --dev-bind / / --size {size} --tmpfs "$PWD/disk" ./on-a-small-disk"#
    ));
    assert!(ran.exits(0).says("exit 2").says("free some disk").stdout.ends_with("\nmodel\n"));
}
