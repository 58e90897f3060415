//! The launcher that keeps device code, with Debian 12's clang.

use serde_json::json;

use crate::support::gpu::KERNEL;
use crate::support::project::{PINS, RECIPE};
use crate::support::{Ran, Sandbox};

const CLANG: &str = "clang++-14 -x hip -nogpulib -nogpuinc -O2 -fPIC -c";

/// A build tree with a source in it. The store is beside it.
fn tree(sandbox: &Sandbox, name: &str) {
    sandbox.write(&format!("{name}/kernel.hip"), format!("#include \"factor.h\"\n{KERNEL}"));
    sandbox.write(&format!("{name}/factor.h"), "#define FACTOR 2");
    let settings = json!({ "store": sandbox.path("store"), "compiler": "14", "movable_paths": [sandbox.path(name)] });
    sandbox.write(&format!("{name}/hip.json"), settings.to_string());
}

fn compile(sandbox: &Sandbox, tree: &str, flags: &str) -> Ran {
    sandbox.try_sh(&format!(
        r#"cd {tree}; "$CROSSDOCK" run-hip-compiler hip.json -- {CLANG} "$PWD/kernel.hip" -o kernel.o {flags}"#
    ))
}

#[test]
#[ignore = "needs clang"]
fn code_that_was_compiled_apart_gives_the_object_of_a_direct_build() {
    let sandbox = Sandbox::new();
    let both = "--offload-arch=gfx908 --offload-arch=gfx1030";
    for cuid in ["", "-cuid=given"] {
        for isa in ["gfx908", "gfx1030"] {
            tree(&sandbox, isa);
            let flags = format!("--offload-arch={isa} {cuid}");
            compile(&sandbox, isa, &flags)
                .exits(0)
                .says(&format!("compiled device code for {isa}"));
        }
        tree(&sandbox, "all");
        let ran =
            compile(&sandbox, "all", &format!("{both} {cuid}")).exits(0).never_says("compiled");
        ran.says("reused device code for gfx908").says("reused device code for gfx1030");
    }
    sandbox.sh(&format!(
        r#"cd all; {CLANG} "$PWD/kernel.hip" -o direct.o {both} -cuid=given; cmp kernel.o direct.o"#
    ));
}

#[test]
#[ignore = "needs clang"]
fn whatever_could_change_the_code_compiles_it_again() {
    let sandbox = Sandbox::new();
    tree(&sandbox, "a");
    let run = |flags: &str| compile(&sandbox, "a", &format!("--offload-arch=gfx908 {flags}"));
    run("").exits(0).says("compiled");
    run("").exits(0).says("reused");
    run("-O1").exits(0).says("compiled");
    sandbox.edit("a/factor.h", "2", "3");
    run("").exits(0).says("compiled");
    sandbox.edit("a/hip.json", "\"14\"", "\"15\"");
    run("").exits(0).says("compiled");
    sandbox.sh("truncate -s -1 store/gfx908/*");
    run("").exits(0).says("is damaged").says("compiled");
    sandbox.edit("a/factor.h", "3", "nothing");
    run("").exits(1).says("undeclared identifier 'nothing'");
    run("--no-such-option").exits(1).says("--no-such-option");
}

#[test]
#[ignore = "needs clang"]
fn the_hosts_half_is_kept_too_and_is_never_stale() {
    let sandbox = Sandbox::new();
    tree(&sandbox, "a");
    sandbox.append("a/kernel.hip", "#ifndef __HIP_DEVICE_COMPILE__\n#include \"host.h\"\nint answer() { return ANSWER; }\n#endif");
    sandbox.write("a/host.h", "#define ANSWER 1");
    let mut flags = "--offload-arch=gfx908 -cuid=given -Xarch_host -gline-tables-only -Xarch_host -gdwarf-4 -Xarch_host -gno-column-info".to_owned();
    for (count, change, flag) in [
        (1, "", ""),
        (1, "echo '// a comment' >>a/kernel.hip", ""),
        (2, "echo '#define ANSWER 2' >a/host.h", ""),
        (3, "echo '#define FACTOR 3' >a/factor.h", ""),
        (4, "sed -i '1s/$/\\n/' a/kernel.hip", ""),
        (5, "", " -Xarch_host -fstack-protector-all"),
        (6, "", " --offload-arch=gfx1030"),
    ] {
        sandbox.sh(change);
        flags += flag;
        compile(&sandbox, "a", &flags).exits(0);
        assert_eq!(sandbox.list("store/host").len(), count, "{change}{flag}");
        sandbox.sh(&format!(
            r#"cd a; {CLANG} "$PWD/kernel.hip" -o direct.o {flags}; cmp kernel.o direct.o"#
        ));
    }
}

#[test]
fn each_isa_has_one_row_for_both_kinds_of_archive() {
    let plan = |what: &str| {
        let line = format!("plan llama-rocm-thin llama-rocm --os linux --rocm 10.1 {what}");
        Sandbox::new().run(&line).exits(0).json()["include"].as_array().unwrap().clone()
    };
    let rows = plan("--device-matrix");
    let recipes = |isa: &str| {
        Vec::from_iter(rows.iter().filter(|row| row["isa"] == isa).map(|row| &row["recipe"]))
    };
    assert_eq!([recipes("gfx1201"), recipes("gfx950")], [["llama-rocm"], ["llama-rocm-thin"]]);
    assert!(rows.iter().all(|row| row["runner"] == "ubuntu-24.04"));
    let jobs = plan("--matrix");
    let family = jobs.iter().find(|row| row["target"] == "gfx120X").unwrap();
    assert_eq!(family["device-code"], "device-llama-b11580-linux-rocm10.1.0-{gfx1200,gfx1201}");
    assert!(rows.iter().any(|row| row["job"] == "device-llama-b11580-linux-rocm10.1.0-gfx1200"));
    assert!(rows.iter().all(|row| !row["cache"].as_str().unwrap().contains("b11580")));
    let [host] = &plan("--host-matrix")[..] else { panic!() };
    assert!(jobs.iter().all(|row| row["host-code"] == host["job"]));
    Sandbox::new().run("compile llama-cpu").exits(2).says("rocm.device-targets");
}

#[test]
#[ignore = "needs CMake and npm"]
fn only_a_release_builds_a_web_page_and_collects_its_licences() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.edit(RECIPE, "bundled = true", "bundled = true, device-targets = ['tiny-hip']");
    sandbox.add_hip_source();
    sandbox.append(
        PINS,
        "[sources.tiny.inputs.page]\ninto = 'dist'
        from.npm = { project = 'absent', output = 'dist' }
        npm-licenses = { project = 'absent', code = 'src' }",
    );
    let run = |command| sandbox.run(&format!("{command} tiny --gpu gfx1151 --rocm-path sdk"));
    run("compile").exits(0).never_says("npm");
    assert!(run("release").says("input `page`").says("package-lock.json").code != Some(0));
}
