//! `smoke --on-device --record`. No GPU is here, so the recipe takes the program's sum for its name.

use serde_json::json;

use crate::support::project::{FOLDER, RECIPE};
use crate::support::rocm::SKIP_SIMULATOR;
use crate::support::{Ran, Sandbox, each};

const TEST: &str = "[smoke.on-device]\ndevice = '(sum) 3'\nproof = []
    command = { name = 'work', program = 'tiny-cli', args = ['12'], expect = ['sum 3 3'] }";

fn record(sandbox: &Sandbox, gfx_target_version: u32, arguments: &str, variable: &str) -> Ran {
    on_device(sandbox, gfx_target_version, &format!("--record {arguments}"), variable)
}

/// On a machine with this GPU, where the `variable` is set.
fn on_device(sandbox: &Sandbox, gfx_target_version: u32, arguments: &str, variable: &str) -> Ran {
    let properties = format!("gfx_target_version {gfx_target_version}\n");
    sandbox.write("sys/class/kfd/kfd/topology/nodes/1/properties", properties);
    let mut command = sandbox.command(&format!("smoke {FOLDER} --on-device {arguments}"));
    command.env("CROSSDOCK_SYSFS", "sys").env("ROCM_PATH", "sdk").env(variable, "libc.so.6");
    // These would change the provenance, if it were written again.
    Ran::of(command.env("GITHUB_SERVER_URL", "elsewhere").env("GITHUB_WORKFLOW_REF", "other"))
}

#[test]
#[ignore = "needs CMake and gpg"]
fn a_run_on_hardware_is_sealed_into_the_release() {
    let (sandbox, key) = (Sandbox::tiny_rocm(), "--key own.secret");
    sandbox.append(RECIPE, TEST);
    sandbox.make_key("own");
    sandbox.cut(key);
    let qualification = || sandbox.json(&format!("{FOLDER}/qualification.json"));
    assert_eq!(qualification()["gpu_runs"], json!([]));

    let digests = || sandbox.sh(&format!("cd {FOLDER}; sha256sum *"));
    let before = digests();
    for variable in ["LD_PRELOAD", "OCL_ICD_VENDORS", "HSA_MODEL_LIB", "HSA_OVERRIDE_GFX_VERSION"] {
        record(&sandbox, 120001, key, variable).exits(2).says(variable);
    }
    record(&sandbox, 110000, key, "OTHER").exits(2).says("is for this machine's gfx1100");
    record(&sandbox, 0, key, "OTHER").exits(2).says("no GPU was found");
    record(&sandbox, 120001, "", "OTHER").exits(2).says("give the key with --key");
    assert_eq!(digests(), before);

    for _ in 0..2 {
        record(&sandbox, 120001, key, "OTHER").exits(0).never_says("gfx1151");
    }
    sandbox.run(&format!("verify {FOLDER} --key own.public")).exits(0);
    let after = digests();
    let changed = after.lines().filter(|line| !before.contains(line));
    let mut changed = Vec::from_iter(changed.filter_map(|line| line.rsplit(' ').next()));
    changed.sort();
    assert_eq!(
        changed.join(" "),
        "SHA256SUMS SHA256SUMS.asc manifest.json qualification.json release-notes.md report.html"
    );
    let recorded = qualification();
    let fields = ["target", "device", "evidence"].map(|field| each(&recorded["gpu_runs"], field));
    assert_eq!(fields, [["gfx1201"], ["sum"], ["hardware"]]);
    assert_eq!(recorded["gpu_tested"], true);
    let notes = sandbox.read(&format!("{FOLDER}/release-notes.md"));
    assert!(notes.contains("for gfx1201: hardware, sum."), "{notes}");
    assert!(notes.contains("No GPU was tested for gfx1151, gfx1200: "), "{notes}");

    // The record holds for as long as the bytes are the same.
    sandbox.cut(key);
    assert_eq!(qualification(), recorded);
    sandbox.edit("upstream/main.c", "version %s", "the version %s");
    sandbox.pin_archive();
    sandbox.pin_sdk("'installed'");
    sandbox.cut(key);
    assert_eq!(
        (&qualification()["gpu_tested"], &qualification()["gpu_runs"]),
        (&json!(false), &json!([]))
    );
}

#[test]
#[ignore = "needs CMake"]
fn a_bundle_whose_runtime_does_not_start_is_not_sealed() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.append(RECIPE, TEST);
    sandbox.edit(RECIPE, SKIP_SIMULATOR, "");
    let ran = sandbox.run("release tiny --gpu gfx1151 --rocm-path sdk").exits(1);
    ran.says("the runtime does not start on the simulated GPU").says("smoke.skip-simulator");
    assert!(!sandbox.path(FOLDER).join("manifest.json").exists());
}

#[test]
#[ignore = "needs CMake"]
fn on_device_chooses_the_archive_and_refuses_a_simulator_without_record_too() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.append(RECIPE, TEST);
    sandbox.cut("");
    on_device(&sandbox, 120001, "", "OTHER").exits(0).says("gfx120X").never_says("gfx1151");
    on_device(&sandbox, 120001, "", "HSA_OVERRIDE_GFX_VERSION")
        .exits(2)
        .says("HSA_OVERRIDE_GFX_VERSION");
}

#[test]
#[ignore = "needs CMake"]
fn hardware_gets_the_tests_that_the_simulator_gets() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.append(RECIPE, TEST);
    sandbox
        .append(RECIPE, "[[smoke.simulated]]\nname = 'more'\nprogram = 'tiny-cli'\nargs = ['13']");
    sandbox.append(RECIPE, "expect = ['sum 5']");
    sandbox.cut("--gpu gfx1151");
    record(&sandbox, 110501, "", "OTHER").exits(1).says("Passed work").says("FAILED more");
    assert_eq!(sandbox.json(&format!("{FOLDER}/qualification.json"))["gpu_tested"], false);

    // This program names its "GPU" whatever is hidden from it, so it would be compared with itself.
    sandbox.edit(
        RECIPE,
        "expect = ['sum 5']",
        r"compare = { numbers = 'sum (?<value>\d)', tolerance = 0.0 }",
    );
    sandbox.cut("--gpu gfx1151");
    record(&sandbox, 110501, "", "OTHER").exits(2).says("cannot be hidden");
}

#[test]
#[ignore = "needs CMake"]
fn work_that_fell_back_to_the_cpu_is_not_recorded() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.append(RECIPE, &TEST.replace("(sum) 3", "using (ROCm0)"));
    sandbox.cut("--gpu gfx1151");
    record(&sandbox, 110501, "", "OTHER").exits(1).says("fell back to the CPU");
    assert_eq!(sandbox.json(&format!("{FOLDER}/qualification.json"))["gpu_tested"], false);
}

#[test]
#[ignore = "needs CMake"]
fn a_recipe_that_claims_no_known_gpu_is_recorded_for_its_target() {
    let sandbox = Sandbox::tiny();
    for (old, new) in [("boards = [\"q6a\"]", ""), ("arm64", "amd64"), ("cortex-a76", "native")] {
        sandbox.edit(RECIPE, old, new);
    }
    sandbox.append(RECIPE, TEST);
    sandbox.release().exits(0);
    record(&sandbox, 0, "", "OTHER").exits(0);
    let report = sandbox.json(&format!("{FOLDER}/qualification.json"));
    assert_eq!(
        (each(&report["gpu_runs"], "target"), &report["not_tested"]),
        (vec!["amd64"], &json!([]))
    );
}
