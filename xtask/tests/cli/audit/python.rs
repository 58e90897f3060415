use crate::support::Sandbox;
use crate::support::bundle::function;

const SITE: &str = "b/lib/python3.12/site-packages";

#[test]
fn an_extension_sees_the_interpreter_and_what_its_package_loads_first() {
    let sandbox = Sandbox::bundle();
    let extension = |callee, flags: &str| {
        sandbox.library(
            &format!("{SITE}/pkg/_C.abi3.so"),
            &function("PyInit__C", &["PyModule_Create2", callee]),
            flags,
        )
    };
    sandbox.library(&format!("{SITE}/torch/lib/libc10.so"), &function("c10", &[]), "");
    extension("c10", &format!("{SITE}/torch/lib/libc10.so"));
    sandbox.is_sound("b");

    sandbox.library(&format!("{SITE}/pkg/deps/libcore.so"), &function("core", &[]), "");
    extension("core", &format!("{SITE}/pkg/deps/libcore.so"));
    sandbox.is_broken("b", "libraries", "libcore.so");
    sandbox.write(&format!("{SITE}/pkg/__init__.py"), "ctypes.CDLL(here / 'deps/libcore.so')");
    sandbox.is_sound("b");
    extension("core", "");
    sandbox.is_broken("b", "symbols", "core");
    sandbox.edit(&format!("{SITE}/pkg/__init__.py"), "')", "', ctypes.RTLD_GLOBAL)");
    sandbox.is_sound("b");

    let python = |defined| {
        sandbox.compile(
            "b/bin/python3.12",
            &(function("main", &[]) + &function(defined, &[])),
            "-rdynamic",
        )
    };
    python("PyModule_Create2");
    sandbox.is_sound("b");
    python("Py_Main");
    sandbox.is_broken("b", "symbols", "PyModule_Create2");
}

#[test]
fn records_and_pth_files_are_true() {
    let sandbox = Sandbox::bundle();
    sandbox.write(
        &format!("{SITE}/t-1.dist-info/RECORD"),
        "\"t/.kpack/a,b.kpack\",sha256=x,4\r\nt/__pycache__/a.pyc,,\r\n",
    );
    sandbox.is_broken("b", "wheels", "t/.kpack/a,b.kpack");
    sandbox.write(&format!("{SITE}/t/.kpack/a,b.kpack"), "");
    sandbox.is_broken("b", "wheels", "t/.kpack/a,b.kpack");
    sandbox.write(&format!("{SITE}/t/.kpack/a,b.kpack"), "KPAK");
    sandbox.write(&format!("{SITE}/t.pth"), "import os\nrelative\n");
    sandbox.is_sound("b");
    sandbox.write(&format!("{SITE}/t.pth"), "/home/runner/t\n");
    sandbox.is_broken("b", "shebangs", "/home/runner/t");
}

#[test]
fn a_compiler_driver_has_its_compiler() {
    let sandbox = Sandbox::bundle();
    sandbox.write("b/llvm/lib/clang/23/include/stddef.h", "");
    sandbox.sh("mkdir b/llvm/bin; echo 'int main() {}' | cc -xc - -o b/llvm/bin/clang; cp b/llvm/bin/clang b/llvm/bin/clang-22");
    sandbox.is_broken("b", "run-time-files", "clang-23");
    sandbox.sh("mv b/llvm/bin/clang-22 b/llvm/bin/clang-23");
    sandbox.is_sound("b");
}
