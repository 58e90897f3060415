//! The names that Lemonade asks for on Windows.

use crate::support::project::RECIPE;
use crate::support::{Sandbox, each};

#[test]
fn plan_and_resolve_name_the_windows_assets() {
    let empty = Sandbox::new();
    let plan = empty.run("plan --json").exits(0).json();
    for (recipe, asset) in [
        ("llama-rocm", "llama-b11580-windows-rocm-gfx120X-x64.zip"),
        ("llama-rocm-thin", "llama-b11580-bin-win-rocm-10.1-x64.zip"),
        ("whisper-rocm", "whisper-v1.8.4-windows-rocm-gfx120X.zip"),
    ] {
        let resolved = empty.run(&format!("resolve {recipe} --gpu gfx1201 --os windows --json"));
        assert_eq!(resolved.exits(0).json()["asset"], asset);
        let releases =
            plan["releases"].as_array().unwrap().iter().filter(|each| each["recipe"] == recipe);
        let [release] = Vec::from_iter(releases)[..] else {
            panic!("{recipe} has one tag for both systems")
        };
        assert!(each(&release["assets"], "name").contains(&asset), "{release}");

        let matrix = empty.run(&format!("plan {recipe} --os windows --matrix")).exits(0).json();
        assert!(
            each(&matrix["include"], "runner").iter().all(|runner| *runner == "windows-2022"),
            "{matrix}"
        );
    }
    let windows = empty.run("plan --os windows").exits(0).never_says(".deb").never_says("-linux-");
    windows
        .says("whisper-v1.8.4-bin-win-cpu-x64.zip")
        .says("therock-dist-windows-gfx120X-all-10.1.0.tar.gz");
}

#[test]
fn what_windows_lacks_is_left_out_unless_it_is_asked_for() {
    let empty = Sandbox::new();
    for narrowed in [
        "llama-rocm --gpu gfx908",
        "llama-rocm-thin --gpu gfx908",
        "whisper-rocm --pins mirror",
        "whisper-cpu",
    ] {
        empty.run(&format!("plan {narrowed}")).exits(0).never_says("-windows-");
    }
    empty.run("plan --only whisper-cpu-windows-amd64").exits(0).says("bin-win-cpu");
    empty.run("resolve llama-rocm --gpu gfx908 --os windows").exits(2).says("it supports gfx1030");
    empty
        .run("plan whisper-rocm --pins mirror --os windows")
        .exits(2)
        .says("has no ROCm for windows");
    empty.run("plan llama-adreno --os windows").exits(2).says("has no build for windows");
    for asked in ["--os windows", "--only llama-rocm-windows-gfx1151"] {
        empty
            .run(&format!("release llama-rocm {asked}"))
            .exits(2)
            .says("can be built only on windows");
    }
}

#[test]
fn a_mistake_in_the_table_of_a_system_has_its_line() {
    let sandbox = Sandbox::tiny();
    sandbox.edit(RECIPE, "pin =", "for-windows = 'always'\npin =");
    sandbox.run("plan").exits(2).says("qemu runs only Linux programs");
    sandbox.append(RECIPE, "[windows.archive]\nnane = 'a.zip'");
    sandbox.run("plan").exits(2).says("tiny.toml:42").says("did you mean `name`");
}

#[test]
fn the_thin_zip_has_its_own_hip_runtime_and_no_build_has_amx() {
    let plan = Sandbox::new().run("plan llama-rocm-thin --json").exits(0).json();
    for job in plan["releases"][0]["jobs"].as_array().unwrap() {
        let is_windows = job["os"] == "windows";
        let shipped = job["toolchain"]["rocm"]["always_bundled"].to_string();
        for library in ["amdhip64", "amd_comgr", "rocm_kpack"] {
            assert_eq!(shipped.contains(library), is_windows, "{shipped}");
        }
        assert_eq!(job["cmake"]["CMAKE_CXX_FLAGS"] == "-U__AMX_INT8__", is_windows);
    }
}
