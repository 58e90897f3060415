//! The interpreter of AMD's machine code, against x86. Debian's clang compiles the same functions
//! for both, and `tests/fixtures/interpreter/harness.c` runs and compares them.

use crate::support::{PACKAGE, Ran, Sandbox};

struct Harness {
    sandbox: Sandbox,
    isa: &'static str,
}

impl Harness {
    fn new(isa: &'static str, version: u32, wave: u32) -> Self {
        let sandbox = Sandbox::new();
        let generation = version / 10_000;
        let wave_option = if wave == 64 { "-mwavefrontsize64" } else { "" };
        let interpreter = env!("OUT_DIR");
        // Debian 12's lld does not know later versions of code objects.
        sandbox.sh(&format!(
            "fixtures='{PACKAGE}/tests/fixtures/interpreter'
            compile() {{
                clang-19 -Wall -Werror -Wno-unused-function -fwrapv -fno-strict-aliasing -fno-math-errno \
                    -ffp-contract=off -DVERSION={version} -DGENERATION={generation} -DWAVE={wave} \"$@\"
            }}
            compile -O2 --target=amdgcn-amd-amdhsa -mcpu={isa} {wave_option} -nogpulib \
                -mcode-object-version=4 -c \"$fixtures/functions.c\"
            ld.lld-14 -shared functions.o -o functions.co
            compile -march=x86-64-v3 -I '{PACKAGE}/src/gpu/rocm/simulator/device' \"$fixtures/harness.c\" \
                '{interpreter}/libgfx-interpreter.so' -l:libLLVM.so.19.1 -lm -o harness"
        ));
        Self { sandbox, isa }
    }

    fn run(&self, arguments: &str) -> Ran {
        self.sandbox.try_sh(&format!("./harness functions.co {} {arguments}", self.isa))
    }
}

#[test]
#[ignore = "needs clang and lld"]
fn each_generation_agrees_with_x86() {
    for (isa, version, wave) in [
        ("gfx908", 90_008, 64),
        ("gfx90a", 90_010, 64),
        ("gfx942", 90_402, 64),
        ("gfx1030", 100_300, 32),
        ("gfx1100", 110_000, 64),
        ("gfx1151", 110_501, 32),
        ("gfx1200", 120_000, 32),
    ] {
        let ran = Harness::new(isa, version, wave).run("").exits(0);
        let agreeing: usize = ran.stdout.split(' ').next().unwrap().parse().unwrap();
        assert!(agreeing > 100, "{isa}: {}", ran.stdout);
    }
}

#[test]
#[ignore = "needs clang and lld"]
fn faults_and_gaps_stop_a_kernel_and_are_told_apart() {
    let harness = Harness::new("gfx1151", 110_501, 32);
    for (kernel, record) in [
        ("stray_store", "fault group_stray_store: it writes outside the GPU's allocations"),
        ("stray_scratch", "fault group_stray_scratch: it writes at byte 4000 of its"),
        ("trap", "fault group_trap: it traps"),
        ("cube", "gap group_cube: the interpreter does not know the instruction: `v_cubeid_f32"),
    ] {
        harness.run(&format!("run {kernel}")).exits(1).says(record);
    }

    let listed = harness.run("survey").exits(0).stdout;
    assert!(listed.starts_with("unknown v_cubeid_f32") && listed.lines().count() == 1, "{listed}");

    for planted in ["skip", "skew"] {
        harness
            .run(&format!("{planted} lanes_add"))
            .exits(1)
            .says("lanes_add: case")
            .says("and 1 do not");
    }
}
