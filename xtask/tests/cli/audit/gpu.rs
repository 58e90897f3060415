use crate::support::Sandbox;
use crate::support::bundle::{ORIGIN, function};
use crate::support::gpu::{
    code_object, compressed, fat_binary, hip_code, message_pack, section, zlib,
};

#[test]
fn every_fat_binary_covers_every_isa() {
    let sandbox = Sandbox::bundle();
    sandbox.is_broken("b --gpu gfx120X", "gpu-code", "no GPU code");
    let (both, one) = (fat_binary(&["gfx1200", "gfx1201"]), fat_binary(&["gfx1200"]));
    let with =
        |pieces: &[Vec<u8>]| sandbox.library("b/libgpu.so", &section(".hip_fatbin", pieces), "");
    with(&[
        both.clone(),
        compressed(&both, 2),
        compressed(&both, 3),
        fat_binary(&["gfx12-generic"]),
    ]);
    sandbox.is_sound("b --gpu GFX120x");
    for short in [one.clone(), compressed(&one, 2), compressed(&one, 3)] {
        with(&[both.clone(), short]);
        sandbox.is_broken("b --gpu gfx120X", "gpu-code", "gfx1201 in libgpu.so (1 of 2");
        sandbox.is_sound("b --gpu gfx1200");
    }
    with(&[fat_binary(&["gfx90a:xnack+"])]);
    sandbox.is_broken("b --gpu gfx90a", "gpu-code", "gfx90a:xnack+");
    with(&[[&both[..both.len() - 64], &code_object("gfx1100")].concat()]);
    sandbox.is_broken("b --gpu gfx120X", "gpu-code", "gfx1201");
    with(&[compressed(&both, 3)[..60].to_vec()]);
    sandbox.is_broken("b", "integrity", "damaged GPU code");
    sandbox.run("audit b --gpu gfx9999").exits(2).says("gfx1201");
}

#[test]
fn vendor_code_does_not_make_an_engine_a_gpu_build() {
    let sandbox = Sandbox::bundle();
    sandbox.library("b/librocsolver.so.0", &hip_code(&["gfx1151"]), "");
    sandbox.is_sound("b --gpu gfx1151");
    sandbox.library("b/libggml-base.so.0", "", "");
    sandbox.is_broken("b --gpu gfx1151", "gpu-code", "the engine has no GPU code");
}

#[test]
fn kernel_packs_resolve_from_the_librarys_folder() {
    let sandbox = Sandbox::bundle();
    let reference = message_pack("kpack_search_paths", "../.kpack/blas_@GFXARCH@.kpack");
    sandbox.library("b/bin/libblas.so", &section(".rocm_kpack_ref", &[reference]), "");
    sandbox.write("b/bin/.kpack/blas_gfx1151.kpack", "KPAK");
    sandbox.is_broken("b --gpu gfx1151", "kernel-packs", "../.kpack/blas_gfx1151.kpack");
    sandbox.sh("mv b/bin/.kpack b");
    sandbox.is_sound("b --gpu gfx1151");
    sandbox.is_broken("b --gpu gfx1150", "kernel-packs", "gfx1150");
}

#[test]
fn kernel_data_is_whole_and_where_the_library_reads_it() {
    let sandbox = Sandbox::bundle();
    for (name, folder) in
        [("rocblas", "rocblas/library"), ("hipblaslt", "hipblaslt/library/gfx1151")]
    {
        sandbox.library(&format!("b/lib{name}.so.1"), &hip_code(&["gfx1151", "gfx1030"]), "");
        sandbox.kernel_data(&format!("b/{folder}"), "gfx1151");
    }
    let index = "b/hipblaslt/library/gfx1151/TensileLibrary_lazy_gfx1151.dat";
    sandbox.write(&format!("{index}.zlib"), zlib(&std::fs::read(sandbox.path(index)).unwrap()));
    sandbox.sh(&format!("rm {index}"));
    sandbox.kernel_data("b/rocblas/library", "gfx1030");
    sandbox.is_sound("b --gpu gfx1151 --gpu gfx1030");
    for (damage, text) in [
        ("rm rocblas/library/*lazy_gfx1151*", "gfx1151 has no TensileLibrary_lazy_gfx1151.dat"),
        ("truncate -s 9 rocblas/library/*lazy_gfx1151*", "damaged"),
        ("truncate -s 0 rocblas/library/*1151.co", "empty"),
        ("rm hipblaslt/library/gfx1151/*.co", "the code object of TensileLibrary_Type_SS_gfx1151"),
        ("rm rocblas/library/*SS_gfx1151.dat", "TensileLibrary_Type_SS_gfx1151.dat"),
        ("mkdir lib; mv rocblas lib", "rocBLAS reads its kernels from rocblas/library"),
    ] {
        sandbox.sh(&format!("rm -rf c; cp -a b c; cd c; {damage}"));
        sandbox.is_broken("c --gpu gfx1151", "kernel-data", text);
    }
}

#[test]
fn what_the_runtime_opens_is_within_its_reach() {
    let sandbox = Sandbox::bundle();
    let opens =
        "#include <dlfcn.h>\nvoid *start(void) { return dlopen(\"libamd_comgr.so.3\", 2); }";
    sandbox.library("b/libamdhip64.so.7", opens, ORIGIN);
    sandbox.library("b/libamd_comgr.so.2", "", "");
    sandbox.is_broken("b", "run-time-files", "libamd_comgr.so.3");
    sandbox.library("b/libamd_comgr.so.3", &function("compile", &["llvm_gone"]), "");
    sandbox.is_broken("b", "symbols", "llvm_gone");
    sandbox.library("b/libamd_comgr.so.3", "", "");
    sandbox.is_sound("b");
    sandbox.library("b/libamdhip64.so.7", opens, "");
    sandbox.is_broken("b", "run-time-files", "libamd_comgr.so.3");
}

#[test]
fn with_no_claim_kernel_data_is_needed_for_the_engines_isas() {
    let sandbox = Sandbox::bundle();
    sandbox.library("b/librocblas.so.5", &hip_code(&["gfx1030", "gfx1200", "gfx1201"]), "");
    sandbox.is_warned("b", "kernel-data", "missing or empty");
    sandbox.library("b/libggml-hip.so", &hip_code(&["gfx1200", "gfx1201"]), "");
    sandbox.is_broken("b", "kernel-data", "gfx1200 has no");
    sandbox.kernel_data("b/rocblas/library", "gfx1200");
    sandbox.is_warned("b", "kernel-data", "gfx1201 has no");
    sandbox.kernel_data("b/rocblas/library", "gfx1201");
    sandbox.run("audit b").exits(0).never_says("[kernel-data]");
}
