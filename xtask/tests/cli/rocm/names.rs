//! The names that Lemonade 2026.39.1 asks for.

use crate::support::{Sandbox, each};

const TARGETS: [(&str, &str); 9] = [
    ("gfx908", "gfx908"),
    ("gfx90a", "gfx90a"),
    ("gfx942", "gfx942"),
    ("gfx103X", "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036"),
    ("gfx1152", "gfx1152"),
    ("gfx110X", "gfx1100 gfx1101 gfx1102 gfx1103"),
    ("gfx1150", "gfx1150"),
    ("gfx1151", "gfx1151"),
    ("gfx120X", "gfx1200 gfx1201"),
];

/// Whisper and vLLM are asked for these only.
const NEWEST: std::ops::RangeFrom<usize> = 5..;

fn resolve(arguments: &str) -> [String; 3] {
    let found = Sandbox::new().run(&format!("resolve {arguments} --json")).exits(0).json();
    ["target", "tag", "asset"].map(|field| found[field].as_str().unwrap().to_owned())
}

#[test]
fn each_isa_resolves_to_what_lemonade_downloads() {
    for (index, (target, isas)) in TARGETS.into_iter().enumerate() {
        for isa in isas.split(' ') {
            let nightly = format!("llama-b1324-ubuntu-rocm-{target}-x64.zip");
            assert_eq!(
                resolve(&format!("llama-rocm --gpu {isa} --tag b1324")),
                [target, "b1324", &nightly]
            );
            let stable = resolve(&format!("llama-rocm-thin --gpu {isa} --tag b10820 --rocm 7.14"));
            assert_eq!(stable[2], "llama-b10820-bin-ubuntu-rocm-7.14-x64.tar.gz");
            if NEWEST.contains(&index) {
                let whisper = format!("whisper-v1.8.4-linux-rocm-{target}.tar.gz");
                assert_eq!(
                    resolve(&format!("whisper-rocm --gpu {}", isa.to_uppercase())),
                    [target, "v1.8.4", &whisper]
                );
            }
        }
    }
}

#[test]
fn the_release_pins_plan_every_target_and_each_rocm_line() {
    let empty = Sandbox::new();
    let plan = empty.run("plan llama-rocm llama-rocm-thin --os linux --json").exits(0).json();
    let [bundled, thin] = [0, 1].map(|index| &plan["releases"][index]);
    for (target, _) in TARGETS {
        let names = each(&bundled["assets"], "name");
        assert!(names.contains(&&*format!("llama-b11580-ubuntu-rocm-{target}-x64.zip")));
        assert!(names.contains(&&*format!(
            "llama.cpp-rocm-{}_0.0.11580-1_amd64.deb",
            target.to_lowercase()
        )));
    }
    let lines = ["10.1", "10.0", "7.14"]
        .map(|rocm| format!("llama-b11580-bin-ubuntu-rocm-{rocm}-x64.tar.gz"));
    assert_eq!(each(&thin["assets"], "name"), lines);
    let unresolved = thin["unresolved"].to_string();
    assert!(
        unresolved.contains("/core/tarball/therock-dist-linux-multiarch-10.1.0.tar.gz"),
        "{unresolved}"
    );
    assert!(unresolved.contains("/tarball-multi-arch/therock-dist-linux-multiarch-7.14.0.tar.gz"));
    empty.run("release llama-rocm").exits(2).says("lock --resolve");
}

#[test]
fn a_build_for_one_isa_is_named_after_it_and_is_partial() {
    let plan =
        Sandbox::new().run("plan whisper-rocm --gpu gfx1100 --os linux --json").exits(0).json();
    assert_eq!(
        plan["releases"][0]["assets"][0]["name"],
        "whisper-v1.8.4-linux-rocm-gfx1100.tar.gz"
    );
    assert_eq!(plan["releases"][0]["partial"], true);
}

#[test]
fn a_gpu_that_is_not_served_gets_those_that_are() {
    let empty = Sandbox::new();
    empty.run("resolve llama-rocm --gpu gfx1299").exits(2).says("gfx1036, ").says("gfx1153");
    empty.run("resolve whisper-rocm --gpu gfx908").exits(2).says("it supports gfx1100");
    empty.run("plan llama-rocm-thin --rocm 7.9").exits(2).says("10.1.0, 10.0.0, 7.14.0");
}

#[test]
fn a_vllm_tag_has_its_target_once() {
    let base = "vllm0.20.1-rocm7.12.0";
    for (target, isas) in &TARGETS[NEWEST] {
        let tag = format!("{base}-{target}");
        for (isa, given) in isas.split(' ').flat_map(|isa| [(isa, base), (isa, &tag)]) {
            let found = resolve(&format!("vllm-rocm --gpu {isa} --tag {given}"));
            assert_eq!(found, [*target, &tag, &format!("{tag}-x64.tar.gz")]);
        }
    }
    let empty = Sandbox::new();
    for command in ["resolve", "plan"] {
        let other = format!("{command} vllm-rocm --gpu gfx1201 --tag {base}-gfx1151");
        empty.run(&other).exits(2).says("is for gfx1151, not for gfx120");
    }
    let plan = empty.run(&format!("plan vllm-rocm --tag {base}-gfx1151 --json")).exits(0).json();
    assert_eq!(each(&plan["releases"], "tag"), [format!("{base}-gfx1151")]);
}

#[test]
fn each_isa_of_a_family_gets_its_device_extra() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("cp -rL '{}/recipes' .", crate::support::PACKAGE));
    let python = || {
        let plan = sandbox.run("plan vllm-rocm --gpu gfx120X --json").exits(0).json();
        plan["releases"][0]["jobs"][0]["python"]["recipe"].clone()
    };
    assert_eq!(python()["indexes"][0], "https://repo.amd.com/rocm/whl/gfx120X-all/");
    sandbox.edit("recipes/pins/release.toml", "\"7.13.0\"", "\"7.14.0\"");
    let requirements = python()["requirements"].to_string();
    assert!(requirements.contains("torch[device-gfx1200,device-gfx1201]=="), "{requirements}");
}

#[test]
fn every_built_in_job_fits_a_standard_runner() {
    for matrix in ["--matrix", "--device-matrix"] {
        let rows = Sandbox::new().run(&format!("plan {matrix}")).exits(0).json();
        let runners =
            std::collections::BTreeSet::from_iter(crate::support::each(&rows["include"], "runner"));
        assert_eq!(Vec::from_iter(runners), ["ubuntu-24.04", "windows-2022"]);
    }
}
