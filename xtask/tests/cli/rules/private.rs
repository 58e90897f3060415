//! Nothing private is published, and nothing that is not pinned gets in.

use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::server::Server;
use crate::support::{Ran, Sandbox};

#[test]
#[ignore = "needs CMake and Ninja"]
fn no_credential_or_path_of_a_source_is_published_or_logged() {
    let (sandbox, server) = (Sandbox::tiny_native(), Server::start());
    let source = std::fs::read(sandbox.path("files/tiny-1.0.tar.gz")).unwrap();
    server.serve("/source.tar.gz?token=hunter2", source);
    let (host, digest) = (server.url.replace("://", "://ci:hunter2@"), sandbox.source_digest());
    let url = format!("{host}/source.tar.gz?token=hunter2");
    sandbox.pin_from(&format!("from.archive = {{ url = '{url}', sha256 = '{digest}' }}"));
    sandbox.sh("tar -C upstream -cf files/data.tar LICENSE");
    let file = url::Url::from_file_path(sandbox.path("files/data.tar")).unwrap();
    let digest = sandbox.sha256("files/data.tar");
    let from = format!("from.archive = {{ url = '{file}', sha256 = '{digest}' }}");
    sandbox.append(RECIPE, &format!("[inputs.data]\ninto = 'data'\n{from}"));

    sandbox.release().exits(0).never_says("hunter2");
    sandbox.run("plan --json").exits(0).never_says("ci:hunter2");
    let own = sandbox.root.file_name().unwrap().replace(' ', ".*");
    sandbox.try_sh(&format!("grep -rlE 'hunter2|{own}' dist")).exits(1);
    assert!(sandbox.read(&format!("{FOLDER}/provenance.intoto.json")).contains(&digest));

    sandbox.pin_from(&format!("from.git = '{host}/absent.git'"));
    sandbox.release().exits(2).says("absent.git").never_says("hunter2");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_program_that_holds_the_builders_path_or_a_password_is_not_sealed() {
    let sandbox = Sandbox::tiny_native();
    let recipe = sandbox.read(RECIPE);
    for (value, what) in [("{source}", "cache"), ("https://ci:hunter2@host", "a password")] {
        sandbox.write(RECIPE, recipe.replace("= \"{number}\"", &format!("= '{value}'")));
        let said = format!("{what} in tiny-v1.0/tiny-cli");
        sandbox.release().exits(1).says(&said).never_says("hunter2");
    }
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn no_file_of_this_machine_gets_in_through_a_symlink() {
    let sandbox = Sandbox::tiny_native();
    sandbox.sh("echo 'int f;' | cc -shared -xc - -o host.so; mv upstream/LICENSE .");
    for target in [sandbox.path("LICENSE").as_str(), "../../../../../LICENSE"] {
        sandbox.sh(&format!("ln -sf '{target}' upstream/LICENSE"));
        sandbox.pin_archive();
        sandbox.release().exits(1).says("the symlink LICENSE is left out");
    }
    sandbox.sh("mv LICENSE upstream");
    let (host, link) = (sandbox.path("host.so"), "${CMAKE_BINARY_DIR}/bin/libtiny-plug-host.so");
    let made = format!(
        "file(MAKE_DIRECTORY ${{CMAKE_BINARY_DIR}}/bin)\nfile(CREATE_LINK \"{host}\" {link} SYMBOLIC)"
    );
    sandbox.write("upstream/extra.cmake", made);
    sandbox.pin_archive();
    sandbox.release().exits(1).says("which is a file of this machine");
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn a_changed_tool_rebuilds() {
    let sandbox = Sandbox::tiny_native();
    sandbox.edit(RECIPE, "[toolchain]", "tools = ['generator']\n[toolchain]");
    let path = format!("{}:{}", sandbox.path("tools"), std::env::var("PATH").unwrap());
    let release = || Ran::of(sandbox.command("release tiny").env("PATH", &path)).exits(0);
    for script in ["exit 1", "echo generator 2 in $0"] {
        sandbox.script("tools/generator", script);
        release().never_says("Fresh");
        release().says("Fresh");
    }
    let tools = sandbox.json(&format!("{FOLDER}/manifest.json"))["tools"].to_string();
    let digest = sandbox.sha256("tools/generator");
    assert!(tools.contains(&digest) && !tools.contains("/generator"), "{tools}");
}

#[test]
#[ignore = "needs gpg"]
fn a_child_process_gets_only_the_variables_that_it_needs() {
    let sandbox = Sandbox::fake();
    sandbox.make_key("ours");
    sandbox.fake_release("v1.0", "");
    let gpg = which::which("gpg").unwrap();
    sandbox.script("spy/gpg", &format!("env >>environment; exec '{}' \"$@\"", gpg.display()));
    let mut apt = sandbox.command("apt dist --out repo --key ours.secret");
    apt.env("PATH", format!("{}:{}", sandbox.path("spy"), std::env::var("PATH").unwrap()));
    for name in ["CROSSDOCK_APT_TOKEN", "SIGNING_KEY", "ANY_OTHER", "PIP_INDEX_URL"] {
        apt.env(name, "hunter2");
    }
    Ran::of(apt.env("GPG_TTY", "needed")).exits(0);
    let seen = sandbox.read("environment");
    assert!(seen.contains("GPG_TTY=needed") && !seen.contains("hunter2"));
}

#[test]
fn an_installed_sdk_in_place_of_a_pinned_one_makes_a_local_release() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.fake_jobs("--rocm-path sdk", "--out as-pinned").exits(0);
    sandbox.run("publish as-pinned --to dir:store --dry-run").exits(0);
    sandbox.edit(PINS, "'installed'", "{ therock = {} }");
    sandbox.fake_jobs("--rocm-path sdk", "--out dist").exits(0).says("v1.0-local");
    sandbox.run("publish dist --to dir:store").exits(1).says("--rocm-path");
}

#[test]
fn an_earlier_copy_of_the_policy_turns_nothing_off() {
    let sandbox = Sandbox::fake_rocm();
    let family =
        "target = 'gfx1151'\nsdk = 'own'\nisas.gfx1151 = { machine = 0x4a, products = 'Our own' }";
    sandbox.write("recipes/policy/gpus.toml", format!("schema = 1\n[[families]]\n{family}"));
    sandbox.edit(RECIPE, "[cmake]", "[cmake]\nPRODUCTS = '{products}'");
    sandbox.run("plan --json").exits(0).says("Our own").says("RX 9070").never_says("Strix Halo");

    sandbox.write("recipes/policy/libraries.toml", "schema = 1\ndrivers = ['libours.so']");
    sandbox.sh("mkdir b; for name in ours OpenCL; do
        echo 'int f;' | cc -shared -xc - -Wl,-soname,lib$name.so -o b/lib$name.so; done");
    let findings = sandbox.run("audit b --json").exits(1).json()["findings"].clone();
    let is_about = |finding: &&serde_json::Value| finding["message"].to_string().contains("driver");
    let about = String::from_iter(
        findings.as_array().unwrap().iter().filter(is_about).map(ToString::to_string),
    );
    assert!(about.contains("libours.so") && about.contains("libOpenCL.so"), "{findings}");
}
