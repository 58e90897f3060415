//! The real HIP runtimes, and the real engines, on the simulated AMD GPU.

use super::catches_planted_faults;
use super::hip::{project, run};
use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::rocm::SKIP_SIMULATOR;
use crate::support::{PACKAGE, Ran, Sandbox, each};

/// Fills a matrix with a kernel of its own, and squares it with rocBLAS.
const PROGRAM: &str = r#"#include <hip/hip_runtime.h>
#include <rocblas/rocblas.h>
enum { N = 64 };
__global__ void fill(float *x, int steps) {
    float value = 0;
    for (int step = 0; step < steps; step++) value += (threadIdx.x + 3 * blockIdx.x + step) % 5;
#ifdef UNKNOWN
    value += __builtin_amdgcn_cubeid(value, 0, 0);
#endif
    x[blockIdx.x * N + threadIdx.x] = value;
}
#if !defined(__HIP_DEVICE_COMPILE__) || !defined(FORGET)
__global__ void never_launched(float *x) { *x = __builtin_amdgcn_cubema(x[0], x[1], x[2]); }
#endif
int main() {
    static float a[N * N], c[N * N], *x, one = 1, zero = 0;
    rocblas_handle blas;
    if (hipMalloc(&x, 2 * sizeof a) || rocblas_create_handle(&blas)) return 1;
    fill<<<N, N>>>(x, 101);
    auto none = rocblas_operation_none;
    if (rocblas_sgemm(blas, none, none, N, N, N, &one, x, N, x, N, &zero, x + N * N, N)) return 2;
    if (hipMemcpy(c, x + N * N, sizeof c, hipMemcpyDeviceToHost)) return 3;
    for (int n = 0; n < N * N; n++) a[n] = 200 + (n % N + 3 * (n / N)) % 5;
    int wrong = 0;
    for (int n = 0; n < N * N; n++) {
        float sum = 0;
        for (int k = 0; k < N; k++) sum += a[k * N + n % N] * a[n / N * N + k];
        wrong += sum != c[n];
    }
    printf("multiplied, with %d wrong\n", wrong);
}"#;

struct Gemm {
    sandbox: Sandbox,
    isa: &'static str,
}

impl Gemm {
    fn new(pin_set: &str, isa: &'static str) -> Self {
        let sandbox = project();
        sandbox.write("upstream/gemm.hip", PROGRAM);
        sandbox.append(
            "upstream/extra.cmake",
            "\nadd_executable(tiny-gemm gemm.hip)
            target_link_libraries(tiny-gemm PRIVATE roc::rocblas)
            target_compile_options(tiny-gemm PRIVATE ${GEMM_FLAGS})",
        );
        sandbox.pin_archive();
        sandbox.edit(PINS, "schema = 1", &format!("schema = 1\nextends = '{pin_set}'"));
        sandbox.sh(&format!("cp '{PACKAGE}'/recipes/pins/mirror*.toml recipes/pins"));
        sandbox.edit(RECIPE, SKIP_SIMULATOR, "");
        sandbox.edit(RECIPE, "bundled = true", "bundled = false");
        sandbox.edit(RECIPE, "[\"tiny-cli\"]", "['tiny-cli', 'tiny-gemm']");
        sandbox.edit(RECIPE, "[cmake]", "[cmake]\nGEMM_FLAGS = ''");
        sandbox.append(
            RECIPE,
            "[[smoke.simulated]]\nname = 'multiply'\nprogram = 'tiny-gemm'\nexpect = ['with 0 wrong']\n",
        );
        Self { sandbox, isa }
    }

    /// Releases with these compiler flags.
    fn release(&self, flags: &str, options: &str) -> Ran {
        // A sealed folder is not replaced by the jobs of a changed recipe.
        self.sandbox.sh(&format!(
            "rm -rf dist; sed -i \"s/^GEMM_FLAGS.*/GEMM_FLAGS = '{flags}'/\" {RECIPE}"
        ));
        run(&self.sandbox, &format!("release tiny --gpu {} --install-tools {options}", self.isa))
    }

    fn gpu_run(&self) -> serde_json::Value {
        let report = self.sandbox.json(&format!("{FOLDER}/qualification.json"));
        assert_eq!(each(&report["gpu_runs"], "target"), [self.isa]);
        assert_eq!(report["gpu_tested"], false);
        report["gpu_runs"][0].clone()
    }
}

#[test]
#[ignore = "a real build"]
fn rocm_6_4_computes_and_loads_every_kernel_and_its_data() {
    let gemm = Gemm::new("mirror", "gfx1100");
    let sandbox = &gemm.sandbox;
    sandbox.edit(RECIPE, "bundled = false", "bundled = true");
    gemm.release("", "").exits(0).says("Passed multiply (a simulated AMD gfx1100)");
    assert_eq!(gemm.gpu_run()["evidence"], "simulated");

    // Two faults that the audit cannot see.
    sandbox.edit(RECIPE, "bundled = true", "bundled = false");
    gemm.release("-DFORGET", "").exits(1).says("never_launched").never_says("error[");
    sandbox.append(RECIPE, "env.ROCBLAS_TENSILE_LIBPATH = '/usr/share'");
    gemm.release("", "").exits(1).says("FAILED multiply").says("TensileLibrary");
}

#[test]
#[ignore = "a real build"]
fn rocm_7_2_names_an_unknown_instruction_and_a_slow_build() {
    let gemm = Gemm::new("mirror-rocm7", "gfx1151");
    let sandbox = &gemm.sandbox;
    gemm.release("", "").exits(0);
    let first = gemm.gpu_run();
    assert_eq!(first["evidence"], "simulated");
    assert!(first["unknown_instructions"].to_string().contains("v_cubema_f32"), "{first}");
    assert!(first["kernels"]["_Z4fillPfi"]["vgprs"].as_u64() > Some(0), "{first}");
    run(sandbox, "smoke dist --mutate").exits(0).says("Caught fill storing wrong values");

    // The host code stays optimised, so only the count of instructions shows this.
    sandbox.sh("mv dist previous");
    let unoptimised = "-Xclang;-disable-llvm-passes";
    gemm.release(unoptimised, "--previous previous").exits(1).says("--waive instructions");
    run(sandbox, &format!("diff previous/tiny/v1.0 {FOLDER}"))
        .exits(0)
        .says("gfx1151: the test \"multiply\" went from")
        .says("bytes of scratch");
    gemm.release(unoptimised, "--previous previous --waive instructions").exits(0);
    assert!(sandbox.read(&format!("{FOLDER}/report.html")).contains("executed instructions (+"));

    gemm.release("-DUNKNOWN", "").exits(2).says("v_cubeid_f32").says("smoke.accept-loaded.gfx1151");
    sandbox.append(RECIPE, "[smoke.accept-loaded]\ngfx1151 = 'It needs cube maps.'");
    gemm.release("-DUNKNOWN", "").exits(0);
    assert_eq!(gemm.gpu_run()["evidence"], "loaded");
    assert!(sandbox.read(&format!("{FOLDER}/report.html")).contains("It needs cube maps."));
}

/// With recipes of its own, which leave out the packages.
fn whisper_recipes() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp -rL '{PACKAGE}/recipes' .; sed -i '/^package = /d' recipes/whisper-rocm.toml"
    ));
    sandbox
}

/// v1.8.5's host code takes gfx1152 for RDNA 3.5, and its device code does not. Debian's rocBLAS
/// lacks gfx1152, which alone would fail the release. So this builds for gfx1151, which has the same
/// instructions, with the macros that the source would see for gfx1152.
#[test]
#[ignore = "a real build"]
fn whisper_is_not_sealed_with_its_code_for_gfx1152() {
    let sandbox = whisper_recipes();
    // Flash attention is not involved, and takes half of the build.
    let options = "GGML_CUDA_FA = false\nCMAKE_HIP_FLAGS = '-U__gfx1151__ -D__gfx1152__'";
    sandbox
        .append("recipes/pins/mirror-rocm7.toml", &format!("[sources.whisper.cmake]\n{options}"));
    run(&sandbox, "release whisper-rocm --pins mirror-rocm7 --gpu gfx1151 --install-tools")
        .exits(1)
        .says("FAILED Q4_0 in English agrees with the CPU (a simulated AMD gfx1151)")
        .says("mul_mat_vec_q")
        .says("Passed F16 without flash attention");
}

#[test]
#[ignore = "a real build"]
fn whisper_is_not_sealed_with_the_race_in_softmax() {
    let sandbox = whisper_recipes();
    sandbox.sh("sed -i '/hip-softmax-race.patch/d' recipes/pins/versions/whisper.cpp.toml");
    run(&sandbox, "release whisper-rocm --pins mirror-rocm7 --gpu gfx1201 --install-tools")
        .exits(1)
        .says("FAILED F16 without flash attention agrees with the CPU")
        .says("soft_max_f32");
}

#[test]
#[ignore = "a real build"]
fn the_llama_models_catch_planted_faults() {
    catches_planted_faults("llama-rocm --pins mirror-rocm7 --gpu gfx1151");
}

#[test]
#[ignore = "a real build"]
fn the_whisper_models_catch_planted_faults() {
    catches_planted_faults("whisper-rocm --pins mirror-rocm7 --gpu gfx120X");
}
