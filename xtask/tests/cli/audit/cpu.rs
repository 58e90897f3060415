//! Instructions above the promised CPU. qemu, with an older CPU, is the judge of each case.

use crate::support::Sandbox;
use crate::support::bundle::ORIGIN;

/// The compiler's flags choose its instructions.
const WORK: &str = "long rows[1024], seed = 5; float scale = 3, table[1024];
    __attribute__((noinline)) int work(void) {
        for (int i = 0; i < 1024; i++) { rows[i] = rows[i] * seed + i; table[i] = table[i] * scale + i; }
        return 0;
    }";
const HAS_AVX2: &str = "int has(void) { return __builtin_cpu_supports(\"avx2\"); }";

/// The audit of `b` has an error exactly if `b/server` dies on a Nehalem, which is x86-64-v2.
#[track_caller]
fn agrees_with_qemu(sandbox: &Sandbox, dies: bool) {
    let ran = sandbox.try_sh("ulimit -c 0; qemu-x86_64 -cpu Nehalem b/server || echo died");
    assert_eq!(ran.stdout.contains("died"), dies, "{}", ran.stderr);
    match dies {
        true => sandbox.is_broken("b --cpu x86-64-v2", "cpu", "x86-64-v3"),
        false => sandbox.is_sound("b --cpu x86-64-v2"),
    }
}

#[test]
#[ignore = "needs qemu"]
fn avx_is_an_error_unless_a_test_of_the_cpu_comes_first() {
    let sandbox = Sandbox::new();
    let kernel = WORK.replace("noinline", "noinline, target(\"arch=haswell\")");
    let clones = WORK.replace("noinline", "target_clones(\"avx2\", \"default\")");
    for (source, flags, dies) in [
        (format!("{WORK} int main() {{ return work(); }}"), "", false),
        (
            format!("{WORK} int main(int n) {{ return n < 2 && work(); }}"),
            "-march=haswell -s",
            true,
        ),
        (format!("{kernel} {HAS_AVX2} int main() {{ return has() && work(); }}"), "", false),
        (format!("{clones} int main() {{ return work(); }}"), "", false),
        // The test is there, and comes too late.
        (
            format!("{kernel} {HAS_AVX2} int main() {{ return work() && has(); }}"),
            "-no-pie -fno-pic",
            true,
        ),
        (
            format!(
                "{kernel} {HAS_AVX2} __attribute__((constructor)) static void first() {{ work(); }} int main() {{ return !has(); }}"
            ),
            "-fno-semantic-interposition",
            true,
        ),
        // A table in the code spells `vzeroupper`.
        (
            r#"int main() { return 0; } asm(".text; .byte 0xc5, 0xf8, 0x77");"#.to_owned(),
            "-fno-toplevel-reorder -fno-reorder-functions",
            false,
        ),
    ] {
        sandbox.compile("b/server", &source, &format!("-O3 {flags}"));
        agrees_with_qemu(&sandbox, dies);
    }

    sandbox.library("b/libwork.so", WORK, "-O3 -march=haswell");
    let linked = format!("b/libwork.so {ORIGIN}");
    sandbox.compile("b/server", "int main() { return work(); }", &linked);
    agrees_with_qemu(&sandbox, true);
    sandbox.is_sound("b");
    sandbox.is_broken("b/libwork.so --cpu v2", "cpu", "libwork.so");
    sandbox.compile(
        "b/server",
        &format!("{HAS_AVX2} int main() {{ return has() && work(); }}"),
        &linked,
    );
    agrees_with_qemu(&sandbox, false);

    // As ggml does, it reads only the CPU's name. And the program's test is for its audio code.
    let name = r#"const char *name(int i) { return i ? "/proc/cpuinfo" : "model name"; }"#;
    let many = String::from_iter(
        (0..25).map(|n| format!("float f{n}(float x) {{ return x * x + {n}; }}")),
    );
    sandbox.library("b/libwork.so", &format!("{WORK} {name} {many}"), "-O3 -march=haswell");
    sandbox.compile(
        "b/server",
        &format!("{HAS_AVX2} int main() {{ return has() + work(); }}"),
        &linked,
    );
    agrees_with_qemu(&sandbox, true);
}

#[test]
fn an_archive_promises_v3_and_one_variant_must_keep_the_promise() {
    let sandbox = Sandbox::bundle();
    let variant = |name: &str, level: &str| {
        let source = format!("{WORK} {HAS_AVX2} int ggml_backend_score(void) {{ return has(); }}");
        sandbox.library(
            &format!("b/libggml-cpu-{name}.so"),
            &source,
            &format!("-O3 -march={level}"),
        );
    };
    variant("skylakex", "skylake-avx512");
    sandbox.is_broken("b", "cpu", "none of these variants");
    sandbox.is_sound("b --cpu x86-64-v4");
    variant("haswell", "haswell");
    sandbox.is_sound("b");
    sandbox.run("audit b --cpu haswell").exits(2).says("x86-64-v2");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn arm_atomics_need_their_level_unless_libgcc_tests_for_them() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "int n; int fixed(float x) { return x * 32768; } int main(void) { return __atomic_fetch_add(&n, 1, __ATOMIC_ACQ_REL); }",
    );
    for (level, dies) in [("armv8-a", false), ("armv8.2-a", true)] {
        let said = sandbox.sh(&format!(
            "aarch64-linux-gnu-gcc -O2 -march={level} -o server a.c; ulimit -c 0
            qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu cortex-a72 server || echo died"
        ));
        assert_eq!(said == "died", dies);
        assert_eq!(sandbox.findings("server --cpu armv8-a", "error").len(), usize::from(dies));
    }
    sandbox.is_sound("server --cpu armv8.1-a");
    sandbox.run("audit server").exits(0).says("warning[cpu]").says("ldaddal");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn a_release_is_held_to_the_cpu_of_its_recipe() {
    let sandbox = Sandbox::tiny_with(
        "target_sources(tiny PRIVATE count.c)\ntarget_compile_options(tiny PRIVATE -march=armv8.2-a)",
    );
    sandbox.write(
        "upstream/count.c",
        "int n; int count(void) { return __atomic_fetch_add(&n, 1, __ATOMIC_ACQ_REL); }",
    );
    sandbox.pin_archive();
    sandbox.release().exits(0).never_says("[cpu]");
    sandbox.append(crate::support::project::RECIPE, "[audit]\ncpu = 'armv8-a'");
    sandbox.release().exits(1).says("error[cpu]");
}
