//! Getting an SDK, and refusing the wrong one before the build.

use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::{Ran, Sandbox};

const RELEASE: &str = "release tiny --gpu gfx120X";
const TARBALL: &str = "/therock-dist-linux-gfx120X-all-10.1.0.tar.gz";

#[test]
#[ignore = "needs CMake"]
fn a_tarball_is_resolved_resumed_and_checked() {
    let sandbox = Sandbox::tiny_rocm();
    let server = sandbox.serve_sdk();
    let tarball = std::fs::read(sandbox.path("sdk.tar.gz")).unwrap();
    sandbox.run(RELEASE).exits(2).says("unresolved");
    sandbox.run("lock --resolve").exits(0).says(&sandbox.sha256("sdk.tar.gz"));
    assert_eq!(sandbox.sh("find cache -type f -size +0"), "", "only the digests are kept");

    server.serve(TARBALL, "another tarball");
    sandbox.run(RELEASE).exits(1).says("but the pin says");

    let half = tarball.len() / 2 + 1;
    server.serve(TARBALL, tarball);
    server.state().cut_after = Some(half);
    sandbox.run(RELEASE).exits(0);
    assert_eq!(server.state().requests.last().unwrap(), &(TARBALL.to_owned(), half));
    let tools = &sandbox.json(&format!("{FOLDER}/manifest.json"))["tools"]["tiny-linux-gfx120X"];
    assert_eq!([&tools["rocm"], &tools["rocm/llvm"]], ["10.1.0", "31"]);
}

#[test]
#[ignore = "needs CMake"]
fn tools_come_from_the_named_root_and_never_from_path() {
    let sandbox = Sandbox::tiny_rocm();
    for tool in ["hipcc", "hipconfig", "clang", "clang++", "opt", "rocminfo", "amd-smi"] {
        sandbox
            .script(&format!("decoys/{tool}"), &format!("touch '{}'", sandbox.path("decoy-ran")));
    }
    let decoys = format!("{}:/usr/bin:/bin", sandbox.path("decoys"));
    for (path, rocm_path, option) in
        [("/usr/bin:/bin", "sdk", ""), (&decoys, "decoys", "--rocm-path sdk")]
    {
        sandbox.sh("rm -rf calls cache/v1/jobs");
        let mut command = sandbox.command(&format!("{RELEASE} {option}"));
        Ran::of(command.env("PATH", path).env("ROCM_PATH", rocm_path)).exits(0);
        let calls = sandbox.read("calls");
        assert!(
            calls.contains("--offload-arch=gfx1201") && calls.contains("opt -passes=verify"),
            "{calls}"
        );
    }
    assert!(!sandbox.path("decoy-ran").exists());
}

#[test]
#[ignore = "needs CMake"]
fn an_unfit_sdk_is_refused_before_the_build() {
    let sandbox = Sandbox::tiny_rocm();
    for (damage, code, said) in [
        ("echo 7.14.0 >.info/version", 2, "is ROCm 7.14.0, but the pin `engines` says 10.1.0"),
        ("rm .info/version", 2, "does not state a ROCm version"),
        ("mv lib/llvm/lib/clang/31 lib/llvm/lib/clang/32", 2, "are for LLVM 32"),
        ("mkdir lib/llvm/lib/clang/22", 2, "must name one LLVM version"),
        ("rm lib/llvm/bin/clang++", 2, "no other compiler is tried"),
        ("echo 'echo Invalid record; exit 1' >>lib/llvm/bin/opt", 1, "Invalid record"),
        ("rm lib/rocblas/library/*gfx1200*", 1, "no rocBLAS kernels for gfx1200,"),
    ] {
        sandbox.sh(&format!("rm -rf copy; cp -a sdk copy; cd copy; {damage}"));
        sandbox
            .run(&format!("{RELEASE} --rocm-path copy"))
            .exits(code)
            .says(said)
            .never_says("Building");
    }
    sandbox.run(&format!("{RELEASE} --rocm-path nowhere")).exits(2).says("not a folder");
}

#[test]
#[ignore = "needs CMake"]
fn a_thin_job_takes_the_smallest_tarball_that_has_a_digest() {
    let sandbox = Sandbox::tiny_rocm();
    let _server = sandbox.serve_sdk();
    sandbox.edit(RECIPE, "bundled = true", "bundled = false, device-targets = ['tiny-hip']");
    let tarball = |gpus: &str| {
        let plan = sandbox.run(&format!("plan tiny {gpus} --json")).exits(0).json();
        assert_eq!(plan["releases"][0]["unresolved"], serde_json::json!([]));
        plan["releases"][0]["jobs"][0]["toolchain"]["rocm"]["from"]["therock"]["key"].clone()
    };
    sandbox.run("lock --resolve").exits(0);
    assert_eq!(tarball(""), "linux-multiarch");
    assert_eq!(tarball("--gpu gfx1151"), "linux-gfx1151");
    assert_eq!(tarball("--gpu gfx1200 --gpu gfx1201"), "linux-gfx120X-all");
    sandbox.edit(PINS, "linux-gfx1151", "linux-other");
    assert_eq!(tarball("--gpu gfx1151"), "linux-multiarch");
}

#[test]
#[ignore = "needs CMake and mmdebstrap"]
fn debian_gives_the_licence_texts_that_the_sdk_lacks() {
    let sandbox = Sandbox::tiny_rocm();
    let release = || sandbox.run(&format!("{RELEASE} --rocm-path sdk"));
    // As in TheRock.
    sandbox.sh("cd sdk/share/doc; rm -r rocm-llvm ROCm-Device-Libs numactl");
    release().exits(1).says("would lack the licence texts of llvm, rocm-device-libs, numactl");
    sandbox.append(PINS, "licenses-from = 'bookworm'");
    release().exits(0);
    let text = sandbox.sh(&format!("tar -xOf {FOLDER}/*.tar.gz --wildcards '*/numactl/LICENSE'"));
    assert!(text.starts_with("Its source code is at https://") && text.contains("LESSER GENERAL"));

    let policy = include_str!("../../../../recipes/policy/rocm.toml");
    sandbox.write("recipes/policy/rocm.toml", policy.replace("sysdeps_numa", "sysdeps_other"));
    release().exits(1).says("no licence text for librocm_sysdeps_numa.so.1");
}
