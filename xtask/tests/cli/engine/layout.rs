//! Projects that are not laid out as ggml is.

use super::{native, unpack};
use crate::support::project::{FOLDER, RECIPE};

const READER: &str = r#"#include <stdio.h>
int main(int count, char **words) {
    char line[64] = "";
    FILE *file = fopen(words[count - 1], "r");
    return !file || !fgets(line, sizeof line, file) || printf("read %s", line) < 0;
}"#;

#[test]
#[ignore = "needs CMake and lintian"]
fn libraries_are_found_and_shipped_in_a_folder_of_their_own() {
    let sandbox = native(
        "set_target_properties(tiny tiny-plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
        set_target_properties(tiny-cli PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tools)",
    );
    let listing = || {
        sandbox.release().exits(0);
        unpack(&sandbox);
        sandbox.sh("cd x; find . ! -type d ! -path './licenses/*' | sort | xargs")
    };
    let flat = "./libtiny-plugin.so ./libtiny.so ./libtiny.so.1 ./libtiny.so.1.2.3";
    assert_eq!(listing(), format!("{flat} ./tiny-cli"));
    sandbox.edit(RECIPE, "[bundle]", "[bundle]\nfolder = 'bin'\nlibrary-folder = 'lib'");
    assert_eq!(listing(), format!("./bin/tiny-cli {}", flat.replace("./", "./lib/")));
    sandbox.sh(&format!("lintian --fail-on error {FOLDER}/*.deb; dpkg-deb -x {FOLDER}/*.deb p"));
    assert_eq!(sandbox.sh("p/usr/bin/tiny-cli 12"), "sum 3 3");
}

#[test]
#[ignore = "needs CMake"]
fn data_is_shipped_and_a_sample_travels_with_the_tests() {
    let sandbox = native("add_executable(tiny-read read.c)");
    sandbox.write("upstream/read.c", READER);
    sandbox.write("upstream/samples/a b.txt", "the sample\n");
    sandbox.pin_archive();
    sandbox.edit(
        RECIPE,
        "[\"tiny-cli\"]",
        "['tiny-cli', 'tiny-read']\ndata = [{ from = 'kernels', to = 'share/cl' }]",
    );
    sandbox.edit(
        RECIPE,
        "commands = [",
        "commands = [{ name = 'read', program = 'tiny-read', args = ['{source}/samples/a b.txt'], expect = ['read the sample'] },",
    );
    sandbox.release().exits(0);
    unpack(&sandbox);
    sandbox.sh("cmp x/share/cl/add.cl upstream/kernels/add.cl; ! find x | grep sample");
    sandbox.sh("rm -r upstream cache");
    sandbox.run(&format!("smoke {FOLDER}")).exits(0).says("Passed read");

    let recipe = sandbox.read(RECIPE);
    for (old, new, code, said) in [
        ("'kernels', to", "'kernelz', to", 1, "the source has no kernelz"),
        ("'share/cl'", "'tiny-cli'", 1, "the bundle already has"),
        ("a b.txt", "c.txt", 1, "the source has no samples/c.txt"),
        ("/samples/a b.txt", "/../secret", 2, "is not a relative path"),
    ] {
        sandbox.write(RECIPE, recipe.replace(old, new));
        sandbox.release().exits(code).says(said);
    }
}

#[test]
fn a_tag_with_a_prefix_is_released_and_sorted() {
    let sandbox = crate::support::Sandbox::fake();
    for tag in ["release-1.10", "release-1.9"] {
        sandbox.publish_fake(tag, "");
    }
    assert!(sandbox.path("store/tiny/release-1.9/tiny-engine_1.9-1_amd64.deb").exists());
    sandbox.run("install tiny --from dir:store --into app").exits(0).says("release-1.10");
}
