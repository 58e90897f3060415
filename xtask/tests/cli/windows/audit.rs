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
