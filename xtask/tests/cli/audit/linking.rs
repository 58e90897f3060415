use crate::support::bundle::{ORIGIN, function};
use crate::support::{Sandbox, each};

#[test]
fn a_missing_library_is_one_finding_with_every_chain() {
    let sandbox = Sandbox::bundle();
    sandbox.is_sound("b");
    sandbox.sh("mkdir b/lib; mv b/libbase.so.0 b/lib");
    sandbox.is_broken("b", "libraries", "is at lib/libbase.so.0, where the loader does not look");
    sandbox.is_sound("b --library-path lib");
    sandbox.sh("rm -r b/lib");
    sandbox.is_broken("b", "libraries", "libplug.so -> libbase.so.0, server -> libbase.so.0");
    sandbox.is_sound("b --host-lib libbase.so.0");
    sandbox.write("b/libbase.so.0", "libbase.so.0.1");
    sandbox.is_broken("b", "libraries", "is not a library");
}

#[test]
fn a_plug_in_may_lean_on_the_program_that_opens_it() {
    let sandbox = Sandbox::bundle();
    sandbox.library(
        "b/plugins/libplug.so",
        &function("plug", &["base_init", "hook"]),
        "b/libbase.so.0",
    );
    sandbox.is_broken("b", "libraries", "plugins/libplug.so -> libbase.so.0");
    let host = function("main", &["dlopen"]) + &function("hook", &[]);
    sandbox.compile("b/server", &host, &format!("b/libbase.so.0 {ORIGIN}"));
    sandbox.is_broken("b", "symbols", "hook");
    sandbox.compile("b/server", &host, &format!("-rdynamic b/libbase.so.0 {ORIGIN}"));
    sandbox.is_sound("b");
}

#[test]
fn undefined_symbols_are_demangled_and_the_system_is_known_without_looking_at_it() {
    let sandbox = Sandbox::bundle();
    let plug = |callee, flags| sandbox.library("b/libplug.so", &function("plug", &[callee]), flags);
    plug("_ZN3c103hip6streamEa", "");
    sandbox.is_broken("b", "symbols", "c10::hip::stream(signed char)");
    plug("strlen", "-nostdlib");
    sandbox.is_sound("b");
    plug("sin", "");
    sandbox.is_broken("b", "symbols", "sin");

    // A declared library may define anything, but for what is plainly the bundle's.
    sandbox.library("host/libvendor.so", "", "");
    let flags = format!("host/libvendor.so b/libbase.so.0 {ORIGIN}");
    plug("vendor_start", &flags);
    sandbox.is_sound("b --host-lib libvendor.so");
    plug("base_gone", &flags);
    sandbox.is_broken("b --host-lib libvendor.so", "symbols", "base_gone");
}

#[test]
fn versions_are_held_to_the_baseline_and_to_bundled_libraries() {
    let sandbox = Sandbox::bundle();
    for (soname, version, too_old, enough) in [
        ("libm.so.6", "GLIBC_2.38", "2.36", "2.38"),
        ("libstdc++.so.6", "GLIBCXX_3.4.32", "2.36", "2.39"),
    ] {
        sandbox.versioned(&format!("host/{soname}"), "recent", version);
        sandbox.library(
            "b/libplug.so",
            &function("plug", &["recent"]),
            &format!("host/{soname} {ORIGIN}"),
        );
        sandbox.is_broken(
            &format!("b --glibc {too_old}"),
            "baseline",
            &format!("recent@{version}"),
        );
        sandbox.is_sound(&format!("b --glibc {enough}"));
    }
    sandbox.versioned("b/libstdc++.so.6", "recent", "GLIBCXX_3.4.30");
    sandbox.is_broken("b", "symbols", "lacks the version GLIBCXX_3.4.32");
    let report = sandbox.run("audit b --json").json();
    let baseline = each(&report["checks"], "check").iter().position(|name| *name == "baseline");
    assert_eq!(report["checks"][baseline.unwrap()]["status"], "not-run");
}

#[test]
fn what_must_not_be_bundled_or_doubled_is_found() {
    let sandbox = Sandbox::bundle();
    for (path, check) in [
        ("b/x/libm.so.6", "system-libraries"),
        ("b/libcuda.so.1", "system-libraries"),
        ("b/x/libbase.so.0", "sonames"),
    ] {
        sandbox.library(path, &function("other", &[]), "");
        sandbox.is_broken("b", check, &path[2..]);
        sandbox.sh(&format!("rm {path}"));
    }
    sandbox.sh("cp b/libbase.so.0 b/libbase.so");
    sandbox.is_sound("b");
    assert_eq!(sandbox.findings("b", "warning")[0]["check"], "duplicates");
}

#[test]
fn search_paths_and_headers_suit_any_system() {
    let sandbox = Sandbox::bundle();
    for (flags, check, text) in [
        ("-Wl,-rpath,/home/runner/build", "search-paths", "/home/runner/build"),
        ("-Wl,--disable-new-dtags,-rpath,'$ORIGIN:'", "search-paths", "empty entry"),
        ("-Wl,-rpath,lib", "search-paths", "working folder"),
        ("-Wl,-rpath,'${ORIGIN}/../lib'", "search-paths", "leaves the bundle"),
        ("-Wl,-z,execstack", "segments", "executable stack"),
        ("-Wl,--dynamic-linker=/nix/store/ld.so", "segments", "/nix/store/ld.so"),
    ] {
        sandbox.compile("b/tool", &function("main", &[]), flags);
        sandbox.is_broken("b", check, text);
    }
    sandbox.sh("rm b/tool; printf 'nop\n' | cc -shared -nostdlib -xassembler - -o b/libbare.so");
    sandbox.is_broken("b", "segments", "no stack header");
    sandbox.is_broken("b --arch arm64", "machine", "built for amd64");
}

#[test]
#[ignore = "needs the cross toolchain"]
fn arm64_files_suit_every_page_size_and_the_board() {
    let sandbox = Sandbox::new();
    let build = |name: &str, source: &str, flags: &str| {
        sandbox.sh(&format!("mkdir -p b; echo '{source}' | aarch64-linux-gnu-gcc -shared -fPIC -Wl,--no-as-needed -xc - -xnone -o {name} {flags}"))
    };
    build("libOpenCL.so.1", "", "");
    build("b/libgpu.so", "", "-Wl,-z,max-page-size=4096");
    sandbox.is_broken("b --arch arm64", "segments", "64 KiB");
    build("b/libgpu.so", "", "");
    sandbox.is_broken("b --gpu Q6A", "opencl", "nothing in it uses OpenCL");
    build("b/libgpu.so", &function("run", &["clCreateBufferWithProperties"]), "libOpenCL.so.1");
    sandbox.is_broken("b --gpu q6a", "opencl", "clCreateBufferWithProperties of 3.0");
    sandbox.is_sound("b --gpu q6a --opencl 3.0");
}

#[test]
fn a_library_that_is_missing_further_down_hides_no_mismatch() {
    let sandbox = Sandbox::bundle();
    sandbox.library("libdriver.so", &function("driver_open", &[]), "");
    sandbox.library("b/libbase.so.0", &function("base_init", &["driver_open"]), "libdriver.so");
    sandbox.library(
        "b/libplug.so",
        &function("plug", &["base_newer", "driver_open"]),
        &format!("b/libbase.so.0 {ORIGIN}"),
    );
    let findings = sandbox.findings("b", "error");
    assert_eq!(crate::support::each(&findings.clone().into(), "check"), ["libraries", "symbols"]);
    assert_eq!(findings[1]["message"], "undefined in libplug.so: base_newer");
}
