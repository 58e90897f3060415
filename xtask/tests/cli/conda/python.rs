use crate::support::bundle::function;
use crate::support::project::{FOLDER, PINS, RECIPE};
use crate::support::python::SITE;
use crate::support::{Ran, Sandbox, each};

const LOCK: &str = "recipes/locks/release/tiny-linux-amd64.txt";

#[test]
#[ignore = "needs micromamba and pip"]
fn a_bundle_works_where_it_lands() {
    let sandbox = Sandbox::tiny_python();
    sandbox.sh("cd wheels/tiny-engine/engine; head -c 300000 /dev/urandom >a.bin; cp a.bin b.bin");
    sandbox.release().exits(2).says("lock --resolve");
    sandbox.lock_wheels();
    assert!(!sandbox.read(LOCK).contains("amdsmi"));
    sandbox.run("fetch tiny").exits(0);
    sandbox.run("release tiny --offline").exits(0);
    sandbox.run(&format!("verify {FOLDER}")).exits(0);
    let manifest = sandbox.json(&format!("{FOLDER}/manifest.json"));
    assert!(manifest["assets"][0]["parts"].as_array().unwrap().len() > 1);
    let components = each(&manifest["components"]["tiny-linux-amd64"], "name");
    assert!(components.contains(&"tiny-rocm") && components.contains(&"openssl"));

    sandbox.land_python();
    sandbox.sh("mkdir -p links elsewhere/engine; ln -s '../new home/bin/tiny-server' links/one
        ln -s one links/two; echo 'raise SystemExit(9)' >elsewhere/engine/__init__.py");
    let mut server = sandbox.program(sandbox.path("links/two"));
    server.env_clear().env("PYTHONPATH", "/shim").env("PYTHONHOME", "/nowhere");
    let saw = Ran::of(server.current_dir(sandbox.path("elsewhere")).arg("a b")).exits(0).json();
    let site = sandbox.path("new home").join(SITE);
    let sdk = site.join("_rocm_sdk_core");
    assert_eq!(saw["arguments"], serde_json::json!(["--host", "127.0.0.1", "a b"]));
    let with_host = Ran::of(server.arg("--host=::")).exits(0).json();
    assert_eq!(with_host["arguments"], serde_json::json!(["a b", "--host=::"]));
    assert_eq!(saw["user-site"], false);
    assert!(saw["certificates"].as_u64() > Some(0));
    assert_eq!(saw["amdsmi"], format!("{sdk}/share/amd_smi/amdsmi/__init__.py"));
    assert_eq!(saw["triton"], "helper opens libamdhip64.so");
    for (name, value) in [
        ("PYTHONPATH", format!("/shim:{sdk}/share/amd_smi")),
        ("LD_LIBRARY_PATH", format!("{sdk}/lib:{site}/torch/lib:{sdk}/lib/llvm/lib")),
        ("CC", format!("{sdk}/lib/llvm/bin/clang")),
        ("FLASH_ATTENTION_TRITON_AMD_ENABLE", "TRUE".to_owned()),
    ] {
        assert_eq!(saw["environment"][name], value);
    }
    assert_eq!(sandbox.sh("'new home/bin/tiny-cli'"), "console script");
    sandbox.try_sh("grep -rlI --exclude='*.pyc' 'crossdock test' 'new home'").exits(1);

    assert_eq!(sandbox.list(site.join("engine/tests").as_str()), [".kpack"]);
    assert_eq!(sandbox.sh(&format!("stat -c %h '{site}/engine/b.bin'")), "2");
    let untrue = r#"
import base64, hashlib, importlib.metadata as m
for file in [file for wheel in m.distributions() for file in wheel.files]:
    digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_binary()).digest()).rstrip(b"=")
    assert not file.hash or file.hash.value == digest.decode(), file
    print(file.name, bool(file.hash))"#;
    Ran::of(sandbox.program(sandbox.path("new home/bin/bundle-python")).args(["-c", untrue]))
        .exits(0)
        .says("driver.py True")
        .says("tiny-cli True");
    assert!(
        !sandbox.read(&format!("{site}/tiny_engine-1.0.dist-info/RECORD")).contains("test_all")
    );

    // The same interpreter, pinned as one archive as python-build-standalone is.
    sandbox.sh(&format!("cd 'new home'; rm -r {SITE}/* bin/tiny-* bin/bundle-python; cd ..; tar -cf python.tar 'new home'"));
    let pins = sandbox.read(PINS);
    let url = url::Url::from_file_path(sandbox.path("python.tar")).unwrap();
    let start = pins.split("[python.from.conda]").next().unwrap();
    sandbox.write(PINS, format!("{start}from.archive.url = '{url}'\n"));
    sandbox.sh("rm cache/v1/downloads");
    sandbox.release().exits(2).says("python.tar").says("unresolved");
    sandbox.run("lock --resolve").exits(0);
    sandbox.release().exits(0).says("Passed serve");
}

#[test]
#[ignore = "needs micromamba and pip"]
fn a_recipe_that_no_longer_fits_its_wheels_stops() {
    let sandbox = Sandbox::tiny_python();
    sandbox.lock_wheels();
    for (file, old, new, code, message) in [
        (
            RECIPE,
            "\"engine/tests\"",
            "\"**/libamd_comgr.*\"",
            1,
            "which lib/python3.12/site-packages/_rocm_sdk_core/lib/libamdhip64.so.7 needs",
        ),
        (RECIPE, "\"engine/tests\"", "\"**/amd_smi\"", 1, "nothing in the bundle matches"),
        ("recipes/shared/vllm-rocm-fixes.toml", "py_libhip", "py_other", 1, "0 times"),
        (RECIPE, "[\"tiny-engine\"]", "[\"tiny-engine\", \"tiny-rocm\"]", 2, "lock --resolve"),
    ] {
        sandbox.edit(file, old, new);
        sandbox.release().exits(code).says(message);
        sandbox.edit(file, new, old);
    }
    let wheel = sandbox.sha256("index/tiny-rocm/tiny_rocm-1.0-py3-none-any.whl");
    sandbox.edit(LOCK, &wheel, &sandbox.source_digest());
    sandbox.release().exits(2).says("mismatch");

    sandbox.write("wheels/tiny-engine/triton/backends/amd/include/hip.h", "// another");
    sandbox.lock_wheels();
    sandbox.release().exits(1).says("tiny-engine and tiny-rocm have different files");
    sandbox.edit(RECIPE, "[python]", "[python]\noverriding = ['tiny-engine']");
    sandbox.release().exits(0);
    sandbox.sh("cat dist/tiny/v1.0/*.tar.gz | tar -xzO --wildcards '*/hip.h' | grep another");

    sandbox.edit(RECIPE, "[\"tiny-engine\"]", "[\"tiny-engine[device-gfx1201]\"]");
    sandbox.run("lock --resolve").exits(1).says("device-gfx1201");
}

#[test]
#[ignore = "needs micromamba and pip"]
fn the_source_is_built_against_the_bundled_packages() {
    let sandbox = Sandbox::tiny_python();
    sandbox.library(
        "wheels/tiny-rocm/torch/lib/libtorch.so",
        &function("only_in_this_torch", &[]),
        "",
    );
    sandbox.write("wheels/tiny-rocm/torch/__init__.py", "");
    sandbox.write(
        "upstream/setup.py",
        "import os, setuptools, torch
assert os.system('tiny-cli') == 0, 'the scripts of the bundled packages run'
library = setuptools.Extension('ops', ['ops.c'], libraries=['torch'], library_dirs=[torch.__path__[0] + '/lib'])
setuptools.setup(name='ops', version=os.environ['OPS_VERSION'], license='MIT', packages=[], ext_modules=[library])",
    );
    sandbox.write(
        "upstream/ops.c",
        "#include <Python.h>\nint only_in_this_torch(void);
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, \"ops\"};
PyMODINIT_FUNC PyInit_ops(void) { only_in_this_torch(); return PyModule_Create(&definition); }",
    );
    sandbox.pin_archive();
    sandbox.pin_python();
    sandbox.edit(
        RECIPE,
        "[smoke]",
        "build = { requirements = ['setuptools'], env.OPS_VERSION = '{number}' }\n[smoke]",
    );
    sandbox.lock_wheels();
    let recipe = sandbox.read(RECIPE);
    sandbox.append(
        RECIPE,
        "contents = [{ name = 'kernels', files = '*', sources = { folder = 'gpu', names = '*' } }]",
    );
    sandbox.release().exits(1).says("the source has no gpu/*").never_says("Building");
    sandbox.write(RECIPE, recipe);
    sandbox.release().exits(0).says("Building");
    sandbox.land_python();
    sandbox.sh("'new home/bin/bundle-python' -c 'import ops'");
    let installed = sandbox.list(&format!("new home/{SITE}"));
    assert!(installed.iter().any(|name| name == "ops-1.0.dist-info"), "{installed:?}");
    assert!(!installed.iter().any(|name| name == "setuptools"));
}

/// As AMD's `rocm` is: with dependencies that only setup.py knows, on an index with no digests.
#[test]
#[ignore = "needs micromamba and pip"]
fn a_package_with_no_wheel_is_built_from_its_locked_sdist() {
    let sandbox = Sandbox::tiny_python();
    sandbox.lock_wheels();
    sandbox.write(
        "meta-1.0/setup.py",
        "import setuptools
open('meta.py', 'w').write('print(%r)' % setuptools.__version__)
setuptools.setup(name='meta', version='1.0', license='MIT', py_modules=['meta'], install_requires=['tiny-engine'])",
    );
    sandbox.write("index/meta/index.html", "<a href='meta-1.0.tar.gz'>meta-1.0.tar.gz</a>");
    let publish = || sandbox.sh("tar -czf index/meta/meta-1.0.tar.gz meta-1.0");
    publish();
    sandbox.edit(RECIPE, "[\"tiny-engine\"]", "['meta']");
    sandbox.run("lock --resolve").exits(2).says("`python.sdists`");
    sandbox.edit(RECIPE, "[python]", "[python]\nsdists = ['Meta']");
    sandbox.run("lock --resolve").exits(0);
    let digest = sandbox.sha256("index/meta/meta-1.0.tar.gz");
    let lock = sandbox.read(LOCK);
    assert!(lock.contains(&format!("meta==1.0 --hash=sha256:{digest}\n")), "{lock}");

    sandbox.sh("cp index/meta/meta-1.0.tar.gz locked; touch meta-1.0/changed");
    publish();
    sandbox.release().exits(1).says(&format!("says {digest}"));
    sandbox.sh("mv locked index/meta/meta-1.0.tar.gz");
    sandbox.release().exits(0);
    sandbox.land_python();
    let builder = sandbox.sh("'new home/bin/bundle-python' -m meta");
    assert!(lock.contains(&format!("# only to build:\nsetuptools=={builder} ")), "{lock}");
}

#[test]
#[ignore = "needs micromamba and pip"]
fn a_stand_in_is_sealed_but_never_published() {
    let sandbox = Sandbox::tiny_python();
    sandbox.write("wheels/tiny-rocm/more-metadata", "Classifier: Private :: Stand-in\n");
    sandbox.lock_wheels();
    sandbox.release().exits(0);
    assert!(sandbox.read(&format!("{FOLDER}/release-notes.md")).contains("is a stand-in"));
    sandbox.run(&format!("merge {FOLDER} --out merged")).exits(0);
    for folder in [FOLDER, "merged"] {
        let publish = format!("publish {folder} --to dir:store --allow-partial");
        sandbox.run(&publish).exits(1).says("tiny-rocm is a stand-in");
    }
    assert!(!sandbox.path("store").exists());
}
