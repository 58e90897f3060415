use super::{ARCHIVE, native, unpack};
use crate::support::project::{FOLDER, RECIPE};
use crate::support::{Sandbox, each};

const SYMBOLS: &str = "tiny-v1.0-amd64-dbgsym.tgz";
const PACKAGE: &str = "tiny-engine-dbgsym_1.0-1_amd64.deb";

fn with_symbols(extra: &str) -> Sandbox {
    let sandbox = native(extra);
    sandbox.edit(RECIPE, "disk =", "debug-symbols = true\ndisk =");
    sandbox
}

#[test]
#[ignore = "needs gdb, lintian, CMake and Ninja"]
fn an_address_of_a_stripped_library_leads_to_its_file_and_line() {
    let plain = native("");
    plain.release().exits(0);
    let sandbox = with_symbols("");
    sandbox.release().exits(0);
    let size = |sandbox: &Sandbox| sandbox.path(ARCHIVE).metadata().unwrap().len();
    assert!(size(&sandbox) * 100 <= size(&plain) * 101);

    unpack(&sandbox);
    sandbox.sh(&format!("mkdir none archive; tar -xf {FOLDER}/{SYMBOLS} -C archive; dpkg-deb -x {FOLDER}/{PACKAGE} package"));
    let line = |symbols: &str| {
        sandbox.sh(&format!(
            r#"address=$(nm -D x/libtiny.so.1 | sed -n 's/ T tiny_sum//p')
            gdb -batch -nx -iex 'set debuginfod enabled off' -iex 'set debug-file-directory {symbols}' -ex "info line *0x$address" x/libtiny.so.1"#
        ))
    };
    assert!(line("none").starts_with("No line number information"));
    for symbols in ["archive", "package/usr/lib/debug"] {
        assert!(line(symbols).starts_with("Line 3 of \"tiny/tiny.cpp\""), "{}", line(symbols));
    }
    assert_eq!(
        sandbox.sh("find archive -type f | wc -l; grep -rl crossdock.test archive | wc -l"),
        "3\n0"
    );
    sandbox
        .try_sh(&format!(
            "lintian --fail-on error,warning {FOLDER}/{PACKAGE} {FOLDER}/tiny-engine_*"
        ))
        .never_says("dbgsym");
}

#[test]
#[ignore = "needs apt, gpg, CMake and Ninja"]
fn symbols_are_sealed_merged_published_and_reproduced_with_their_assets() {
    let sandbox = with_symbols("");
    sandbox.run("plan tiny").exits(0).says(SYMBOLS).says(PACKAGE);
    sandbox.release().exits(0);
    sandbox.verify_after(&format!("echo >>{SYMBOLS}")).exits(1).says(SYMBOLS);
    sandbox.run("merge dist --out merged").exits(0);
    sandbox.run("publish merged --to dir:store").exits(0);
    sandbox.sh(&format!("cmp {FOLDER}/{SYMBOLS} store/tiny/v1.0/{SYMBOLS}"));
    sandbox.run("install tiny --from dir:store --into installed").exits(0);
    sandbox.sh("installed/tiny-cli");

    let files = &sandbox.run("repro tiny --json").exits(0).json()["files"];
    let place = each(files, "name").iter().position(|name| *name == SYMBOLS).unwrap();
    assert_eq!(files[place]["sha256"], sandbox.sha256(&format!("{FOLDER}/{SYMBOLS}")));

    sandbox.make_key("ours");
    sandbox.run("apt dist --out repo --key ours.secret").exits(0);
    sandbox.add_machine(sandbox.sh("cat repo/*.sources").as_bytes());
    sandbox.with_apt("apt-get install -y tiny-engine-dbgsym").exits(0);
    sandbox.sh("machine/usr/bin/tiny-cli; ls machine/usr/lib/debug/.build-id/*/*.debug");
    sandbox
        .run("apt --out repo --key ours.secret --remove tiny-engine=1.0-1")
        .exits(0)
        .says("tiny-engine-dbgsym=1.0-1");

    // The folder is still known for a release, and may be replaced.
    sandbox.edit(RECIPE, "debug-symbols = true", "");
    sandbox.release().exits(0);
    assert!(!sandbox.list(FOLDER).concat().contains("dbgsym"));
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_file_with_no_line_tables_fails_the_release() {
    with_symbols("target_link_options(tiny-plugin PRIVATE -s)")
        .release()
        .exits(1)
        .says("libtiny-plugin.so lacks line tables");
}
