//! What goes wrong only once a program runs.

use crate::support::Sandbox;
use crate::support::bundle::{ORIGIN, function};

#[test]
fn static_tls_is_an_error_where_dlopen_refuses_it() {
    let sandbox = Sandbox::bundle();
    sandbox.compile(
        "open",
        "#include <dlfcn.h>\nint main() { return !dlopen(\"b/_m.so\", RTLD_NOW); }",
        "-ldl",
    );
    for (size, model, is_refused) in [
        (4096, "initial-exec", true),
        (256, "initial-exec", false),
        (4096, "global-dynamic", false),
    ] {
        let source = format!(
            "static __thread char data[{size}]; int PyInit__m(int at) {{ return data[at]++; }}"
        );
        sandbox.library("b/_m.so", &source, &format!("-ftls-model={model}"));
        sandbox.try_sh("./open").exits(is_refused.into());
        assert_eq!(
            sandbox.run("audit b").exits(is_refused.into()).mentions("error[static-tls] _m.so"),
            is_refused
        );
    }
}

#[test]
fn backends_lie_beside_the_program() {
    let sandbox = Sandbox::bundle();
    sandbox.library("b/lib/libggml.so", &function("ggml_backend_load_all", &[]), "");
    sandbox.library("b/lib/libggml-cpu.so", &function("ggml_backend_init", &[]), "");
    sandbox.compile(
        "b/bin/server",
        &function("main", &["ggml_backend_load_all"]),
        &format!("b/lib/libggml.so {ORIGIN}/../lib"),
    );
    sandbox.is_broken("b", "plug-ins", "lib/libggml-cpu.so");
    sandbox.sh("ln -s ../lib/libggml-cpu.so b/bin");
    sandbox.is_sound("b");
}

#[test]
fn a_launcher_keeps_the_users_packages_out() {
    let sandbox = Sandbox::bundle();
    sandbox.compile("b/bin/python3.12", &function("main", &[]), "");
    let launcher = |setting: &str, option: &str| {
        sandbox.script(
            "b/bin/serve",
            &format!("{setting}\nexec \"$(dirname \"$0\")/python3.12\" {option}-m engine \"$@\""),
        );
        "b"
    };
    sandbox.is_broken(launcher("", ""), "launchers", "~/.local");
    sandbox.is_sound(launcher("", "-I "));
    sandbox.is_sound(launcher("export PYTHONNOUSERSITE=1", ""));
    launcher("export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$root/lib", "-s ");
    sandbox.run("audit b").exits(0).says("warning[launchers]");
}
