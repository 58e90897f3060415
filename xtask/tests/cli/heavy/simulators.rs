//! The real engines on the simulated Adreno.

use super::hip::run;
use super::{catches_planted_faults, with_callers_cache};
use crate::support::{PACKAGE, Ran, Sandbox};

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
    catches_planted_faults("whisper-adreno llama-adreno --pins mirror");
}
