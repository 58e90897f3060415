//! The real engines on the simulated Adreno, and the real HIP runtimes on the simulated AMD GPU.

use super::hip::{project, run};
use super::with_callers_cache;
use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::rocm::SKIP_SIMULATOR;
use crate::support::{PACKAGE, Ran, Sandbox, each};

/// With recipes of its own, which leave out the package and the second board.
fn own_recipes() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp -rL '{PACKAGE}/recipes' .; sed -i '/^package = /d' recipes/*-adreno.toml"
    ));
    sandbox.edit("recipes/shared/adreno.toml", "[\"q6a\", \"q8b\"]", "['q6a']");
    sandbox
}

fn release(sandbox: &Sandbox, recipe: &str) -> Ran {
    run(sandbox, &format!("release {recipe} --pins mirror --install-tools"))
}

/// Runs shell commands that may use the fixtures which download and convert models.
fn convert(sandbox: &Sandbox, script: &str) {
    let script = format!(
        "pip3 install --quiet --target site gguf huggingface_hub numpy safetensors
        export PYTHONPATH=site; fixtures='{PACKAGE}/tests/fixtures'; {script}"
    );
    Ran::of(with_callers_cache(sandbox.program("sh").args(["-ec", &script]))).exits(0);
}

#[test]
#[ignore = "a real build"]
fn whisper_base_transcribes_real_speech() {
    let sandbox = Sandbox::new();
    let folder = release(&sandbox, "whisper-adreno").exits(0).stdout.trim().to_owned();
    // The release has left its source in the cache, and the speech is in the source.
    convert(
        &sandbox,
        r#"builds=${CROSSDOCK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/crossdock}/v1/builds
        set -- "$builds"/whisper.cpp-arm64-*/source; cp "$1/samples/jfk.wav" .
        python3 "$fixtures/whisper_base.py" "$1/models/for-tests-ggml-base.bin" f16.bin"#,
    );
    for weights in ["q5_1", "q8_0"] {
        let quantize = format!("whisper-quantize f16.bin {weights}.bin {weights}");
        run(&sandbox, &format!("run {folder} --no-gpu -- {quantize}")).exits(0);
        // The speech lasts 11 seconds, and 572 positions hold 11.4. Like 1,500, they fill no whole tile.
        let transcribe = format!("whisper-cli -m {weights}.bin -f jfk.wav -ac 572 -nt -bs 1 -bo 1");
        run(&sandbox, &format!("run {folder} -- {transcribe}"))
            .exits(0)
            .says("using GPUOpenCL backend")
            .says("ask not what your country can do for you")
            .says("what you can do for your country");
    }
}

#[test]
#[ignore = "a real build"]
fn smollm_gives_the_words_that_the_cpu_gives() {
    let sandbox = Sandbox::new();
    let folder = release(&sandbox, "llama-adreno").exits(0).stdout.trim().to_owned();
    convert(&sandbox, r#"python3 "$fixtures/smollm.py" f16.gguf"#);
    run(&sandbox, &format!("run {folder} --no-gpu -- llama-quantize f16.gguf q4.gguf Q4_K_M"))
        .exits(0);
    sandbox.write("prompt.txt", "The days of the week are Monday, Tuesday,");
    let complete = |options: &str| {
        let words = "llama-completion -m q4.gguf -f prompt.txt -n 8 -c 256 --temp 0 -no-cnv";
        run(&sandbox, &format!("run {folder} {options} -- {words}")).exits(0)
    };
    let on_gpu = complete("").says("Launched").says("kernel_mul_mv_q4_K_f32");
    assert!(on_gpu.stdout.contains("Wednesday, Thursday, Friday"), "{}", on_gpu.stdout);
    assert_eq!(on_gpu.stdout, complete("--no-gpu").stdout);
}

/// Takes these patches out, and expects the release to fail with the fault that each one fixes.
/// Patches whose faults cannot hide each other share a build.
fn fails_without(recipe: &str, patches: &[(&str, &str)]) {
    let sandbox = own_recipes();
    for (patch, _) in patches {
        sandbox.sh(&format!("sed -i '/\"{patch}.patch\",/d' recipes/pins/versions/*.toml"));
    }
    let mut ran = release(&sandbox, recipe).exits(1);
    for (_, fault) in patches {
        ran = ran.says(fault);
    }
}

const ATTENTION: (&str, &str) =
    ("opencl-attention-tiles", "mul_mm_f16_f32_kq: it reads out of bounds");
const ODD_ROWS: (&str, &str) =
    ("opencl-odd-rows", "kernel_mul_mv_q8_0_f32_flat: it reads out of bounds");

#[test]
#[ignore = "a real build"]
fn whisper_is_not_sealed_without_its_patches() {
    let flash = ("whisper-opencl-flash-attention", "FAILED flash attention is off by default");
    let q5 = ("opencl-q5-weights", "FAILED Q5_1 agrees with the CPU");
    fails_without("whisper-adreno", &[("whisper-opencl-init", "SIGSEGV"), flash]);
    fails_without("whisper-adreno", &[ODD_ROWS, q5]);
    fails_without("whisper-adreno", &[ATTENTION, ("opencl-tuned-rows", "GGML_ASSERT(M % 4 == 0)")]);
}

#[test]
#[ignore = "a real build"]
fn llama_is_not_sealed_without_its_patches() {
    let context = ("opencl-keep-context", "the context has been released");
    let rms_norm = ("opencl-rms-norm", "kernel_rms_norm: it writes out of bounds");
    let tuned_rows = ("opencl-tuned-rows", "kernel_gemv_noshuffle");
    fails_without("llama-adreno", &[ATTENTION, context, rms_norm, tuned_rows]);
    fails_without("llama-adreno", &[ODD_ROWS]);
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
    sandbox.edit(RECIPE, SKIP_SIMULATOR, "");
    sandbox.edit(RECIPE, "[\"tiny-cli\"]", "['tiny-cli', 'tiny-gemm']");
    sandbox.append(
        RECIPE,
        "[[smoke.loaded]]\nname = 'multiply'\nprogram = 'tiny-gemm'\nexpect = ['multiplied']",
    );
    let release = || {
        // A sealed folder is not replaced by the jobs of a changed recipe.
        sandbox.sh("rm -rf dist");
        run(&sandbox, &format!("release tiny --gpu {isa} --install-tools"))
    };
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
