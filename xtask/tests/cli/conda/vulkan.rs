//! A tiny Vulkan engine, with the built-in recipes' glslc and validator, on the real lavapipe.

use crate::support::project::{FOLDER, RECIPE};
use crate::support::{Ran, Sandbox, each};

const SHARED: &str = include_str!("../../../recipes/shared/vulkan.toml");

const SHADER: &str = "#version 450
layout(binding = 0) buffer Numbers { float x[]; };
void main() { x[gl_GlobalInvocationID.x] *= x[gl_GlobalInvocationID.x]; }";

/// `DAMAGE` is a script for sed, which gets the shader's words.
const PROJECT: &str = r#"execute_process(COMMAND glslc -O --target-env=vulkan1.2 -mfmt=c ${CMAKE_SOURCE_DIR}/square.comp -o -
    COMMAND tr -d "\n" COMMAND sed "${DAMAGE}" OUTPUT_FILE ${CMAKE_BINARY_DIR}/shader.inc COMMAND_ERROR_IS_FATAL ANY)
add_executable(squares vulkan.c)
target_compile_options(squares PRIVATE -Wall -Werror)
target_include_directories(squares PRIVATE ${CMAKE_BINARY_DIR})
target_link_libraries(squares PRIVATE vulkan)"#;

const TEST: &str = r#"simulated = [{ name = "squares", program = "squares", compare = { numbers = 'square (?<value>\S+)', tolerance = 0 } }]
[toolchain.sysroot]
suite = "bookworm"
packages = ["libc6-dev", "libstdc++6", "libvulkan-dev"]
[audit]
apis.vulkan = "1.2"
[inputs.vulkan-sdk]
into = "sdk"
programs = "bin""#;

fn engine() -> Sandbox {
    let sandbox = Sandbox::tiny_with(PROJECT);
    sandbox.write("upstream/square.comp", SHADER);
    sandbox.pin_archive();
    for (old, new) in [
        ("boards = [\"q6a\"]", ""),
        ("arm64", "amd64"),
        ("cortex-a76", "native"),
        ("[\"tiny-cli\"]", "['tiny-cli', 'squares']\nhost-libraries = ['libvulkan.so.1']"),
        ("[cmake]", "[cmake]\nDAMAGE = ''"),
    ] {
        sandbox.edit(RECIPE, old, new);
    }
    sandbox.append(RECIPE, TEST);
    for table in ["[inputs.vulkan-sdk.from.conda]", "[smoke.root]"] {
        sandbox.append(RECIPE, SHARED.split("\n\n").find(|text| text.contains(table)).unwrap());
    }
    sandbox
}

/// Releases it with one change to its recipe.
fn changed(sandbox: &Sandbox, old: &str, new: &str) -> Ran {
    let recipe = sandbox.read(RECIPE);
    sandbox.edit(RECIPE, old, new);
    let ran = sandbox.release();
    sandbox.write(RECIPE, recipe);
    ran
}

#[test]
#[ignore = "needs micromamba, mmdebstrap, bubblewrap, CMake and Ninja"]
fn shaders_are_validated_and_compute_on_lavapipe() {
    let sandbox = engine();
    sandbox.release().exits(0);
    let report = sandbox.json(&format!("{FOLDER}/qualification.json"));
    let run = &report["gpu_runs"][0];
    assert_eq!(
        (&run["target"], &run["evidence"], &run["kernels_launched"]),
        (&"vulkan".into(), &"simulated".into(), &1.into())
    );
    assert_eq!(
        each(&sandbox.json(&format!("{FOLDER}/manifest.json"))["assets"], "gpu_kind"),
        ["vulkan"; 2]
    );
    let limits = report["not_tested"].to_string();
    assert!(limits.contains("ran in a simulator") && !limits.contains("ran on a CPU"), "{limits}");
    sandbox.run(&format!("publish {FOLDER} --to dir:store")).exits(0);
    sandbox.run("install tiny --from dir:store --into app --other-machine").exits(0);
    // This machine may have no GPU, so only what is said of the build is known.
    let diagnosed = Ran::of(sandbox.command("diagnose app").env("VK_DRIVER_FILES", "/other.json"));
    diagnosed.says("chooses the Vulkan drivers").never_says("CPU-only");
    let checks = &report["assets"][0]["audit"]["checks"];
    let statuses = Vec::from_iter(each(checks, "check").into_iter().zip(each(checks, "status")));
    assert!(
        statuses.contains(&("spir-v", "passed")) && statuses.contains(&("spirv-val", "passed")),
        "{checks}"
    );
    assert_eq!(
        sandbox.sh(&format!("dpkg-deb -f {FOLDER}/*.deb Depends | grep -o libvulkan1")),
        "libvulkan1"
    );
    sandbox.run(&format!("smoke {FOLDER} --mutate")).exits(0).says("Caught shader-");

    // OpFMul becomes OpFAdd, which is valid and wrong; then OpIMul, which is not for these types.
    let damage =
        |script: &str| changed(&sandbox, "DAMAGE = ''", &format!("DAMAGE = '{script}'")).exits(1);
    damage("s/0x00050085/0x00050081/").says("differ from the CPU's").never_says("SPIR-V module");
    damage("s/0x00050085/0x00050084/").says("is not valid (").says("IMul");
    damage("s/0x00010038/0/").says("is cut off");
    sandbox
        .run(&format!("audit {FOLDER}.failed/tiny-v1.0-amd64.tar.gz"))
        .exits(1)
        .says("is cut off");
    damage("s/0x07230203/0/").says("no file that links libvulkan has a shader");
    changed(&sandbox, "vulkan = \"1.2\"", "vulkan = '1.1'")
        .exits(1)
        .says("is of version 1.5, which Vulkan 1.1 cannot load");
    changed(&sandbox, "apis.vulkan", "apis.vulcan").exits(2).says("did you mean `vulkan`");
}
