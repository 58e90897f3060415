//! What wheels, and packages of npm, conda and Debian, promise with no flag.

use crate::support::Sandbox;
use crate::support::bundle::function;

const MODULE: &str = "w/m/_m.cpython-311-x86_64-linux-gnu.so";
const LINUX: &str = "cp311-cp311-manylinux_2_28_x86_64";

/// Packs `w/`, and returns the wheel's name.
pub fn wheel(sandbox: &Sandbox, tag: &str) -> String {
    let name = format!("m-1-{tag}.whl");
    sandbox.sh(&format!("rm -f {name}; cd w; zip -qr ../{name} ."));
    name
}

/// Packs `p/`, and returns the package's name.
pub fn deb(sandbox: &Sandbox, depends: &str) -> &'static str {
    sandbox.write(
        "p/DEBIAN/control",
        format!("Package: p\nVersion: 1\nArchitecture: amd64\nDepends: {depends}\n"),
    );
    sandbox.sh("chmod -R u=rwx,go=rx p; dpkg-deb --root-owner-group -Zgzip -b p p.deb");
    "p.deb"
}

#[test]
#[ignore = "needs zip"]
fn the_tag_of_a_wheel_gives_its_cpu_glibc_python_and_libraries() {
    let sandbox = &Sandbox::new();
    let module = |callee, flags| {
        sandbox.library(MODULE, &function("PyInit__m", &["PyModule_Create2", callee]), flags)
    };
    sandbox.write("w/m-1.dist-info/METADATA", "Name: m\n");
    sandbox.library("libz.so.1", &function("inflate", &[]), "");
    module("inflate", "libz.so.1");
    sandbox.is_sound(&wheel(sandbox, LINUX));
    sandbox.is_broken(
        &wheel(sandbox, "cp311-cp311-manylinux_2_28_aarch64"),
        "machine",
        "not arm64",
    );
    sandbox.is_broken(&wheel(sandbox, "cp312-cp312-manylinux_2_28_x86_64"), "python-abi", "312");
    sandbox.is_broken(
        &wheel(sandbox, "cp39-abi3-manylinux_2_28_x86_64"),
        "python-abi",
        "many versions",
    );

    sandbox.versioned("libm.so.6", "fmod", "GLIBC_2.29");
    module("fmod", "libm.so.6");
    sandbox.is_broken(&wheel(sandbox, LINUX), "baseline", "GLIBC_2.29");
    sandbox.is_sound(&wheel(sandbox, "cp311-cp311-manylinux_2_31_x86_64"));

    sandbox.library("libother.so", &function("other", &[]), "");
    module("other", "libother.so -Wl,-rpath,'$ORIGIN'");
    sandbox.is_broken(&wheel(sandbox, LINUX), "libraries", "libother.so");
    for marker in ["extra == 'test'", "sys_platform == 'darwin'", "python_version < '3.9'"] {
        sandbox.append("w/m-1.dist-info/METADATA", &format!("Requires-Dist: a; {marker}\r"));
    }
    sandbox.is_broken(&wheel(sandbox, LINUX), "libraries", "libother.so");
    sandbox.append("w/m-1.dist-info/METADATA", "Requires-Dist: other; os_name == 'posix'");
    sandbox.run(&format!("audit {}", wheel(sandbox, LINUX))).exits(0).says("warning[libraries]");
    sandbox.sh("install -D libother.so w/m-1.data/platlib/m/libother.so");
    sandbox.run(&format!("audit {}", wheel(sandbox, LINUX))).exits(0).never_says("[libraries]");

    sandbox.sh("rm -r w/m w/*.data");
    sandbox.library("w/_m.abi3.so", &function("PyInit__m", &["PyModule_AddObjectRef"]), "");
    for (python, is_warned) in [("39", true), ("310", false)] {
        let name = wheel(sandbox, &format!("cp{python}-abi3-manylinux_2_28_x86_64"));
        assert_eq!(
            sandbox.run(&format!("audit {name}")).exits(0).mentions("lacks PyModule_AddObjectRef"),
            is_warned
        );
    }
}

#[test]
#[ignore = "needs zip"]
fn nothing_to_examine_passes_only_where_it_was_declared() {
    let sandbox = &Sandbox::new();
    sandbox.write("w/m/__init__.py", "");
    sandbox.is_sound(&wheel(sandbox, "py3-none-any"));
    sandbox.is_broken(&wheel(sandbox, LINUX), "contents", "no program or library");
    sandbox.sh("tar -czf w/inner.tar.gz w/m");
    sandbox.is_broken("w", "contents", "inner.tar.gz");
    sandbox.write("w/m/libm.dylib", b"\xcf\xfa\xed\xfe\x0c\0\0\x01");
    sandbox.run(&format!("audit {}", wheel(sandbox, LINUX))).exits(1).says("for macOS");
    sandbox.library("w/m/libm.so", &function("m", &[]), "");
    sandbox.is_sound(&wheel(sandbox, LINUX));
    sandbox.sh("cp w/m/libm.dylib w/m/libother.so");
    sandbox.is_broken(&wheel(sandbox, LINUX), "machine", "built for macOS");
}

#[test]
#[ignore = "needs dpkg"]
fn depends_gives_the_outside_libraries_and_their_versions() {
    let sandbox = &Sandbox::new();
    sandbox.library("libnuma.so.1", &function("numa", &[]), "");
    sandbox.versioned("libm.so.6", "fmod", "GLIBC_2.38");
    sandbox.compile(
        "p/usr/bin/server",
        &function("main", &["numa", "fmod"]),
        "libnuma.so.1 libm.so.6",
    );
    let package = |depends: &str| deb(sandbox, depends);
    sandbox.is_sound(package("libc6 (>= 2.38), libnuma1t64"));
    sandbox.is_broken(package("libc6(>=2.34), libnuma1"), "baseline", "2.38");
    sandbox.is_broken(package("libc6 (>= 2.38)"), "libraries", "libnuma.so.1");
    sandbox
        .run(&format!("audit {}", package("libc6 (>= 2.38), numa-tools")))
        .exits(0)
        .says("warning[libraries]");
    sandbox.is_broken(
        package("libc6 (>= 2.38), libnuma2, numa-tools"),
        "libraries",
        "not in libnuma2",
    );
    sandbox.is_warned(package("libc6, libnuma1"), "package", "no minimum version of libc6");

    sandbox.library("libnumactl.so.1", &function("control", &[]), "");
    sandbox.versioned("libstdc++.so.6", "_ZSt4sortv", "GLIBCXX_3.4.32");
    let libraries = "libnuma.so.1 libnumactl.so.1 libstdc++.so.6";
    sandbox.compile("p/usr/bin/server", &function("main", &["_ZSt4sortv"]), libraries);
    let depends = "libc6 (>= 2.34), libnuma1, libstdc++6";
    sandbox.is_broken(package(depends), "package", "no minimum version of libstdc++6");
    sandbox.is_warned(package(&format!("{depends} (>= 13)")), "libraries", "libnumactl.so.1");
}

#[test]
#[ignore = "needs dpkg"]
fn depends_also_gives_the_libraries_that_are_opened_at_run_time() {
    let sandbox = &Sandbox::new();
    for name in ["\"libamd_comgr.so.2\"", "name"] {
        let source =
            format!("void *dlopen(); void *start(char *name) {{ return dlopen({name}, 2); }}");
        sandbox.library("p/usr/lib/libamdhip64.so.5", &source, "");
        sandbox.is_broken(deb(sandbox, "libc6 (>= 2.34)"), "run-time-files", "libamd_comgr");
        let declared = deb(sandbox, "libc6 (>= 2.34), libamd-comgr2");
        sandbox.run(&format!("audit {declared}")).exits(0).never_says("[run-time-files]");
    }
}

#[test]
#[ignore = "needs zip, zstd and bsdtar"]
fn npm_and_conda_packages_are_read_by_their_own_rules() {
    let sandbox = &Sandbox::new();
    sandbox.write("package/package.json", r#"{"os": ["linux"], "cpu": ["x64"]}"#);
    let addon = |callee| {
        sandbox.library(
            "package/a.node",
            &function("napi_register_module_v1", &["napi_get_null", callee]),
            "",
        );
        sandbox.sh("tar --owner=1000 -czf a.tgz package");
        "a.tgz"
    };
    sandbox.is_sound(addon("uv_run"));
    sandbox.is_broken(addon("engine_start"), "symbols", "engine_start");
    sandbox.edit("package/package.json", "x64", "arm64");
    sandbox.is_broken(addon("uv_run"), "machine", "not arm64");

    sandbox.versioned("libm.so.6", "fmod", "GLIBC_2.29");
    sandbox.library("c/lib/libc1.so", &function("c1", &["fmod"]), "libm.so.6");
    for (glibc, code) in [("2.17", 1), ("2.34", 0)] {
        sandbox.write(
            "c/info/index.json",
            format!(r#"{{"subdir": "linux-64", "depends": ["__glibc >={glibc},<3.0.a0"]}}"#),
        );
        sandbox.sh("cd c; bsdtar -cjf ../c.tar.bz2 info lib; tar --zstd -cf info-c.tar.zst info; tar --zstd -cf pkg-c.tar.zst lib; zip -qm0 ../c.conda *.zst");
        for name in ["c.conda", "c.tar.bz2"] {
            assert_eq!(
                sandbox.run(&format!("audit {name}")).exits(code).mentions("GLIBC_2.29"),
                code == 1
            );
        }
    }
    sandbox.sh("head -c 600 c.tar.bz2 >cut.tar.bz2");
    sandbox.is_broken("cut.tar.bz2", "integrity", "cannot be read to its end");
}
