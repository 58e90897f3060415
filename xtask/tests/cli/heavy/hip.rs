//! Real HIP code, compiled in Debian's ROCm, and run in a root that has none.

use super::with_callers_cache;
use crate::support::project::{PINS, RECIPE};
use crate::support::{Ran, Sandbox};

/// The same source is compiled through the launcher and directly, and the objects must be equal.
const PROJECT: &str = r#"enable_language(HIP)
find_package(rocblas REQUIRED)
add_library(tiny-hip MODULE kernel.hip)
target_link_libraries(tiny-hip PRIVATE roc::rocblas)
foreach(name launched direct)
  add_library(${name} OBJECT kernel.hip)
  target_compile_options(${name} PRIVATE -cuid=same)
  add_dependencies(tiny-hip ${name})
endforeach()
set_target_properties(direct PROPERTIES HIP_COMPILER_LAUNCHER "")
add_custom_command(TARGET tiny-hip POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E compare_files $<TARGET_OBJECTS:launched> $<TARGET_OBJECTS:direct>)
add_dependencies(tiny-cli tiny-hip)"#;

pub fn project() -> Sandbox {
    let sandbox = Sandbox::tiny_rocm_with(PROJECT);
    sandbox.write(
        "upstream/kernel.hip",
        "#include <hip/hip_runtime.h>\n#include <rocblas/rocblas.h>
         static __device__ float bias = 1;
         __global__ void twice(float *x) { x[threadIdx.x] *= sinf(bias); }
         void run(float *x, rocblas_handle *blas) {
             rocblas_create_handle(blas); (void)hipMemcpyToSymbol(bias, x, 4); twice<<<1, 1>>>(x);
         }",
    );
    sandbox.pin_archive();
    let mirror = include_str!("../../../../recipes/pins/mirror.toml");
    sandbox.append(PINS, &mirror[mirror.find("[sdks.engines]").unwrap()..]);
    sandbox
}

pub fn run(sandbox: &Sandbox, line: &str) -> Ran {
    Ran::of(with_callers_cache(&mut sandbox.command(line)))
}

#[test]
#[ignore = "a real build"]
fn a_small_hip_project() {
    let sandbox = project();
    run(&sandbox, "release tiny --gpu gfx110X --install-tools")
        .exits(1)
        .says("kernels for gfx1103");
    run(&sandbox, "release tiny --gpu gfx1100").exits(0).says("native, in a bare Debian root");
    run(&sandbox, "audit dist/tiny/v1.0/tiny-v1.0-gfx1100.tar.gz --gpu gfx1101")
        .exits(1)
        .says("error[gpu-code] bin/libtiny-hip.so");
}

#[test]
#[ignore = "a real build"]
fn both_kinds_of_archive_are_made_of_code_that_other_jobs_compiled() {
    let sandbox = project();
    sandbox.edit(RECIPE, "bundled = true", "bundled = true, device-targets = ['tiny-hip']");
    for isa in ["gfx908", "gfx1100"] {
        let compile = format!("compile tiny --gpu {isa} --device-code {isa} --install-tools");
        run(&sandbox, &compile).exits(0).says("2 compiled, 0 reused");
        sandbox.sh(&format!("mkdir -p code; cp -r {isa}/* code"));
    }
    // Each has a build tree of its own, as on another machine.
    let release = |work: &str, arguments: &str| {
        run(
            &sandbox,
            &format!("release tiny --work '{}' --out {work} {arguments}", sandbox.path(work)),
        )
        .exits(0)
    };
    release("family", "--gpu gfx1100 --device-code code").says("0 compiled, 2 reused");
    sandbox.edit(RECIPE, "bundled = true", "bundled = false");
    release("joined", "--gpu gfx908 --gpu gfx1100 --device-code code").says("0 compiled, 4 reused");
    release("scratch", "--gpu gfx908 --gpu gfx1100").says("4 compiled, 0 reused");
    sandbox.sh("cmp joined/tiny/v1.0/*.tar.gz scratch/tiny/v1.0/*.tar.gz");
}
