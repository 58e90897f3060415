use super::{native, unpack};
use crate::support::project::{PINS, RECIPE};

const MORE_PROGRAMS: &str = r#"foreach(name tiny-app old-name tiny-new tiny-retired)
    add_executable(${name} main.c)
    target_compile_definitions(${name} PRIVATE VERSION="${name}")
    target_link_libraries(${name} PRIVATE tiny)
endforeach()
set_target_properties(tiny-app PROPERTIES OUTPUT_NAME app)"#;

#[test]
#[ignore = "needs CMake and Ninja"]
fn programs_ship_under_the_recipes_names_and_a_new_one_is_noticed() {
    let sandbox = native(MORE_PROGRAMS);
    let programs = "programs = ['tiny-cli', 'app', 'tiny-tool', 'later']\ntargets.app = 'tiny-app'\ndeclined = ['*-retired']";
    sandbox.edit(RECIPE, "programs = [\"tiny-cli\"]", programs);
    sandbox.edit(
        RECIPE,
        "commands = [",
        "commands = [{ name = 'later', program = 'later', expect = ['never'] },",
    );
    sandbox.append(PINS, "lacks = ['later']\ntargets.tiny-tool = 'old-name'");
    sandbox.release().exits(0).says("the project can also build tiny-new; add");
    unpack(&sandbox);
    assert_eq!(
        sandbox.sh("x/app; x/tiny-tool"),
        "version tiny-app from main.c\nversion old-name from main.c"
    );
    assert_eq!(
        sandbox.sh("dpkg-deb -c dist/*/*/*.deb | grep -o 'usr/bin/[a-z-]\\+'"),
        "usr/bin/app\nusr/bin/tiny-cli\nusr/bin/tiny-tool"
    );
    sandbox.edit(RECIPE, "'*-retired'", "'*-retired', 'tiny-new'");
    sandbox.release().exits(0).never_says("can also build");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_feature_that_cmake_leaves_out_stops_the_build_every_time() {
    let sandbox = native("message(STATUS \"bfloat16 not supported by this compiler\")");
    sandbox.release().exits(0);
    sandbox.append(RECIPE, "[fatal-messages]\n'not supported by' = 'pin a newer one'");
    for _ in 0..2 {
        sandbox.release().exits(1).says("bfloat16 not supported").says("pin a newer one");
    }
}

/// With `serve`, it sends a word to each connection; else it prints what it is sent.
const PEER: &str = r#"#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[2])), {htonl(INADDR_LOOPBACK)}};
    int own = socket(AF_INET, SOCK_STREAM, 0);
    char word[8] = "";
    if (!strcmp(argv[1], "ask")) return connect(own, (void *)&address, sizeof address) || read(own, word, 7) < 0 || puts(word) < 0;
    if (strcmp(argv[1], "serve")) return puts("no such mode"), 1;
    usleep(300000);
    if (bind(own, (void *)&address, sizeof address) || listen(own, 4)) return 1;
    for (;;) send(accept(own, 0, 0), "remote", 6, MSG_NOSIGNAL);
}"#;

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_command_waits_for_its_peer_and_fails_without_it() {
    let sandbox = native("add_executable(rpc rpc.c)");
    sandbox.write("upstream/rpc.c", PEER);
    sandbox.pin_archive();
    sandbox.edit(RECIPE, "[\"tiny-cli\"]", "['tiny-cli', 'rpc']");
    let command = "{ name = 'RPC', program = 'rpc', args = ['ask', '{peer-port}'], expect = ['remote'], \
                   peer = { program = 'rpc', args = ['serve', '{peer-port}'] } },";
    sandbox.edit(RECIPE, "commands = [", &format!("commands = [{command}"));
    sandbox.release().exits(0).says("Passed RPC");
    sandbox.edit(RECIPE, "'serve'", "'idle'");
    sandbox.release().exits(1).says("never listened").says("no such mode");
    sandbox.edit(RECIPE, "peer = { program = 'rpc'", "peer = { program = 'rcp'");
    sandbox.run("plan tiny").exits(2).says("rcp");
}
