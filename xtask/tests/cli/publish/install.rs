use crate::support::project::RECIPE;
use crate::support::{Ran, Sandbox};

const INSTALL: &str = "install tiny --from dir:store --into 'my engine'";

/// With the made-up /sys of the sandbox, and no ROCm but its own.
fn run(sandbox: &Sandbox, line: &str) -> Ran {
    Ran::of(sandbox.command(line).env("CROSSDOCK_SYSFS", "sys").env("ROCM_PATH", "sdk"))
}

fn plug_in(sandbox: &Sandbox, node: usize, version: u32) {
    let path = format!("sys/class/kfd/kfd/topology/nodes/{node}/properties");
    sandbox.write(&path, format!("simd_count 4\ngfx_target_version {version}\n"));
}

fn publish(sandbox: &Sandbox, arguments: &str) {
    sandbox
        .run(&format!("publish {} --to dir:store --allow-partial", sandbox.cut(arguments)))
        .exits(0);
}

#[test]
fn the_gpu_comes_from_the_kernel_then_from_rocms_own_tools() {
    let sandbox = Sandbox::new();
    let target = |recipe: &str| {
        run(&sandbox, &format!("resolve {recipe} --gpu auto --json")).exits(0).json()["target"]
            .clone()
    };
    sandbox.script("decoys/rocminfo", "echo Name: gfx908");
    let mut with_decoy = sandbox.command("resolve llama-rocm --gpu auto --rocm-path .");
    Ran::of(with_decoy.env("PATH", sandbox.path("decoys")).env("CROSSDOCK_SYSFS", "sys"))
        .exits(2)
        .says("--gpu");
    sandbox.script("sdk/bin/rocminfo", "echo '  Name: gfx1036'; echo '  Name: gfx1101'; echo '  Name: amdgcn-amd-amdhsa--gfx11-generic'");
    assert_eq!(target("llama-rocm"), "gfx110X");
    sandbox.script("sdk/bin/amd-smi", "echo '    TARGET_GRAPHICS_VERSION: gfx942'");
    assert_eq!(target("llama-rocm"), "gfx942");
    sandbox.write("sys/firmware/devicetree/base/compatible", "radxa,dragon-q6a\0qcom,qcm6490\0");
    assert_eq!(target("llama-adreno"), "arm64");
    for (node, version, expected) in
        [(1, 110501, "gfx1151"), (0, 0, "gfx1151"), (2, 90010, "gfx90a")]
    {
        plug_in(&sandbox, node, version);
        assert_eq!(target("llama-rocm"), expected);
    }
}

#[test]
#[ignore = "needs CMake and Ninja"]
fn an_install_takes_the_latest_release_that_serves_the_machine() {
    let sandbox = Sandbox::tiny_split();
    let state = |arguments: &str| {
        run(&sandbox, &format!("status 'my engine' --json {arguments}")).json()["state"].clone()
    };
    assert_eq!(state(""), "not_installed");
    publish(&sandbox, "");
    run(&sandbox, INSTALL).exits(2).says("no GPU was found");
    plug_in(&sandbox, 1, 110501);
    run(&sandbox, INSTALL).exits(0).says("v1.0 for gfx1151");
    sandbox.sh("'my engine/bin/tiny-cli'; echo mine >'my engine/bin/model.gguf'");
    run(&sandbox, INSTALL).exits(0).says("already");
    assert_eq!(
        [state(""), state("--gpu gfx1201"), state("--tag v2")],
        ["installed", "update_required", "update_required"]
    );

    sandbox.revise();
    publish(&sandbox, "--gpu gfx1151");
    sandbox.write("store/tiny/v3/qualification.json", "{}");
    assert_eq!(state(""), "update_available");
    run(&sandbox, INSTALL).exits(0).says("v1.0-r2 for gfx1151");
    plug_in(&sandbox, 2, 120001);
    run(&sandbox, "status 'my engine'").exits(1).says("update required");
    run(&sandbox, INSTALL).exits(0).says("v1.0 for gfx120X");
    assert_eq!(
        sandbox.list("my engine/.kpack"),
        ["blas_lib_gfx1200.kpack", "blas_lib_gfx1201.kpack"]
    );
    assert_eq!(sandbox.read("my engine/bin/model.gguf"), "mine\n");

    sandbox.sh("rm 'my engine/bin/tiny-cli' store/tiny/v1.0-r2/*.part02-*");
    assert_eq!(state(""), "update_required");
    run(&sandbox, &format!("{INSTALL} --gpu gfx1151")).exits(1).says("part02");
    run(&sandbox, &format!("{INSTALL} --gpu gfx1151 --tag v1.0")).exits(0).says("v1.0 for gfx1151");
    run(&sandbox, &format!("{INSTALL} --gpu gfx908")).exits(1).says("has only");
    run(&sandbox, "install tiny --from dir:store --into upstream").exits(2).says("not an install");
}

#[test]
#[ignore = "needs CMake, Ninja and gpg"]
fn a_release_that_fails_a_check_leaves_the_old_install() {
    let sandbox = Sandbox::tiny_split();
    sandbox.make_key("ours");
    sandbox.make_key("theirs");
    publish(&sandbox, "--key ours.secret");
    let install = || run(&sandbox, &format!("{INSTALL} --gpu gfx1151 --key ours.public"));
    install().exits(0);
    sandbox.revise();
    publish(&sandbox, "--key ours.secret");
    sandbox.cut("--key theirs.secret --out forged");
    sandbox.sh("cp -a 'my engine' before");
    for (harm, message) in [
        (
            "printf x | dd of=$(echo *gfx1151.part02-*) seek=9 bs=1 conv=notrunc",
            "but the manifest says",
        ),
        ("echo >>manifest.json", "is not the one that SHA256SUMS lists"),
        ("rm SHA256SUMS.asc", "no valid signature"),
        ("cp ../../../forged/tiny/v1.0-r2/SHA256SUMS.asc .", "no valid signature"),
    ] {
        sandbox.sh(&format!("cd store/tiny/v1.0-r2; cp ../../../dist/tiny/v1.0-r2/* .; {harm}"));
        install().exits(1).says(message);
        sandbox.sh("diff -r before 'my engine'");
    }
}

#[test]
fn a_thin_archive_must_suit_the_installed_rocm() {
    let sandbox = Sandbox::fake_rocm();
    sandbox.edit(RECIPE, "bundled = true", "bundled = false");
    sandbox.write("sdk/.info/version", "10.1.0");
    sandbox.publish_fake("v1.0", "");
    let install = format!("{INSTALL} --gpu gfx1200");
    run(&sandbox, &format!("{install} --rocm 7.14")).exits(1).says("no release");
    run(&sandbox, &install).exits(0);
    sandbox.write("sdk/.info/version", "10.2.0");
    run(&sandbox, "status 'my engine'").exits(1).says("update required");
}
