//! Real engines, from the mirror pins. `cargo xtask test --heavy` runs these.

mod amd_gpu;
mod debian;
mod hip;
mod lemonade;
mod model;
mod new_user;
mod packager;
mod simulators;
mod therock;
mod vllm;
mod web_ui;
mod windows;

use std::process::Command;

use crate::support::python::SITE;
use crate::support::{PACKAGE, Ran, Sandbox, each};

/// So that a second run takes seconds.
fn with_callers_cache(command: &mut Command) -> &mut Command {
    command.env("CROSSDOCK_CACHE", std::env::var_os("CROSSDOCK_CACHE").unwrap_or_default())
}

/// Downloads a source tarball of Debian's forky into `recipes/`, with an apt of its own.
fn debian_source(sandbox: &Sandbox, package: &str) {
    sandbox.sh(&[r#"mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
        mkdir -p apt/lists/partial; echo "deb-src $mirror forky main" >apt/sources.list
        apt() { apt-get -o Dir::Etc::SourceList="$top/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$top/lists" \
                  -o Dir::Cache="$top" -o Acquire::Check-Valid-Until=false "$@"; }
        top=$PWD/apt; apt update; cd recipes; apt source --download-only --tar-only "#, package].concat());
}

fn release(arguments: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut command =
        sandbox.command(&format!("release {arguments} --pins mirror --install-tools"));
    let folder = Ran::of(with_callers_cache(&mut command)).exits(0).stdout.trim().to_owned();
    sandbox.run(&format!("verify {folder}")).exits(0);
    let report = sandbox.json(&format!("{folder}/qualification.json"));
    assert!(
        each(&report["assets"][0]["smoke"], "status").iter().all(|status| *status == "passed"),
        "{report}"
    );
    sandbox
}

/// `smoke --mutate` exits 0 only if the models catch nine tenths of each kind of fault.
fn catches_planted_faults(arguments: &str) {
    let sandbox = Sandbox::new();
    hip::run(&sandbox, &format!("release {arguments} --install-tools")).exits(0);
    let ran = hip::run(&sandbox, "smoke dist --mutate");
    println!("{}{}", ran.stderr, ran.stdout);
    ran.exits(0);
}

#[test]
#[ignore = "a real build"]
fn adreno() {
    let driver = "Package: qcom-adreno-opencl-midstream\nVersion: 1\nArchitecture: arm64\n";
    for recipe in ["whisper-adreno", "llama-adreno"] {
        let sandbox = release(recipe);
        sandbox.write("driver/DEBIAN/control", driver);
        // apt must find all that the package depends on, but for the vendor's driver.
        sandbox.sh(r#"lintian --fail-on error,warning  dist/*/*/*.deb
            dpkg-deb --build driver; cp dist/*/*/*-adreno_*.deb ours.deb
            for suite in bookworm trixie; do
                mmdebstrap --dry-run --mode=chrootless --variant=custom --arch=arm64 \
                    --include=./driver.deb --include=./ours.deb $suite /dev/null
            done"#);
    }
}

#[test]
#[ignore = "a real build"]
fn cpu() {
    for recipe in ["whisper-cpu", "llama-cpu"] {
        release(recipe).sh("lintian --fail-on error,warning  dist/*/*/*.deb");
    }
}

#[test]
#[ignore = "a real build"]
fn vulkan() {
    for recipe in ["whisper-vulkan", "llama-vulkan"] {
        let sandbox = release(recipe);
        sandbox.sh("lintian --fail-on error,warning dist/*/*/*.deb");
        let runs = sandbox.sh("jq -r '.gpu_runs[].evidence' dist/*/*/qualification.json");
        assert_eq!(runs, "simulated");
    }
}

/// The built-in recipe, with all of vLLM's HIP sources, against a stand-in for AMD's torch.
#[test]
#[ignore = "a real build"]
fn vllm_rocm() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("cp -rL '{PACKAGE}/recipes' ."));
    let _server = therock::serve(&sandbox, 22, "");
    sandbox.sh(&format!("python3 '{PACKAGE}/tests/fixtures/amd_index.py' '{}'", therock::FILES));
    sandbox.write(
        "recipes/pins/test.toml",
        format!(
            "schema = 1\nextends = 'mirror'\nunavailable = {{}}\n[sdks.vllm]\n{}\n",
            therock::PIN
        ),
    );
    // The stand-in is a third of the size of AMD's wheels.
    sandbox.edit("recipes/vllm-rocm.toml", "disk = \"45GiB\"", "disk = '15GiB'");
    sandbox.edit("recipes/shared/vllm.toml", "1900MiB", "500MiB");
    let run = |command: &str| {
        hip::run(&sandbox, &format!("{command} vllm-rocm --pins test --gpu gfx1151"))
    };
    run("lock --resolve").exits(0);
    let lock = sandbox.read("recipes/locks/test/vllm-rocm-linux-gfx1151.txt");
    let sdist = sandbox.sha256(&format!("{}/index/rocm/rocm-7.2.4.tar.gz", therock::FILES));
    assert!(lock.contains(&format!("\nrocm==7.2.4 --hash=sha256:{sdist}\n")), "{lock}");

    let released = run("release --install-tools").exits(0);
    println!("{}", released.stderr);
    let folder = released.stdout.trim();
    sandbox.run(&format!("verify {folder}")).exits(0);
    let manifest = sandbox.json(&format!("{folder}/manifest.json"));
    assert!(manifest["assets"][0]["parts"].as_array().unwrap().len() > 1);
    let report = sandbox.json(&format!("{folder}/qualification.json"));
    let smoke = &report["assets"][0]["smoke"];
    assert!(each(smoke, "status").iter().all(|status| *status == "passed"), "{smoke}");
    // The smoke test ran in a bare root, in a folder other than the build's.
    for seen in ["_C.paged_attention_v1", "_rocm_C.paged_attention", "tilelang 0."] {
        assert!(each(smoke, "detail").concat().contains(seen), "{smoke}");
    }
    println!("{}", report["gpu_runs"]);
    assert_eq!(each(&report["gpu_runs"], "evidence"), ["loaded"]);
    sandbox.run(&format!("publish {folder} --to dir:store")).exits(1).says("torch is a stand-in");

    sandbox.sh(&format!("mkdir x; cat {folder}/*.tar.gz | tar -xz --strip-components=1 -C x"));
    for name in ["_C", "_C_stable_libtorch", "_moe_C", "_rocm_C"] {
        let sections =
            sandbox.sh(&format!("readelf --wide --sections x/{SITE}/vllm/{name}.abi3.so"));
        assert!(sections.contains(".hip_fatbin") && !sections.contains(".debug_info"), "{name}");
    }
    sandbox.run("audit x --gpu gfx1201").exits(1).says("vllm/_rocm_C.abi3.so");
    let licenses = sandbox.read(&format!("x/{SITE}/rocm-7.2.4.dist-info/licenses/ROCM-LICENSES"));
    assert!(licenses.contains("== rocblas ==") && licenses.contains("== numactl =="));
}
