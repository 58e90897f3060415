use std::io::Write;

use crate::support::Sandbox;
use crate::support::bundle::function;
use crate::support::gpu::KERNEL;

const CLANG: &str = "--target=x86_64-pc-windows-msvc -c";
const LINK: &str = "lld-link-14 /nologo /dll /noentry /nodefaultlib";

/// The audit and Wine must both refuse `b/server.exe`, and name the cause.
#[track_caller]
fn is_refused(sandbox: &Sandbox, check: &str, cause: &str) {
    sandbox.is_broken("b", check, cause);
    let ran = sandbox.wine("b/server.exe");
    assert!(ran.code != Some(0) && ran.mentions(cause), "{ran:?}");
}

#[test]
#[ignore = "needs mingw-w64 and Wine"]
fn a_dll_is_found_where_wine_finds_it() {
    let sandbox = Sandbox::windows_bundle();
    sandbox.sh("mv b/base.dll b/BASE.DLL");
    sandbox.is_sound("b");
    sandbox.wine("b/server.exe").exits(0);
    let report = sandbox.run("audit b --json").json();
    assert_eq!(report["host_libraries"], serde_json::json!(["kernel32.dll", "msvcrt.dll"]));

    sandbox.sh("mkdir b/lib; mv b/BASE.DLL b/lib");
    is_refused(&sandbox, "libraries", "base.dll");
    sandbox.is_sound("b --library-path lib");
    sandbox.sh("rm -r b/lib");
    is_refused(&sandbox, "libraries", "base.dll");
    sandbox.is_sound("b --host-lib Base.dll");
}

#[test]
#[ignore = "needs mingw-w64 and Wine"]
fn an_export_is_found_by_name_by_ordinal_and_through_a_forward() {
    let sandbox = Sandbox::windows_bundle();
    let base = |exports: &str| {
        sandbox.write("base.def", format!("LIBRARY base.dll\nEXPORTS\n{exports}\n"));
        let source = function("base_init", &[]) + &function("other", &[]);
        sandbox.mingw("b/base.dll", &source, "base.def -Wl,--out-implib,base.a");
    };
    base("other");
    is_refused(&sandbox, "symbols", "base_init");

    base("base_init = real.moved");
    is_refused(&sandbox, "symbols", "base_init");
    sandbox.mingw("b/real.dll", &function("moved", &[]), "");
    sandbox.is_sound("b");
    sandbox.wine("b/server.exe").exits(0);

    base("base_init @7 NONAME");
    sandbox.mingw("b/server.exe", &function("main", &["base_init"]), "base.a");
    sandbox.is_sound("b");
    sandbox.wine("b/server.exe").exits(0);
    base("base_init @8");
    is_refused(&sandbox, "symbols", "7");
}

#[test]
#[ignore = "needs mingw-w64 and clang"]
fn delay_imports_api_sets_and_the_redistributable_have_their_own_rules() {
    let sandbox = Sandbox::windows_bundle();
    let plug_in = |dll: &str, flags: &str| {
        sandbox.write("late.def", format!("LIBRARY {dll}\nEXPORTS\nlate\n"));
        sandbox.write("plug.c", function("plug", &["late"]) + &function("__delayLoadHelper2", &[]));
        sandbox.sh(&format!(
            "lld-link-14 /def:late.def /machine:x64 /out:late.lib; clang-14 {CLANG} plug.c -o plug.o
             {LINK} /export:plug plug.o late.lib /out:b/plug.dll {flags}; rm b/*.lib"
        ));
    };
    plug_in("late.dll", "/delayload:late.dll");
    sandbox.is_broken(
        "b",
        "libraries",
        "late.dll is not in the bundle; needed at its first call by",
    );
    sandbox.mingw("b/late.dll", &function("early", &[]), "");
    sandbox.is_broken("b", "symbols", "late.dll does not export late");
    plug_in("api-ms-win-crt-heap-l1-1-0.dll", "");
    sandbox.is_sound("b");
    plug_in("VCRUNTIME140.dll", "");
    assert!(
        sandbox.findings("b", "warning")[0]["message"]
            .as_str()
            .unwrap()
            .contains("Redistributable")
    );
    sandbox.sh("cp b/late.dll b/Kernel32.dll");
    sandbox.is_broken("b", "system-libraries", "Kernel32.dll");
}

#[test]
#[ignore = "needs mingw-w64 and clang"]
fn gpu_code_is_read_from_what_clang_writes() {
    let sandbox = Sandbox::windows_bundle();
    sandbox.write("kernel.hip", KERNEL);
    sandbox.sh(&format!(
        "clang++-14 {CLANG} -x hip -nogpulib -nogpuinc -DFACTOR=2 --offload-arch=gfx1030 kernel.hip -o a.o
         {LINK} /force:unresolved a.o /out:b/ggml-hip.dll"
    ));
    sandbox.run("pack b --out b.zip").exits(0);
    sandbox.is_sound("b.zip --gpu gfx1030");
    sandbox.is_broken(
        "b.zip --gpu gfx1031",
        "gpu-code",
        "ggml-hip.dll (1 of 1 fat binaries, which hold gfx1030)",
    );
}

#[test]
#[ignore = "needs mingw-w64"]
fn a_zip_holds_only_what_windows_can_unpack() {
    let sandbox = Sandbox::windows_bundle();
    let zip = |extra: &str| {
        let mut zip =
            rawzip::ZipArchiveWriter::new(std::fs::File::create(sandbox.path("b.zip")).unwrap());
        for name in ["LICENSE", "base.dll", "server.exe", extra] {
            let bytes = if name == extra {
                Vec::new()
            } else {
                std::fs::read(sandbox.path("b").join(name)).unwrap()
            };
            // As it is, since the crate would turn a backslash into a slash.
            let path = rawzip::path::EntryPath::verbatim(name.as_bytes());
            let (mut file, settings) = zip.new_file(path).start().unwrap();
            let mut content = settings.wrap(&mut file);
            content.write_all(&bytes).unwrap();
            let (_, descriptor) = content.finish().unwrap();
            file.finish(descriptor).unwrap();
        }
        zip.finish().unwrap();
    };
    for fine in ["console.txt", "com10", r"docs\a.txt"] {
        zip(fine);
        sandbox.is_sound("b.zip");
    }
    for reserved in ["aux.h", "docs/NUL", r"docs\Com1.txt", "a:b", "dot.", "what?"] {
        zip(reserved);
        sandbox.is_broken("b.zip", "members", "reserves or forbids");
    }
    zip("License");
    sandbox.is_broken("b.zip", "members", "differ only in case");
    sandbox.sh("ln -s LICENSE b/COPYING");
    sandbox.run("pack b --out b.zip").exits(0);
    sandbox.is_broken("b.zip", "symlinks", "COPYING");
}

#[test]
#[ignore = "needs mingw-w64"]
fn a_damaged_or_foreign_file_is_one_finding_and_never_a_panic() {
    let sandbox = Sandbox::windows_bundle();
    sandbox.sh("x86_64-w64-mingw32-strip b/base.dll");
    let sound = std::fs::read(sandbox.path("b/base.dll")).unwrap();
    sandbox.write("b/base.dll", &sound[..sound.len() / 2]);
    sandbox.is_broken("b", "integrity", "damaged PE file");
    sandbox.write("b/base.dll", "<html>Not Found</html>");
    sandbox.is_broken("b", "integrity", "not a PE file");
    let mut arm = sound.clone();
    arm[usize::from(sound[0x3c]) + 4..][..2].copy_from_slice(&0xaa64u16.to_le_bytes());
    sandbox.write("b/base.dll", arm);
    sandbox.is_broken("b", "machine", "built for arm64, not amd64");

    for at in (0..sound.len() - 4).step_by(4).filter(|at| sound[*at..][..4] != [0; 4]) {
        let mut damaged = sound.clone();
        damaged[at..][..4].fill(0xff);
        sandbox.write(&format!("b/{at}.dll"), damaged);
    }
    sandbox.run("audit b").exits(1).says("error[integrity]").never_says("panicked");
}

#[test]
#[ignore = "needs mingw-w64 and zip"]
fn backslashes_in_a_zip_separate_folders() {
    let sandbox = Sandbox::windows_bundle();
    let pack = |dll: &str| {
        sandbox.sh(&format!(
            r"rm -rf z b.zip; mkdir z; cp b/server.exe 'z/app\bin\server.exe'; cp b/base.dll 'z/{dll}'; cd z; zip -qr ../b.zip ."
        ));
        "b.zip"
    };
    sandbox.is_sound(pack(r"app\bin\base.dll"));
    sandbox.is_broken(pack(r"app\lib\base.dll"), "libraries", "is at lib/base.dll");
}

#[test]
#[ignore = "needs mingw-w64"]
fn the_dlls_of_windows_need_no_declaration() {
    let sandbox = Sandbox::windows_bundle();
    let calls = [
        "WerReportCloseHandle",
        "ClosePrinter",
        "D2D1CreateFactory",
        "HidD_GetHidGuid",
        "MFStartup",
    ];
    sandbox.mingw(
        "b/server.exe",
        &function("main", &calls),
        "-lwer -lwinspool -ld2d1 -lhid -lmfplat",
    );
    sandbox.is_sound("b");
    sandbox.mingw("b/server.exe", &function("main", &["D3DXCreateFontA"]), "-ld3dx9_43");
    sandbox.is_broken("b", "libraries", "d3dx9_43.dll");
}

#[test]
#[ignore = "needs mingw-w64 and clang"]
fn instructions_above_the_cpu_level_are_found_in_programs_and_dlls() {
    let sandbox = Sandbox::new();
    let work = "long long rows[1024], seed = 5;
        __attribute__((noinline)) int work(void) { for (int i = 0; i < 1024; i++) rows[i] = rows[i] * seed + i; return 0; }";
    sandbox.mingw("b/work.dll", work, "-O3 -march=haswell");
    sandbox.mingw("b/server.exe", &function("main", &["work"]), "b/work.dll");
    sandbox.is_sound("b");
    sandbox.is_broken("b --cpu x86-64-v2", "cpu", "work.dll");
    sandbox.is_broken("b/work.dll --cpu x86-64-v2", "cpu", "work.dll");
    for test in ["__builtin_cpu_supports(\"avx2\")", "IsProcessorFeaturePresent(40)"] {
        sandbox.mingw(
            "b/server.exe",
            &format!("int main() {{ return {test} && work(); }}"),
            "b/work.dll",
        );
        sandbox.is_sound("b --cpu x86-64-v2");
    }

    // clang lists no function that calls nothing, so only the call leads to this one.
    sandbox.write("leaf.c", format!("{work} int run(void) {{ return work() + rows[0]; }}"));
    sandbox.sh(&format!(
        "rm b/*; clang-14 {CLANG} -O3 -march=skylake-avx512 leaf.c -o leaf.o; {LINK} /export:run leaf.o /out:b/leaf.dll"
    ));
    sandbox.is_broken("b", "cpu", "x86-64-v4");
    sandbox.is_sound("b --cpu x86-64-v4");
}

#[test]
#[ignore = "needs mingw-w64"]
fn a_bundled_visual_cxx_runtime_is_as_new_as_the_toolset() {
    let sandbox = Sandbox::new();
    let build = |runtime: u8, toolset: u8, calls: &[&str]| {
        sandbox.write("v.rc", format!("1 VERSIONINFO\nFILEVERSION 14,{runtime},0,0\nBEGIN\nEND\n"));
        sandbox.sh("x86_64-w64-mingw32-windres --preprocessor=cat v.rc v.o");
        let source = function("_Mtx_lock", &[]) + &function("_Mtx_init_in_situ", &[]);
        sandbox.mingw("b/msvcp140.dll", &source, "v.o");
        sandbox.mingw("b/server.exe", &function("main", calls), "b/msvcp140.dll");
        let header = std::fs::read(sandbox.path("b/server.exe")).unwrap()[0x3c];
        sandbox.patch("b/server.exe", usize::from(header) + 26, &[14, toolset]);
        "b"
    };
    sandbox
        .run(&format!("audit {}", build(44, 44, &["_Mtx_lock"])))
        .exits(0)
        .never_says("[baseline]");
    sandbox.is_broken(build(29, 44, &["_Mtx_lock"]), "baseline", "msvcp140.dll has version 14.29");
    sandbox.is_warned(build(29, 44, &["_Mtx_lock", "_Mtx_init_in_situ"]), "baseline", "14.29");
    sandbox.is_warned(build(40, 44, &["_Mtx_lock"]), "baseline", "14.40");
}

#[test]
#[ignore = "needs mingw-w64"]
fn a_batch_file_has_its_program_and_ggml_has_a_backend() {
    let sandbox = Sandbox::windows_bundle();
    sandbox.write("b/start.bat", "@echo off\r\n\"%~dp0SERVER.exe\" %*\r\n");
    sandbox.is_sound("b");
    sandbox.write("b/start.bat", "@echo off\r\n\"%~dp0bin\\server.exe\" %*\r\n");
    sandbox.is_broken("b", "launchers", "bin/server.exe is not there");

    sandbox.sh("rm b/start.bat");
    sandbox.mingw("b/ggml.dll", &function("ggml_backend_load_all", &[]), "");
    sandbox.mingw("b/server.exe", &function("main", &["ggml_backend_load_all"]), "b/ggml.dll");
    sandbox.is_broken("b", "plug-ins", "no backend");
    sandbox.mingw("b/lib/ggml-cpu-x64.dll", &function("ggml_backend_init", &[]), "");
    sandbox.is_broken("b", "plug-ins", "lib/ggml-cpu-x64.dll");
    sandbox.sh("mv b/lib/* b");
    sandbox.is_sound("b");
}
