//! The solver becomes a stub only if nothing that is shipped can reach it.

use crate::support::Sandbox;
use crate::support::bundle::{ORIGIN, function};
use crate::support::project::FOLDER;

const SOLVER: &str = "librocsolver.so.0";

/// As in hipBLAS, one function reaches the solver directly, and others through a function of
/// their own, through a pointer and through another export.
const HIPBLAS: &str = "int gemm(void), rocsolver_getrf(void), rocsolver_gels(void);
    __attribute__((noinline)) static int inner(void) { return rocsolver_gels() + 1; }
    __attribute__((noipa)) static int retry(int (*call)(void)) { return call() + 1; }
    int hipblasGemm(void) { return retry(gemm); }
    int hipblasGetrf(void) { return rocsolver_getrf(); }
    int hipblasGels(void) { return inner() + 1; }
    int hipblasGeqrf(void) { return retry(inner) + 1; }
    int hipblasGetri(void) { return hipblasGetrf() + 1; }";

fn with_solver() -> Sandbox {
    let sandbox = Sandbox::tiny_rocm();
    let solver = function("rocsolver_getrf", &["fft"]) + &function("rocsolver_gels", &[]);
    sandbox.write("versions", "SOLVER_1 { global: rocsolver_gels; };");
    let flags = format!("sdk/lib/librocfft.so.0 -Wl,--version-script=versions {ORIGIN}");
    sandbox.library(&format!("sdk/lib/{SOLVER}"), &solver, &flags);
    hipblas(&sandbox, "", "");
    sandbox.use_sdk_library("hipblas", &function("user", &["hipblasGemm"]));
    sandbox
}

fn hipblas(sandbox: &Sandbox, more: &str, flags: &str) {
    let flags = format!("-O2 sdk/lib/{SOLVER} sdk/lib/librocblas.so.5 {ORIGIN} {flags}");
    sandbox.library("sdk/lib/libhipblas.so", &format!("{HIPBLAS}{more}"), &flags);
}

#[track_caller]
fn keeps_the_solver(sandbox: &Sandbox, reason: &str) {
    let note = sandbox.shipped("gfx1151", SOLVER)["notes"][0].to_string();
    assert!(note.contains("Not replaced by a stub") && note.contains(reason), "{note}");
    sandbox.sh(&format!("nm -D x/bin/{SOLVER} | grep 'U fft'; test -f x/bin/librocfft.so.0"));
}

#[test]
#[ignore = "needs CMake"]
fn a_solver_that_nothing_reaches_is_a_stub_that_says_so_when_called() {
    let sandbox = with_solver();
    let component = sandbox.shipped("gfx1151", SOLVER);
    assert_eq!(component["original_sha256"], sandbox.sha256(&format!("sdk/lib/{SOLVER}")));
    assert_eq!(component["sha256"], sandbox.sha256(&format!("x/bin/{SOLVER}")));
    assert!(sandbox.read(&format!("{FOLDER}/report.html")).contains("Replaced by a stub"));
    assert!(!sandbox.path("x/bin/librocfft.so.0").exists());

    let call = |name: &str| {
        sandbox.compile(
            "x/bin/call",
            &function("main", &[name]),
            &format!("x/bin/libhipblas.so {ORIGIN}"),
        );
        sandbox.try_sh("LD_BIND_NOW=1 x/bin/call || echo status $?.")
    };
    call("hipblasGemm").says("status 1.").never_says("stub");
    call("hipblasGetrf").says("rocsolver_getrf was called, but librocsolver.so.0 is a stub");
    call("hipblasGels").says("rocsolver_gels was called").says("ROCm 10.1.0").says("status 134");

    sandbox.sh("rm -r cache");
    assert_eq!(sandbox.shipped("gfx1151", SOLVER), component);

    // The forms of calls that other compilers' and linkers' defaults give.
    for flags in ["-fno-plt", "-fcf-protection -Wl,-z,ibtplt", "-Wl,-z,now,-Bsymbolic"] {
        hipblas(&sandbox, "", flags);
        assert_eq!(sandbox.shipped("gfx1151", SOLVER), component, "{flags}");
    }
}

#[test]
#[ignore = "needs CMake"]
fn each_way_from_a_program_to_the_solver_keeps_it() {
    let sandbox = with_solver();
    for name in ["hipblasGetrf", "hipblasGels", "hipblasGeqrf", "hipblasGetri", "rocsolver_getrf"] {
        sandbox.use_sdk_library("hipblas", &function("user", &[name]));
        keeps_the_solver(&sandbox, &format!("libtiny-hip.so reaches it through {name}"));
    }
    let lookup = r#"void *dlsym(void *, const char *); void *user(void) { return dlsym(0, "hipblasGels"); }"#;
    sandbox.use_sdk_library("hipblas", lookup);
    keeps_the_solver(&sandbox, "libtiny-hip.so may look up hipblasGels");
}

#[test]
#[ignore = "needs CMake"]
fn a_way_that_cannot_be_followed_keeps_the_solver() {
    let sandbox = with_solver();
    let table = "int (*table[])(void) = { inner };";
    for (more, flags) in [
        ("__attribute__((constructor)) static void start(void) { inner(); }", ""),
        ("int (*table[])(void) = { rocsolver_getrf };", ""),
        (table, ""),
        (table, "-Wl,-z,pack-relative-relocs"),
    ] {
        hipblas(&sandbox, more, flags);
        keeps_the_solver(&sandbox, "libhipblas.so may reach it: its data points to");
    }
    hipblas(&sandbox, "", "-Wl,--no-eh-frame-hdr");
    keeps_the_solver(&sandbox, "no table of its functions");
}

#[test]
#[ignore = "needs CMake"]
fn the_policy_says_which_libraries_may_be_stubs() {
    let sandbox = with_solver();
    let policy = "schema = 1\nstubs = [{ name = 'rocsolver', library = 'none' }]";
    sandbox.write("recipes/policy/rocm.toml", policy);
    sandbox.shipped("gfx1151", SOLVER);
    sandbox.sh(&format!("nm -D x/bin/{SOLVER} | grep 'U fft'"));
}
