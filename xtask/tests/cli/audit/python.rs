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

#[test]
fn an_extension_is_for_the_bundled_python() {
    let sandbox = Sandbox::new();
    let extension = |name: &str| {
        sandbox.library(
            &format!("{SITE}/{name}-x86_64-linux-gnu.so"),
            &function("PyInit__C", &[]),
            "",
        );
    };
    sandbox.compile("b/bin/python3.12", &function("main", &[]), "");
    extension("torch/_C.cpython-312");
    extension("engine/_C.cpython-311");
    sandbox.is_broken("b", "python-abi", "engine/_C.cpython-311");
    extension("engine/_C.cpython-312");
    extension("sdk/python3.10/tool.cpython-310");
    sandbox.is_warned("b", "python-abi", "tool.cpython-310");
    extension("sdk/python3.12/tool.cpython-312");
    sandbox.run("audit b").exits(0).never_says("[python-abi]");
}

#[test]
fn python_code_opens_a_library_by_a_name_that_is_shipped() {
    let sandbox = Sandbox::bundle();
    sandbox.library(&format!("{SITE}/pkg/libcore-0123abcd.so.1"), "", "");
    let code = |text: &str| {
        sandbox.write(&format!("{SITE}/pkg/__init__.py"), text);
        "b"
    };
    sandbox.is_broken(
        code("lib = CDLL(Path(__file__).parent / 'libgone.so')"),
        "run-time-files",
        "libgone.so",
    );
    sandbox.is_warned(
        code("NAME = 'libcore.so.1'\ndef load():\n    return ffi.dlopen(NAME)"),
        "run-time-files",
        "libcore.so.1",
    );
    for sound in
        ["CDLL('libcuda.so.1')", "for name in 'libcore.so', 'libcore-0123abcd.so.1': CDLL(name)"]
    {
        sandbox.run(&format!("audit {}", code(sound))).exits(0).never_says("[run-time-files]");
    }
}
