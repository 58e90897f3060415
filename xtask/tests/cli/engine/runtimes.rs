//! Other people's libraries, with TOML alone.

use super::{native, unpack};
use crate::support::project::{FOLDER, RECIPE};

#[test]
#[ignore = "needs CMake and Ninja"]
fn an_archive_gives_what_is_linked_what_that_needs_and_its_plug_ins() {
    let sandbox = native(
        "target_link_libraries(tiny-cli PRIVATE -Wl,--no-as-needed ${RUNTIME}/libouter.so -Wl,--allow-shlib-undefined)",
    );
    sandbox.write("runtime/TERMS", "the vendor's terms");
    sandbox.sh("mkdir runtime/lib; cd runtime/lib
        library() { name=$1; code=$2; shift 2; echo \"$code\" | cc -shared -fPIC -xc - -xnone -Wl,-soname,$name -o $name.0 \"$@\"; ln -s $name.0 $name; }
        library libinner.so.1 'int inner(void) { return 1; }'
        library libouter.so.2 'int inner(void); int outer(void) { return inner(); }' libinner.so.1
        library libdriver-a.so 'int driver;'
        library libunused.so.1 'int unused;'
        ln -s libouter.so.2 libouter.so; cd ..; tar -czf ../files/runtime.tgz *");
    sandbox.append(RECIPE, &format!(
        "[inputs.runtime]\ninto = 'runtime'\nfrom.archive = {{ url = '../files/runtime.tgz', sha256 = '{}' }}
        cmake.RUNTIME = '{{source}}/runtime/lib'\nlicenses = [{{ component = 'runtime', spdx = 'MIT', file = 'TERMS' }}]",
        sandbox.sha256("files/runtime.tgz")
    ));
    sandbox.release().exits(1).says("needs libouter.so.2").says("an input's `libraries`");
    sandbox.append(RECIPE, "libraries = 'lib'");
    sandbox.edit(RECIPE, "plugins = [", "plugins = ['libdriver-*.so', ");
    sandbox.release().exits(0);
    unpack(&sandbox);
    let shipped = sandbox.sh("cd x; find . -type f -name 'lib*' ! -name 'libtiny*' | sort | xargs");
    assert_eq!(shipped, "./libdriver-a.so.0 ./libinner.so.1.0 ./libouter.so.2.0");
    assert_eq!(sandbox.sh("x/tiny-cli 12"), "sum 3 3");
    assert_eq!(sandbox.read("x/licenses/runtime/LICENSE"), "the vendor's terms");
}

#[test]
#[ignore = "needs mmdebstrap, CMake and Ninja"]
fn a_sysroot_gives_a_library_with_debians_licence() {
    let sandbox = native("target_link_libraries(tiny-cli PRIVATE -Wl,--no-as-needed yaml)");
    sandbox.edit(RECIPE, "plugins = [", "sysroot-libraries = ['libyaml-*']\nplugins = [");
    sandbox.run("plan tiny").exits(2).says("the recipe has no sysroot");
    sandbox.append(RECIPE, "[toolchain.sysroot]\nsuite = 'bookworm'\npackages = ['libc6-dev', 'libstdc++6', 'libyaml-dev']");
    sandbox.release().exits(0);
    unpack(&sandbox);
    assert!(sandbox.sh("ldd x/tiny-cli | grep libyaml").contains("/x/libyaml-0.so.2"));
    assert!(sandbox.read("x/licenses/libyaml-0-2/LICENSE").contains("Kirill Simonov"));
    let components =
        &sandbox.json(&format!("{FOLDER}/manifest.json"))["components"]["tiny-linux-amd64"];
    assert!(components[1]["version"].as_str().unwrap().starts_with("0.2."), "{components}");
}
