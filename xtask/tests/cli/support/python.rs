//! A Python bundle in miniature: the real interpreter and uv, and small wheels in AMD's layout.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as URL_SAFE_NO_PAD, Engine};

use super::bundle::function;
use super::project::{PINS, RECIPE};
use super::{PACKAGE, Sandbox};

pub const SITE: &str = "lib/python3.12/site-packages";
pub const CLANG: &str = "wheels/tiny-rocm/_rocm_sdk_core/lib/llvm/bin/clang";

const TRITON_HELPER: &str = r#"#include <Python.h>
#include <dlfcn.h>
#include "hip.h"
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "hip_utils"};
PyMODINIT_FUNC PyInit_hip_utils(void) {
    const char *library = "/*py_libhip_search_path*/";
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddStringConstant(module, "library", dlopen(library, RTLD_NOW) ? library : "nothing");
    return module;
}"#;

impl Sandbox {
    /// The folder of Python's validators for CycloneDX and JSON Schema, installed once for all runs.
    pub fn validators(&self) -> &'static str {
        let tools = concat!(env!("CARGO_TARGET_TMPDIR"), "/validators");
        self.sh(&format!("exec 9>'{tools}.lock'; flock 9
            [ -d '{tools}/cyclonedx' ] || pip3 install -q --target '{tools}' 'cyclonedx-python-lib[json-validation]==11.*'"));
        tools
    }

    /// Each folder of `wheels/` becomes a wheel when `lock_wheels` is called.
    pub fn tiny_python() -> Self {
        let sandbox = Self::tiny();
        let index = url::Url::from_directory_path(sandbox.path("index")).unwrap();
        let recipe = include_str!("../../fixtures/tiny-python.toml");
        sandbox.write(RECIPE, recipe.replace("INDEX", index.as_str()));
        sandbox.pin_python();
        let downloads = concat!(env!("CARGO_TARGET_TMPDIR"), "/downloads");
        sandbox.sh(&format!(
            "mkdir -p '{downloads}' cache/v1 recipes/shared wheels/tiny-engine
            ln -s '{downloads}' cache/v1/downloads
            cp '{PACKAGE}/recipes/shared/vllm-rocm-fixes.toml' recipes/shared
            cp -r '{PACKAGE}/tests/fixtures/engine' wheels/tiny-engine"
        ));
        let driver = "def load():\n    mod = compile_module_from_src(src=src, name=\"hip_utils\", \
            include_dirs=include_dirs)\n    return mod\n";
        for (path, text) in [
            ("tiny-engine/engine/__init__.py", "def main():\n    print('console script')\n"),
            ("tiny-engine/engine/tests/test_all.py", "pass\n"),
            ("tiny-engine/engine/tests/.kpack/blas.kpack", "kernels"),
            ("tiny-rocm/_rocm_sdk_core/share/amd_smi/amdsmi/__init__.py", ""),
            ("tiny-rocm/triton/backends/amd/driver.py", driver),
            ("tiny-rocm/triton/backends/amd/driver.c", TRITON_HELPER),
            ("tiny-rocm/triton/backends/amd/include/hip.h", ""),
        ] {
            sandbox.write(&format!("wheels/{path}"), text);
        }
        sandbox.script(CLANG, "exit 0");
        let libraries = "wheels/tiny-rocm/_rocm_sdk_core/lib";
        let comgr = format!("{libraries}/libamd_comgr.so.3");
        sandbox.library(&comgr, &function("comgr", &[]), "");
        sandbox.library(
            &format!("{libraries}/libamdhip64.so.7"),
            &function("hip", &["comgr"]),
            &comgr,
        );
        sandbox.library(&format!("{libraries}/llvm/lib/libomp.so"), &function("omp", &[]), "");
        let elsewhere = "-Wl,-rpath,/home/builder/torch/lib";
        sandbox.library("wheels/tiny-rocm/torch/lib/libc10.so", &function("c10", &[]), elsewhere);
        sandbox
    }

    pub fn pin_python(&self) {
        let mirror = include_str!("../../../recipes/pins/mirror.toml");
        let start = mirror.find("[python]").unwrap();
        self.append(PINS, &mirror[start..mirror.find("[sdks.").unwrap()]);
    }

    /// Publishes the wheels on a PEP 503 index in `index/`, and locks them.
    pub fn lock_wheels(&self) {
        for name in self.list("wheels") {
            let stem = format!("{}-1.0", name.replace('-', "_"));
            let info = format!("wheels/{name}/{stem}.dist-info");
            let mut metadata = format!(
                "Metadata-Version: 2.4\nName: {name}\nVersion: 1.0\nLicense-Expression: MIT\n"
            );
            if name == "tiny-engine" {
                metadata += "Requires-Dist: tiny-rocm\nRequires-Dist: amdsmi\n";
                self.write(
                    &format!("{info}/entry_points.txt"),
                    "[console_scripts]\ntiny-cli = engine:main\n",
                );
            }
            let more = std::fs::read_to_string(self.path(&format!("wheels/{name}/more-metadata")));
            self.write(&format!("{info}/METADATA"), metadata + &more.unwrap_or_default());
            self.write(
                &format!("{info}/WHEEL"),
                "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
            );
            let wheel = format!("{stem}-py3-none-any.whl");
            let files = self.sh(&format!("cd wheels/{name}; rm -f */RECORD; find * -type f"));
            let row = |file| {
                let digest = hex::decode(self.sha256(&format!("wheels/{name}/{file}"))).unwrap();
                format!("{file},sha256={},\n", URL_SAFE_NO_PAD.encode(digest))
            };
            let rows: String = files.lines().map(row).collect();
            self.write(&format!("{info}/RECORD"), format!("{rows}{stem}.dist-info/RECORD,,\n"));
            self.sh(&format!("rm -rf index/{name}; mkdir -p index/{name}; cd wheels/{name}; zip -qrD ../../index/{name}/{wheel} ."));
            let digest = self.sha256(&format!("index/{name}/{wheel}"));
            self.write(
                &format!("index/{name}/index.html"),
                format!("<a href=\"{wheel}#sha256={digest}\">{wheel}</a>"),
            );
        }
        self.sh("rm -rf recipes/locks cache/v1/uv");
        self.run("lock --resolve").exits(0);
    }

    /// Joins the released parts into a folder with a space in its name, and removes the build.
    pub fn land_python(&self) {
        self.sh("mkdir 'new home'; cat dist/tiny/v1.0/*.tar.gz | tar -xz --strip-components=1 -C 'new home'
            rm -r cache/v1/builds cache/v1/uv");
    }
}
