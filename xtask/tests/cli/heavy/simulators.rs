//! The real engines on the simulated Adreno, and the real HIP runtimes on the simulated AMD GPU.

use super::hip::{project, run};
use super::with_callers_cache;
use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::{PACKAGE, Ran, Sandbox, each};

const WHISPER: &str = "release whisper-adreno --pins mirror --install-tools";

/// With recipes of its own, which leave out the package and the second board.
fn whisper_recipes() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp -rL '{PACKAGE}/recipes' .; sed -i '/^package = /d' recipes/whisper-adreno.toml"
    ));
    sandbox.edit("recipes/shared/adreno.toml", "[\"q6a\", \"q8b\"]", "['q6a']");
    sandbox
}

#[test]
#[ignore = "a real build"]
fn whisper_tiny_transcribes_real_speech() {
    let sandbox = whisper_recipes();
    // The first release leaves the source in the cache, and the speech is in the source.
    run(&sandbox, WHISPER).exits(0);
    let convert = format!(
        r#"builds=${{CROSSDOCK_CACHE:-${{XDG_CACHE_HOME:-$HOME/.cache}}/crossdock}}/v1/builds
        set -- "$builds"/whisper.cpp-arm64-*/source; cp "$1/samples/jfk.wav" .
        pip3 install --quiet --target site huggingface_hub numpy safetensors
        PYTHONPATH=site python3 '{PACKAGE}/tests/fixtures/whisper_tiny.py' "$1/models/for-tests-ggml-tiny.bin" tiny.bin"#
    );
    Ran::of(with_callers_cache(sandbox.program("sh").args(["-ec", &convert]))).exits(0);
    let [model, speech] = ["tiny.bin", "jfk.wav"].map(|name| sandbox.path(name));
    // The speech lasts 11 seconds, and 576 positions hold 11.5.
    let command = format!(
        "[[smoke.simulated]]\nname = 'real speech'\nprogram = 'whisper-cli'
        args = ['-m', '{model}', '-f', '{speech}', '-ac', '576', '-nt', '-nf', '-bs', '1', '-bo', '1', '-t', '1']
        expect = ['using GPUOpenCL backend', 'ask not what your country can do for you', 'what you can do for your country']"
    );
    sandbox.append("recipes/whisper-adreno.toml", &command);
    run(&sandbox, WHISPER).exits(0).says("Passed real speech (a simulated Adreno 643)");
}

#[test]
#[ignore = "a real build"]
fn whisper_without_its_patch_is_not_sealed() {
    let sandbox = whisper_recipes();
    sandbox.edit("recipes/pins/mirror.toml", ", \"whisper-opencl-init.patch\"", "");
    run(&sandbox, WHISPER).exits(1).says("(a simulated Adreno 643) FAILED").says("SIGSEGV");
}

#[test]
#[ignore = "a real build"]
fn the_models_catch_planted_faults() {
    let sandbox = Sandbox::new();
    run(&sandbox, "release whisper-adreno llama-adreno --pins mirror --install-tools").exits(0);
    let ran = run(&sandbox, "smoke dist --mutate");
    println!("{}{}", ran.stderr, ran.stdout);
    ran.exits(0);
}

const PROGRAM: &str = r#"#include <hip/hip_runtime.h>
#include <rocblas/rocblas.h>
__global__ void launched(float *x) { *x = 1; }
#if !defined(__HIP_DEVICE_COMPILE__) || !defined(FORGET)
__global__ void never_launched(float *x) { *x = 2; }
#endif
int main() {
    float *x, one = 1;
    rocblas_handle blas;
    if (hipMalloc(&x, 3 << 16) || rocblas_create_handle(&blas)) return 1;
    launched<<<1, 1>>>(x);
    auto none = rocblas_operation_none;
    if (rocblas_sgemm(blas, none, none, 128, 128, 128, &one, x, 128, x + 16384, 128, &one, x + 32768, 128)) return 2;
    return hipDeviceSynchronize() || puts("multiplied") < 0;
}"#;

/// With ROCm inside, then with the paired SDK, then with two faults that the audit cannot see.
fn loads_every_kernel_and_its_data(pin_set: &str, isa: &str) {
    let sandbox = project();
    sandbox.write("upstream/gemm.hip", PROGRAM);
    sandbox.append(
        "upstream/extra.cmake",
        "\nadd_executable(tiny-gemm gemm.hip)
        target_link_libraries(tiny-gemm PRIVATE roc::rocblas)
        target_compile_options(tiny-gemm PRIVATE ${TINY_FLAGS})",
    );
    sandbox.pin_archive();
    sandbox.edit(PINS, "schema = 1", &format!("schema = 1\nextends = '{pin_set}'"));
    sandbox.sh(&format!("cp '{PACKAGE}'/recipes/pins/mirror*.toml recipes/pins"));
    sandbox.edit(RECIPE, "[\"tiny-cli\"]", "['tiny-cli', 'tiny-gemm']");
    sandbox.append(
        RECIPE,
        "[[smoke.loaded]]\nname = 'multiply'\nprogram = 'tiny-gemm'\nexpect = ['multiplied']",
    );
    let release = || run(&sandbox, &format!("release tiny --gpu {isa} --install-tools"));
    release().exits(0);
    let report = sandbox.json(&format!("{FOLDER}/qualification.json"));
    let fields = ["target", "evidence"].map(|field| each(&report["gpu_runs"], field));
    assert_eq!(
        (fields, &report["gpu_tested"]),
        ([vec![isa], vec!["loaded"]], &false.into()),
        "{}",
        report["assets"][0]["smoke"]
    );

    sandbox.edit(RECIPE, "bundled = true", "bundled = false");
    release().exits(0).says("Passed multiply (a simulated AMD");
    let sound = sandbox.read(RECIPE);
    sandbox.append(RECIPE, "env.ROCBLAS_TENSILE_LIBPATH = '/usr/share'");
    release().exits(1).says("FAILED multiply").says("TensileLibrary");
    sandbox.write(RECIPE, sound.replace("[cmake]", "[cmake]\nTINY_FLAGS = '-DFORGET'"));
    release().exits(1).says("FAILED multiply").says("never_launched").never_says("error[");
}

#[test]
#[ignore = "a real build"]
fn rocm_6_4() {
    loads_every_kernel_and_its_data("mirror", "gfx1100");
}

#[test]
#[ignore = "a real build"]
fn rocm_7_2() {
    loads_every_kernel_and_its_data("mirror-rocm7", "gfx1151");
}
