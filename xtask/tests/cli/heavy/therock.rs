//! Real compilers and the real HIP runtime, in TheRock's layout and from a server like AMD's.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::hip::{project, run};
use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::{Daemon, PACKAGE, Sandbox, each};

/// Kept between runs.
pub const FILES: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/therock");

pub const PIN: &str = "version = '7.2.4'\nglibc = '2.43'\nlicenses-from = 'bookworm'\nfrom.therock = {}
    runtime = { suite = 'forky', packages = ['libatomic1', 'libc6-dev', 'libstdc++6', 'zlib1g'], allow-expired = true }";

/// Serves a tarball for gfx1151 and one for gfx120X, and points the sandbox's policy at them.
/// `options` are those that the SDK's clang takes by default.
pub fn serve(sandbox: &Sandbox, llvm_major: u32, options: &str) -> Daemon {
    let tarballs = format!("tarballs-{llvm_major}{options}");
    sandbox.sh(&format!(
        r#"bash '{PACKAGE}/tests/fixtures/therock.sh' '{FILES}' {llvm_major}
        cd '{FILES}'; exec 9>lock; flock 9; [ ! -d {tarballs} ] || exit 0
        rm -rf new; mkdir new; cp -al sdk-{llvm_major} new/sdk
        sed -i '$a \ {options}' new/sdk/lib/llvm/bin/rocm.cfg
        pack() {{ tar -C new/sdk --exclude="./lib/rocblas/library/$2" -c . | gzip -1 >"new/therock-dist-linux-$1-7.2.4.tar.gz"; }}
        pack gfx1151 'gfx120?'; pack gfx120X-all gfx1151
        rm -r new/sdk; mv new {tarballs}"#
    ));
    let mut server = sandbox.program("python3");
    server.args(["-um", "http.server", "--bind=127.0.0.1", "--directory", FILES, "0"]);
    let mut server = Daemon(server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let greeting =
        BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let url = greeting.split(['(', ')']).nth(1).unwrap();
    let policy = include_str!("../../../../recipes/policy/rocm.toml");
    let line = format!(
        "[[lines]]\nfrom = '7.2'\nbelow = '7.3'\nwheels = '{url}index/'
        tarball = '{url}{tarballs}/therock-dist-{{os}}-{{family}}-{{version}}.tar.gz'"
    );
    sandbox.write("recipes/policy/rocm.toml", format!("{policy}\n{line}\n"));
    server
}

/// As CI does it: a job for each ISA, a job for each family, and a merge. Returns the store.
fn from_lock_to_merge(llvm_major: u32, options: &str) -> Sandbox {
    let sandbox = project();
    let _server = serve(&sandbox, llvm_major, options);
    let pins = sandbox.read(PINS);
    sandbox.write(PINS, format!("{}[sdks.engines]\n{PIN}\n", pins.split("[sdks").next().unwrap()));
    sandbox.edit(RECIPE, "bundled = true", "bundled = true, device-targets = ['tiny-hip']");
    run(&sandbox, "release tiny").exits(2).says("unresolved");
    run(&sandbox, "lock --resolve").exits(0).says("linux-gfx1151").says("linux-gfx120X-all");

    for isa in ["gfx1151", "gfx1200", "gfx1201"] {
        let compile = format!("compile tiny --gpu {isa} --device-code code --install-tools");
        run(&sandbox, &compile).exits(0).says("2 compiled, 0 reused");
    }
    let release = |job: &str, gpu: &str| {
        let work = sandbox.path(&format!("work/{job}"));
        run(
            &sandbox,
            &format!("release tiny --gpu {gpu} --device-code code --work '{work}' --out {job}"),
        )
        .exits(0)
        .never_says("may lack the licence")
    };
    release("jobs/a", "gfx1151").says("0 compiled, 2 reused");
    release("jobs/b", "gfx120X").says("0 compiled, 4 reused").says("in a bare Debian root");
    sandbox.run("merge jobs --out dist").exits(0);
    sandbox.run(&format!("verify {FOLDER}")).exits(0);
    let manifest = sandbox.json(&format!("{FOLDER}/manifest.json"));
    assert_eq!(manifest["partial"], false);
    assert_eq!(each(&manifest["assets"], "target"), ["gfx1151", "gfx120X"]);
    assert_eq!(manifest["tools"]["tiny-linux-gfx120X"]["rocm/llvm"], llvm_major.to_string());

    sandbox.sh(&format!("mkdir x; tar -xf {FOLDER}/*gfx120X.tar.gz --strip-components=1 -C x"));
    assert_eq!(sandbox.list("x/bin/rocblas/library"), ["gfx1200", "gfx1201"]);
    sandbox.run("audit x --gpu gfx1151").exits(1).says("error[gpu-code] bin/libtiny-hip.so");
    let numactl = sandbox.read("x/licenses/numactl/LICENSE");
    assert!(numactl.contains("Its source code is at") && numactl.contains("LESSER GENERAL"));
    let licenses = sandbox.list("x/licenses").join(" ");
    assert_eq!(
        licenses,
        "amd_comgr elfutils hip hsakmt libdrm llvm ncurses numactl rocblas rocm-device-libs rocr tiny zlib zstd"
    );

    // A thin archive for one family takes that family's tarball: there is no other.
    sandbox.edit(RECIPE, "bundled = true", "bundled = false");
    sandbox.edit(RECIPE, "['gfx1151', 'gfx120X']", "['gfx120X']");
    release("thin", "gfx120X").says("0 compiled, 4 reused");
    sandbox
}

/// An entry of the store starts with a digest.
fn stores_machine_code(sandbox: &Sandbox) -> bool {
    let entry = sandbox.path("code/gfx1151").join(&sandbox.list("code/gfx1151")[0]);
    std::fs::read(entry).unwrap()[32..].starts_with(b"\x7fELF")
}

#[test]
#[ignore = "a real build"]
fn clang_22() {
    assert!(stores_machine_code(&from_lock_to_merge(22, "")));
}

#[test]
#[ignore = "a real build"]
fn clang_22_with_the_new_offload_driver_stores_only_bitcode() {
    assert!(!stores_machine_code(&from_lock_to_merge(22, "--offload-new-driver")));
}

/// As in ROCm 10.1, its default is the new driver with LTO. It names the ISA only in the triple.
#[test]
#[ignore = "a real build"]
fn clang_24() {
    assert!(stores_machine_code(&from_lock_to_merge(24, "")));
}

/// ggml passes `_mm_prefetch` a pointer to a block, and for Windows clang declares it as MSVC does.
#[test]
#[ignore = "needs a recent clang"]
fn the_flags_for_windows_let_clang_compile_ggmls_prefetch() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("bash '{PACKAGE}/tests/fixtures/therock.sh' '{FILES}' 22"));
    sandbox.write(
        "dot.c",
        "#include <immintrin.h>\nstruct block { char values[18]; };
        void dot(const struct block *x) { _mm_prefetch(&x[1], _MM_HINT_T0); }",
    );
    let compile = |flags: &str| {
        let clang = format!("'{FILES}/sdk-22/lib/llvm/bin/clang' --target=x86_64-pc-windows-msvc");
        sandbox.try_sh(&format!("{clang} -ffreestanding -msse4.2 -c dot.c {flags}"))
    };
    compile("").exits(1).says("incompatible pointer types");
    for recipe in ["llama-rocm", "llama-rocm-thin", "whisper-rocm"] {
        let plan = sandbox.run(&format!("plan {recipe} --os windows --json")).exits(0).json();
        compile(plan["releases"][0]["jobs"][0]["cmake"]["CMAKE_C_FLAGS"].as_str().unwrap())
            .exits(0);
    }
}
