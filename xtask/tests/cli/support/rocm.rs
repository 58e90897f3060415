//! An SDK in TheRock's layout, and the tiny project as a ROCm recipe. The SDK's libraries are real
//! ELF files; its compilers are scripts that record their calls.

use super::Sandbox;
use super::bundle::function;
use super::gpu::{code_object, hip_code, message_pack, section};
use super::project::{FOLDER, PINS, RECIPE};
use super::server::Server;

pub const ISAS: [&str; 3] = ["gfx1151", "gfx1200", "gfx1201"];

/// The "backend" is C that holds a fat binary, with a source file for each target.
const BACKEND: &str = r#"find_library(BLAS rocblas REQUIRED)
    string(REPLACE ";" "+" isas "${CMAKE_HIP_ARCHITECTURES}")
    add_library(tiny-hip MODULE ${isas}.c)
    target_link_libraries(tiny-hip PRIVATE ${BLAS})
    add_dependencies(tiny-cli tiny-hip)"#;

pub const SKIP_SIMULATOR: &str = "skip-simulator = 'The SDK of these tests has no real runtime.'";

impl Sandbox {
    /// With the SDK in `sdk/`, pinned as installed.
    pub fn tiny_rocm() -> Self {
        let sandbox = Self::tiny_rocm_with(BACKEND);
        for isas in [&ISAS[..], &ISAS[..1], &ISAS[1..], &ISAS[1..2], &ISAS[2..]] {
            let source = hip_code(isas) + &function("backend", &["gemm"]);
            sandbox.write(&format!("upstream/{}.c", isas.join("+")), source);
        }
        sandbox.pin_archive();
        sandbox.pin_sdk("\"installed\"");
        sandbox.sdk();
        sandbox
    }

    pub fn tiny_rocm_with(backend: &str) -> Self {
        let sandbox = Self::tiny_with(backend);
        for (old, new) in [
            (
                "boards = [\"q6a\"]",
                "rocm = { sdks = 'engines', bundled = true, targets = ['gfx1151', 'gfx120X'] }",
            ),
            ("\"arm64\"", "\"amd64\""),
            ("\"cortex-a76\"", "\"native\""),
            ("[smoke]", &format!("[smoke]\n{SKIP_SIMULATOR}")),
            ("plugins = [", "folder = 'bin'\nplugins = ['libtiny-hip.so', "),
            ("package = \"tiny-engine\"", ""),
        ] {
            sandbox.edit(RECIPE, old, new);
        }
        sandbox
    }

    pub fn pin_sdk(&self, from: &str) {
        let (pins, glibc) = (self.read(PINS), super::host_glibc());
        let sources = pins.split("[sdks").next().unwrap();
        self.write(
            PINS,
            format!(
                "{sources}[sdks.engines]\nversion = '10.1.0'\nglibc = '{glibc}'\nfrom = {from}\n"
            ),
        );
    }

    /// Makes the backend run the launcher for each ISA, with a driver that lists one device job.
    pub fn add_hip_source(&self) {
        self.script(
            "upstream/driver",
            r#"isa=${1#*=}
            echo " \"$(dirname "$0")/job\" -o \"$TMPDIR/code\" -emit-obj -fcuda-is-device -target-cpu $isa -x hip" >&2"#,
        );
        self.script("upstream/job", r#"echo code >"$2""#);
        self.append(
            "upstream/extra.cmake",
            "\nforeach(isa ${CMAKE_HIP_ARCHITECTURES})
              add_custom_command(TARGET tiny-hip POST_BUILD VERBATIM
                COMMAND ${CMAKE_HIP_COMPILER_LAUNCHER} ${CMAKE_SOURCE_DIR}/driver --offload-arch=${isa})
            endforeach()",
        );
        self.pin_archive();
        self.pin_sdk("'installed'");
    }

    /// Moves `sdk/` into a tarball, serves that under every family's name, and pins it unresolved.
    pub fn serve_sdk(&self) -> Server {
        let server = Server::start();
        self.sh("tar -C sdk -czf sdk.tar.gz .; rm -r sdk");
        for family in ["gfx1151", "gfx120X-all", "multiarch"] {
            let tarball = std::fs::read(self.path("sdk.tar.gz")).unwrap();
            server.serve(&format!("/therock-dist-linux-{family}-10.1.0.tar.gz"), tarball);
        }
        let tarball = format!("{}/therock-dist-{{os}}-{{family}}-{{version}}.tar.gz", server.url);
        self.write(
            "recipes/policy/rocm.toml",
            format!(
                "schema = 1\ninstalled = []\n[[lines]]\nfrom = '10.0'\nbelow = '11.0'
                tarball = '{tarball}'\nwheels = ''\nall-isas = 'multiarch'"
            ),
        );
        self.pin_sdk("{ therock = {} }");
        server
    }

    fn sdk(&self) {
        self.write("sdk/.info/version", "10.1.0\n");
        self.write("sdk/lib/llvm/lib/clang/31/include/stddef.h", "");
        self.write("sdk/lib/llvm/amdgcn/bitcode/ocml.bc", "BC");
        self.write("sdk/share/doc/rocblas/LICENSE.md", "Terms of rocBLAS.");
        for component in ["rocm-llvm", "ROCm-Device-Libs", "numactl"] {
            self.write(&format!("sdk/share/doc/{component}/LICENSE"), "Terms of a third party.");
        }
        for tool in ["clang++", "opt"] {
            let record = format!("echo \"{tool} $*\" >>'{}'", self.path("calls"));
            self.script(
                &format!("sdk/lib/llvm/bin/{tool}"),
                &format!("{record}; echo 'AMD clang version 31.0.0git'"),
            );
        }
        let beside = "-Wl,--enable-new-dtags,-rpath,'$ORIGIN:$ORIGIN/rocm_sysdeps/lib'";
        let numa = "sdk/lib/rocm_sysdeps/lib/librocm_sysdeps_numa.so.1";
        self.library(numa, &function("numa", &[]), "");
        self.library("sdk/lib/libamd_comgr.so.3", &function("comgr", &[]), "");
        self.library("sdk/lib/librocfft.so.0", &function("fft", &[]), "");
        self.library(
            "sdk/lib/libamdhip64.so.7",
            &function("hip", &["numa"]),
            &format!("{numa} {beside}"),
        );
        let packs = message_pack("kpack_search_paths", "../.kpack/blas_lib_@GFXARCH@.kpack");
        let blas = section(".rocm_kpack_ref", &[packs]) + &function("gemm", &["hip"]);
        self.library(
            "sdk/lib/librocblas.so.5",
            &blas,
            &format!("sdk/lib/libamdhip64.so.7 {beside}"),
        );
        self.sh("cd sdk; ln -s lib/llvm llvm; cd lib; mv librocblas.so.5 librocblas.so.5.4
            ln -s librocblas.so.5.4 librocblas.so.5; ln -s librocblas.so.5 librocblas.so");
        for isa in ISAS {
            self.kernel_data("sdk/lib/rocblas/library", isa);
            self.write(&format!("sdk/.kpack/blas_lib_{isa}.kpack"), code_object(isa));
        }
    }
}

impl Sandbox {
    /// Makes the backend link the SDK's `library`, and contain the C code `source`.
    pub fn use_sdk_library(&self, library: &str, source: &str) {
        self.write("upstream/user.c", source);
        if !self.read("upstream/extra.cmake").contains("user.c") {
            self.append(
                "upstream/extra.cmake",
                &format!(
                    "\nfind_library(USED {library} REQUIRED)
                    target_sources(tiny-hip PRIVATE user.c)
                    target_link_libraries(tiny-hip PRIVATE -Wl,--no-as-needed ${{USED}})"
                ),
            );
        }
        self.pin_archive();
        self.pin_sdk("'installed'");
    }

    /// Releases one family, unpacks it into `x/`, and returns the manifest's entry for `library`.
    #[track_caller]
    pub fn shipped(&self, gpu: &str, library: &str) -> serde_json::Value {
        self.sh("rm -rf dist x; mkdir x");
        self.run(&format!("release tiny --rocm-path sdk --gpu {gpu}")).exits(0);
        self.sh(&format!("tar -xf {FOLDER}/*.tar.gz -C x --strip-components=1"));
        let manifest = self.json(&format!("{FOLDER}/manifest.json"));
        let jobs = manifest["components"].as_object().unwrap().values();
        let mut components = jobs.flat_map(|job| job.as_array().unwrap());
        components.find(|component| component["name"] == library).unwrap().clone()
    }
}
