//! The real vLLM, torch, Triton and clang.

use super::{release, with_callers_cache};
use crate::support::project::RECIPE;
use crate::support::python::{CLANG, SITE};
use crate::support::{PACKAGE, Ran, Sandbox};

#[test]
#[ignore = "a real build"]
fn the_gate_names_what_another_torch_lacks() {
    let sandbox = release("vllm-cuda");
    sandbox.sh(&format!(
        "mkdir b; cat dist/*/*/*.tar.gz | tar -xz --strip-components=1 -C b; rm -r b/{SITE}/torch b/{SITE}/torch-*
        pip3 install -q --no-compile --no-deps --python-version 3.12 --only-binary :all: --target other torch==2.9.1
        mv other/torch other/torch-* b/{SITE}"
    ));
    let findings = sandbox.findings("b --host-lib libcuda.so.1", "error");
    let mut undefined = findings
        .iter()
        .filter(|finding| finding["check"] == "symbols")
        .flat_map(|finding| finding["concerns"].as_array().unwrap());
    assert!(undefined.any(|pair| pair[0] == format!("{SITE}/vllm/_C.abi3.so")
        && pair[1].as_str().unwrap().starts_with("c10::")));
}

/// vLLM's `cpu` target clones oneDNN, so this takes `empty`, and patches in an extension.
#[test]
#[ignore = "a real build"]
fn the_sdist_is_built_against_the_bundled_torch() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp -rL '{PACKAGE}/recipes' .; cp '{PACKAGE}/tests/fixtures/vllm-empty.toml' recipes
        cp '{PACKAGE}/tests/fixtures/torch-extension.patch' recipes/patches"
    ));
    sandbox.edit(
        "recipes/pins/mirror.toml",
        "[sources.vllm]",
        "[sources.vllm]\npatches = ['torch-extension.patch']",
    );
    for line in [
        "lock --resolve vllm-empty --pins mirror",
        "release vllm-empty --pins mirror --install-tools",
    ] {
        Ran::of(with_callers_cache(&mut sandbox.command(line))).exits(0);
    }
    assert!(sandbox.sh("cat dist/*/*/qualification.json").contains("twice 72"));
}

/// The recipe's own smoke command, on Debian's clang behind a driver such as AMD ships.
#[test]
#[ignore = "needs clang"]
fn a_clang_that_lost_its_compiler_fails_gate_and_smoke() {
    let sandbox = Sandbox::tiny_python();
    let driver = r#"#include <stdio.h>
        #include <unistd.h>
        int main(int count, char **words) {
            char path[4096];
            snprintf(path, sizeof path, "%s-14", words[0]);
            return execv(words[0] = path, words);
        }"#;
    sandbox.compile(CLANG, driver, "");
    sandbox.sh(&format!(
        "cp -L /usr/lib/llvm-14/bin/clang {CLANG}-14; cd $(dirname {CLANG}); mkdir -p ../lib/clang/14.0.6
        cp -rL /usr/lib/llvm-14/lib/clang/14.0.6/include ../lib/clang/14.0.6"
    ));
    sandbox.edit(
        RECIPE,
        "programs = [",
        "host-libraries = ['libclang-cpp.so.14', 'libLLVM-14.so.1'], programs = [",
    );
    sandbox.edit(RECIPE, "commands = [", "# ");
    let recipe = include_str!("../../../../recipes/vllm-rocm.toml");
    // The recipe's other commands need vLLM.
    let header = "[[smoke.commands]]";
    let command = recipe.split(header).skip(1).find(|table| table.contains("the bundled compiler"));
    sandbox.append(RECIPE, &format!("{header}{}", command.unwrap()));
    sandbox.lock_wheels();
    sandbox.release().exits(0).says("Passed the bundled compiler");
    sandbox.edit(RECIPE, "\"engine/tests\"", "\"**/clang-14\"");
    sandbox.release().exits(1).says("only starts clang-14").says("FAILED the bundled compiler");
}

#[test]
#[ignore = "needs Triton"]
fn the_fix_ups_fit_the_real_triton() {
    let sandbox = Sandbox::tiny_python();
    sandbox.sh("pip3 download -q --no-deps --python-version 3.12 --only-binary :all: triton==3.6.0
        cd wheels/tiny-rocm; rm -r triton; unzip -q ../../triton-*.whl 'triton/backends/amd/driver.*' 'triton/backends/amd/include/*'");
    // The stand-in for the HIP runtime has no functions, so the helper gets as far as looking for one.
    sandbox.edit(RECIPE, "program = \"tiny-server\", expect = [\"helper opens libamdhip64.so\"]",
        "program = 'bundle-python', args = ['-c', '''\ntry:\n    import triton.backends.amd.hip_utils\nexcept RuntimeError as error:\n    print(error)'''], expect = [\"cannot query 'hipDriverGetVersion' from libamdhip64.so\"]");
    sandbox.lock_wheels();
    sandbox.release().exits(0);
}

#[test]
#[ignore = "reads 9 GiB"]
fn a_file_over_8_gib_survives_a_split() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir b; truncate -s 9G b/größe; echo end >>b/größe");
    sandbox.run("pack b --out out/b.tar.gz --split 4MiB").exits(0);
    sandbox.sh("cat out/b.part*.tar.gz | tar -xzO b/größe | cmp - b/größe");
}
