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

/// A program that opens the plug-in `b/libggml-cpu.so`, and fails if it cannot.
fn ggml_program(sandbox: &Sandbox, flags: &str) {
    let load =
        r#"void *dlopen(); int ggml_backend_load_all() { return !dlopen("b/libggml-cpu.so", 2); }"#;
    sandbox.library("b/libggml.so", load, "");
    let main = function("main", &["ggml_backend_load_all"]);
    sandbox.compile("b/server", &main, &format!("b/libggml.so {ORIGIN} {flags}"));
}

#[test]
fn a_ggml_program_has_a_backend_for_the_cpu() {
    let sandbox = Sandbox::new();
    ggml_program(&sandbox, "");
    sandbox.is_broken("b", "plug-ins", "no backend");
    sandbox.library("b/libggml-vulkan.so", &function("ggml_backend_init", &[]), "");
    sandbox.is_broken("b", "plug-ins", "no backend");
    sandbox.library("b/libengine.so", &function("ggml_backend_cpu_reg", &[]), "");
    ggml_program(&sandbox, "b/libengine.so");
    sandbox.is_sound("b");
}

#[test]
fn static_tls_counts_in_every_library_below_a_plug_in() {
    let sandbox = Sandbox::new();
    let data = |name: &str, size: u32| {
        format!("__thread char {name}[{size}]; int use_{name}(int at) {{ return {name}[at]++; }}")
    };
    let entry = function("ggml_backend_init", &[]);
    let reaching_down = "extern __thread char low[]; int get(int at) { return low[at]; }";
    for (low, model, own) in [
        (4096, "initial-exec", String::new()),
        (1200, "initial-exec", data("high", 1100)),
        (4096, "global-dynamic", reaching_down.to_owned()),
    ] {
        sandbox.library("b/liblow.so", &data("low", low), &format!("-ftls-model={model}"));
        let flags = format!("-ftls-model=initial-exec b/liblow.so {ORIGIN}");
        sandbox.library("b/libggml-cpu.so", &format!("{entry} {own}"), &flags);
        ggml_program(&sandbox, "");
        sandbox.try_sh("b/server").exits(1);
        sandbox.is_broken("b", "static-tls", "liblow.so");
        ggml_program(&sandbox, "b/liblow.so");
        sandbox.sh("b/server");
        sandbox.is_sound("b");
    }
}

#[test]
fn a_bundled_cxx_runtime_is_new_enough_for_the_plug_ins_too() {
    let sandbox = Sandbox::new();
    sandbox.versioned("libstdc++.so.6", "_ZSt4sortv", "GLIBCXX_3.4.30");
    sandbox.library(
        "b/libggml-cpu.so",
        &function("ggml_backend_init", &["_ZSt4sortv"]),
        "libstdc++.so.6",
    );
    sandbox.sh("cp libstdc++.so.6 b");
    ggml_program(&sandbox, "b/libstdc++.so.6");
    sandbox.sh("b/server");
    sandbox.is_sound("b");
    sandbox.versioned("b/libstdc++.so.6", "_ZSt4sortv", "GLIBCXX_3.4.29");
    sandbox.try_sh("b/server").exits(1);
    sandbox.is_broken("b", "baseline", "lacks the version GLIBCXX_3.4.30");
}
