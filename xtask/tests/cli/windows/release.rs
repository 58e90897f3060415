use crate::support::bundle::function;
use crate::support::gpu::{code_object, fat_binary, message_pack};
use crate::support::project::{FOLDER, RECIPE};
use crate::support::rocm::ISAS;
use crate::support::{Sandbox, each};

fn for_windows_too(sandbox: &Sandbox, plugins: &str) {
    sandbox.edit(RECIPE, "pin =", "for-windows = 'always'\npin =");
    let recipe = sandbox.read(RECIPE);
    let (linux_plugins, top) =
        (recipe.lines().find(|line| line.starts_with("plugins")).unwrap(), "top = \"tiny-{tag}\"");
    sandbox.write(
        RECIPE,
        recipe.replace(linux_plugins, "").replace(top, "").replace("\"cortex-a76\"", "\"native\""),
    );

    sandbox.append(RECIPE, &format!(
        "[linux]\nbundle.{linux_plugins}\narchive.{top}
         [windows]\nbundle.plugins = [{plugins}]\narchive.name = 'tiny-{{tag}}-windows-{{target}}.zip'"
    ));
}

/// C source that puts `bytes` in a section of a PE file.
fn section(name: &str, bytes: &[u8]) -> String {
    let (symbol, list) = (&name[1..], format!("{bytes:?}").replace(['[', ']'], ""));
    format!(
        "__attribute__((section(\"{name}\"), used)) static const unsigned char {symbol}[] = {{{list}}};\n"
    )
}

/// The SDK has DLLs in TheRock's layout too, and the backend links them.
fn tiny_rocm() -> Sandbox {
    let sandbox = Sandbox::tiny_rocm();
    for_windows_too(&sandbox, "'libtiny-hip.dll', 'libtiny-plugin.dll'");
    for isas in [&ISAS[..], &ISAS[..1]] {
        let name = format!("upstream/{}.c", isas.join("+"));
        let windows = section(".hip_fat", &fat_binary(isas)) + &function("backend", &["gemm"]);
        sandbox.write(
            &name,
            format!("#ifdef _WIN32\n{windows}#else\n{}#endif\n", sandbox.read(&name)),
        );
    }
    sandbox.pin_archive();
    sandbox.pin_sdk("\"installed\"");
    sandbox.mingw("sdk/bin/amd_comgr0701.dll", &function("comgr", &[]), "");
    sandbox.mingw("sdk/bin/rocfft.dll", &function("fft", &[]), "");
    let opens = "const char *name(void) { return \"amd_comgr0701.dll\"; }";
    sandbox.mingw("sdk/bin/amdhip64_7.dll", &(function("hip", &[]) + opens), "");
    let packs = message_pack("kpack_search_paths", "../.kpack/blas_lib_@GFXARCH@.kpack");
    // AMD's splitter removes the whole pages of `.hip_fat`, and so leaves the end of some GPU code.
    let last_page = section(".hip_fat", &fat_binary(&ISAS)[1030..]);
    let blas = last_page + &section(".kpackrf", &packs) + &function("gemm", &["hip"]);
    sandbox.mingw(
        "sdk/bin/rocblas.dll",
        &blas,
        "sdk/bin/amdhip64_7.dll -Wl,--out-implib,sdk/lib/librocblas.dll.a",
    );
    sandbox.sh("mv sdk/bin/amdhip64_7.dll sdk/bin/AMDHIP64_7.dll");
    for isa in ISAS {
        sandbox.kernel_data("sdk/bin/rocblas/library", isa);
        sandbox.write(&format!("sdk/.kpack/blas_lib_{isa}.kpack"), code_object(isa));
    }
    sandbox
}

#[test]
#[ignore = "needs mingw-w64 and Wine"]
fn a_cross_build_carries_its_runtime_runs_under_wine_and_is_reproducible() {
    let sandbox = Sandbox::tiny();
    sandbox.edit(RECIPE, "\"arm64\"", "\"amd64\"");
    for_windows_too(&sandbox, "'libtiny-plugin.dll'");
    sandbox
        .run("release tiny --os windows")
        .exits(0)
        .says("Passed work (Wine)")
        .says("lacks tiny-v1.0-amd64.tar.gz");
    let listing =
        sandbox.sh(&format!("unzip -qd x {FOLDER}/*.zip; cd x; echo *.*; ls licenses | wc -l"));
    assert_eq!(
        listing,
        "libgcc_s_seh-1.dll libstdc++-6.dll libtiny-plugin.dll libtiny.dll libwinpthread-1.dll tiny-cli.exe\n3"
    );
    assert!(sandbox.read(&format!("{FOLDER}/release-notes.md")).contains("under Wine"));
    sandbox.run("repro tiny --os windows").exits(0);
    sandbox.run("install tiny --from dir:dist --os windows --gpu q6a --into here").exits(0);
    sandbox.sh("cmp here/tiny-cli.exe x/tiny-cli.exe");
}

#[test]
#[ignore = "needs mingw-w64 and Wine"]
fn a_rocm_zip_has_its_dlls_and_a_missing_one_never_withholds_linux_in_silence() {
    let sandbox = tiny_rocm();
    sandbox.edit(RECIPE, ", 'gfx120X']", "]");
    sandbox.cut("--os linux --out jobs/linux");
    let zip = "tiny-v1.0-windows-gfx1151.zip";
    sandbox
        .run("merge jobs --out dist")
        .exits(1)
        .says(&format!("{zip} of the job tiny-windows-gfx1151"));
    sandbox.run("merge jobs --out dist --allow-partial").exits(0).says(zip);
    sandbox.run("publish dist --to dir:store").exits(1).says(zip);
    sandbox.run("publish dist --to dir:store --allow-partial").exits(0).says(zip);

    sandbox.cut("--os windows --out jobs/windows");
    sandbox.run("merge jobs --out dist").exits(0);
    assert_eq!(
        each(&sandbox.json(&format!("{FOLDER}/manifest.json"))["assets"], "os"),
        ["linux", "windows"]
    );
    let listing = sandbox.sh(&format!(
        "unzip -qd x {FOLDER}/{zip}; cd x; LC_ALL=C ls -d .kpack/* bin/[Aar]*.dll bin/*/*/*lazy*"
    ));
    let expected = ".kpack/blas_lib_gfx1151.kpack bin/AMDHIP64_7.dll bin/amd_comgr0701.dll bin/rocblas.dll \
                    bin/rocblas/library/TensileLibrary_lazy_gfx1151.dat";
    assert_eq!(listing.replace('\n', " "), expected);
    assert!(sandbox.read("x/licenses/hip-runtime/LICENSE").contains("Advanced Micro Devices"));
    for (lost, check, said) in [
        ("bin/amd_comgr0701.dll", "run-time-files", "amd_comgr0701.dll"),
        (".kpack", "kernel-packs", "blas_lib_gfx1151.kpack"),
        ("bin/rocblas", "kernel-data", "TensileLibrary_lazy_gfx1151.dat"),
    ] {
        sandbox.sh(&format!("mv x/{lost} aside"));
        sandbox.is_broken("x --gpu gfx1151", check, said);
        sandbox.sh(&format!("mv aside x/{lost}"));
    }

    sandbox.edit(RECIPE, "bundled = true", "bundled = false");
    let folder = sandbox.cut("--os windows --out thin");
    assert_eq!(
        sandbox.sh(&format!("unzip -Z1 {folder}/*.zip | grep -ci -e roc -e amd || true")),
        "0"
    );
    sandbox.append(RECIPE, "rocm.always-bundled = ['amdhip64_*.dll', 'amd_comgr*.dll']");
    sandbox.cut("--os windows --out thin");
    assert_eq!(
        sandbox.sh(&format!("unzip -Z1 {folder}/*.zip | grep -i -e roc -e amd | grep -v /$")),
        "bin/AMDHIP64_7.dll\nbin/amd_comgr0701.dll\nlicenses/ROCm-Device-Libs/LICENSE\n\
         licenses/rocblas/LICENSE\nlicenses/rocm-llvm/LICENSE"
    );
}
