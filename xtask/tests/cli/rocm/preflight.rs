//! What can be known before a build is refused before it.

use std::process::Command;

use crate::support::project::{PINS, RECIPE};
use crate::support::server::{Response, listen};
use crate::support::{Ran, Sandbox};

const RELEASE: &str = "release tiny --gpu gfx1151";

#[test]
#[ignore = "needs CMake"]
fn an_sdk_that_would_not_fit_is_not_fetched() {
    let sandbox = Sandbox::tiny_rocm();
    let server = sandbox.serve_sdk();
    sandbox.run("lock --resolve").exits(0);
    let resolved = server.state().requests.len();
    sandbox.append(PINS, "disk = '900000TiB'");
    sandbox.edit(RECIPE, "bundled = true", "bundled = true, device-targets = ['tiny-hip']");
    for command in ["release", "compile", "doctor"] {
        let ran = sandbox.run(&format!("{command} tiny --gpu gfx1151")).exits(2);
        ran.says("are for ROCm").says("CROSSDOCK_CACHE");
    }
    assert_eq!(server.state().requests.len(), resolved);

    // One that is in the cache takes no more room.
    sandbox.edit(PINS, "900000TiB", "1MiB");
    sandbox.run(RELEASE).exits(0);
    sandbox.edit(PINS, "1MiB", "900000TiB");
    sandbox.run(RELEASE).exits(0);
}

#[test]
#[ignore = "needs CMake"]
fn a_newer_glibc_or_a_missing_part_of_the_sdk_stops_the_build() {
    let sandbox = Sandbox::tiny_rocm();
    let glibc = format!("glibc = '{}'", crate::support::host_glibc());
    for (file, old, new, said) in [
        (PINS, &*glibc, "glibc = '2.28'", "must run on glibc 2.28, but would be compiled"),
        (
            RECIPE,
            "bundled = true",
            "bundled = true, programs = ['helper']",
            "the build runs helper",
        ),
        (
            RECIPE,
            "bundled = true",
            "bundled = false, always-bundled = ['libx.*']",
            "no library libx.*",
        ),
        (RECIPE, "1MiB", "900000TiB", "of disk"),
    ] {
        sandbox.edit(file, old, new);
        let ran = sandbox.run(&format!("{RELEASE} --rocm-path sdk")).exits(2);
        ran.says(said).says("help: ").never_says("Building");
        sandbox.edit(file, new, old);
    }
}

#[test]
#[ignore = "needs CMake"]
fn a_later_recipe_is_examined_before_the_first_is_built() {
    let sandbox = Sandbox::tiny_rocm();
    let other = sandbox.read(RECIPE).replace("{owner}/tiny", "{owner}/other");
    sandbox.write("recipes/other.toml", other.replace("'gfx120X'", "'gfx110X'"));
    let ran = sandbox.run("release tiny other --rocm-path sdk").exits(1);
    ran.says("no rocBLAS kernels for gfx1100").never_says("Building");
}

#[test]
#[ignore = "needs CMake"]
fn compile_fails_if_it_stored_nothing() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.edit(RECIPE, "bundled = true", "bundled = true, device-targets = ['tiny-hip']");
    let ran = sandbox.run("compile tiny --gpu gfx1151 --rocm-path sdk").exits(1);
    ran.says("stored no device code for gfx1151");
}

#[test]
#[ignore = "needs mmdebstrap"]
fn a_debian_package_that_is_gone_is_named() {
    let sandbox = Sandbox::tiny_rocm();
    sandbox.pin_sdk("{ debian = { suite = 'bookworm', packages = ['librocblas99'] } }");
    sandbox.run(RELEASE).exits(2).says("librocblas99").says("check the names");

    // apt's own mirror, as it is when its pool has moved on before its index.
    let proxy = listen(|request| {
        if request.target.contains("/dash_") {
            return Response::new(404, "");
        }
        let fetched = Command::new("curl").args(["-fsL", &request.target]).output().unwrap();
        Response::new(if fetched.status.success() { 200 } else { 404 }, fetched.stdout)
    });
    sandbox.edit(PINS, "librocblas99", "dash");
    let ran = Ran::of(sandbox.command(RELEASE).env("http_proxy", proxy)).exits(2);
    ran.says("/dash_").says("404");
}
