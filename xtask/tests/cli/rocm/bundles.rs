use crate::support::project::{FOLDER, RECIPE};
use crate::support::{Sandbox, each};

const RELEASE: &str = "release tiny --rocm-path sdk";

#[test]
#[ignore = "needs CMake and unzip"]
fn a_bundle_has_its_closure_and_only_its_own_kernels() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.edit(RECIPE, ".tar.gz\"\ntop = \"tiny-{tag}\"", ".zip\"");
    sandbox.edit(RECIPE, "[deb]", "[deb]\npackage = 'tiny-{target}'");
    sandbox.run(RELEASE).exits(0);
    let listing = sandbox.sh(&format!(
        "unzip -qd x {FOLDER}/*gfx1151.zip; cd x; find . ! -type d ! -name '*tiny*' -printf '%P %l\n' | LC_ALL=C sort"
    ));
    let expected = [
        ".kpack/blas_lib_gfx1151.kpack",
        "bin/libamd_comgr.so.3",
        "bin/libamdhip64.so.7",
        "bin/librocblas.so.5 librocblas.so.5.4",
        "bin/librocblas.so.5.4",
        "bin/librocm_sysdeps_numa.so.1",
        "bin/rocblas/library/Kernels.so-000-gfx1151.hsaco",
        "bin/rocblas/library/TensileLibrary_Type_SS_gfx1151.co",
        "bin/rocblas/library/TensileLibrary_Type_SS_gfx1151.dat",
        "bin/rocblas/library/TensileLibrary_lazy_gfx1151.dat",
        "licenses/ROCm-Device-Libs/LICENSE",
        "licenses/numactl/LICENSE",
        "licenses/rocblas/LICENSE",
        "licenses/rocm-llvm/LICENSE",
        "licenses/tiny/LICENSE",
    ];
    assert_eq!(listing.lines().map(str::trim_end).collect::<Vec<_>>(), expected);
    sandbox.sh("cmp x/bin/libamd_comgr.so.3 sdk/lib/libamd_comgr.so.3; test $(stat -c %s x/bin/libamdhip64.so.7) = $(stat -c %s sdk/lib/libamdhip64.so.7)");
    // The real loader takes nothing from the SDK, even where it is offered.
    let loaded = sandbox.sh("LD_LIBRARY_PATH=sdk/lib ldd -r x/bin/libtiny-hip.so");
    assert!(
        loaded.contains("x/bin/librocm_sysdeps_numa.so.1")
            && !loaded.contains("sdk/")
            && !loaded.contains("undefined"),
        "{loaded}"
    );
    assert_eq!(sandbox.sh(&format!("dpkg-deb -f {FOLDER}/*gfx120x*.deb Package")), "tiny-gfx120x");

    let second_family = sandbox.sh("grep Building cache/v1/builds/*/build.log");
    assert!(
        second_family.lines().count() == 1 && second_family.contains("gfx1200+gfx1201.c"),
        "{second_family}"
    );
}

#[test]
#[ignore = "needs CMake"]
fn what_the_sdk_lacks_withholds_the_manifest() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.sh("rm sdk/.kpack/*gfx1201* sdk/lib/libamd_comgr*");
    let ran = sandbox.run(&format!("{RELEASE} --gpu gfx1201")).exits(1);
    ran.says("error[kernel-packs]").says("libamd_comgr").says("no manifest");
}

#[test]
#[ignore = "needs CMake"]
fn a_thin_archive_has_every_isa_and_is_held_to_its_sdk() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.edit(RECIPE, "bundled = true", "bundled = false");
    sandbox.run(RELEASE).exits(0);
    let manifest = sandbox.json(&format!("{FOLDER}/manifest.json"));
    assert_eq!(each(&manifest["assets"], "name"), ["tiny-v1.0-all.tar.gz"]);
    assert_eq!(manifest["assets"][0]["isas"], serde_json::json!(crate::support::rocm::ISAS));
    assert_eq!([&manifest["partial"], &manifest["assets"][0]["needs_rocm"]], [false, true]);
    assert_eq!(
        sandbox.sh(&format!("tar -tf {FOLDER}/*.tar.gz | grep -c -e roc -e amd || true")),
        "0"
    );

    sandbox.sh("rm -r cache/v1/jobs; cp -p sdk/lib/librocblas.so.5.4 old");
    sandbox.library("sdk/lib/librocblas.so.5.4", "int other;", "");
    sandbox.sh("touch -r old sdk/lib/librocblas.so.5.4");
    sandbox.run(RELEASE).exits(1).says("undefined in bin/libtiny-hip.so: gemm");
}

#[test]
#[ignore = "needs CMake"]
fn on_a_device_the_work_must_name_its_gpu() {
    let sandbox = Sandbox::tiny_rocm();
    let test = "[smoke.on-device]\ndevice = 'using (ROCm0)'\nproof = []
        command = { name = 'work', program = 'tiny-cli', args = ['12'], expect = ['sum 3 3'] }";
    sandbox.append(RECIPE, test);
    let on_device = || {
        sandbox.run(&format!("{RELEASE} --gpu gfx1151")).exits(0);
        sandbox
            .write("sys/class/kfd/kfd/topology/nodes/1/properties", "gfx_target_version 110501\n");
        let mut smoke = sandbox.command(&format!("smoke {FOLDER} --on-device"));
        crate::support::Ran::of(smoke.env("CROSSDOCK_SYSFS", "sys"))
    };
    on_device().exits(1).says("fell back to the CPU");
    sandbox.edit(RECIPE, "using (ROCm0)", "(sum) 3");
    on_device().exits(0).says("on sum, ");
}

#[test]
#[ignore = "needs CMake"]
fn a_family_with_an_sdk_of_its_own_compiles_only_the_backend() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.cut("--gpu gfx1151");
    sandbox.sh("cp -a sdk other");
    sandbox.run("release tiny --rocm-path other --gpu gfx120X").exits(0);
    assert_eq!(
        sandbox.sh("grep -ho 'Building.*' cache/v1/builds/*/build.log"),
        "Building C object CMakeFiles/tiny-hip.dir/gfx1200+gfx1201.c.o"
    );
}

#[test]
#[ignore = "needs CMake"]
fn the_compiler_gets_each_flag_of_the_sdk_as_one_word_and_then_the_recipes() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.append("upstream/extra.cmake", "\nmessage(STATUS \"flags ${CMAKE_HIP_FLAGS}\")");
    sandbox.pin_archive();
    sandbox.pin_sdk("'installed'");
    let words = || {
        sandbox.sh("rm -rf cache");
        sandbox.cut("--gpu gfx1151");
        sandbox.sh(r#"eval "set -- $(sed -n 's/^-- flags //p' cache/v1/builds/*/build.log)"
            printf '%s\n' "$@""#)
    };
    let (of_sdk, sdk) = (words(), sandbox.path("sdk"));
    assert!(of_sdk.starts_with(&format!("--rocm-path={sdk}\n")), "{of_sdk}");
    assert!(
        of_sdk.ends_with(&format!("\n-fno-offload-lto\n-ffile-prefix-map={sdk}/=")),
        "{of_sdk}"
    );
    sandbox.edit(RECIPE, "[cmake]", "[cmake]\nCMAKE_HIP_FLAGS = '-DOURS'");
    assert_eq!(words(), format!("{of_sdk}\n-DOURS"));
}
