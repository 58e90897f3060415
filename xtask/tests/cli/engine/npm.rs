//! The real npm, with a registry on loopback.

use serde_json::{Value, json};

use super::{native, unpack};
use crate::support::project::{FOLDER, PINS};
use crate::support::server::Server;
use crate::support::{Ran, Sandbox};

const EMBEDS_PAGE: &str = r#"file(READ web/dist/page.txt page)
file(WRITE ${CMAKE_BINARY_DIR}/page.c "const char page[] = \"${page}\";")
target_sources(tiny-cli PRIVATE ${CMAKE_BINARY_DIR}/page.c)"#;

const INPUT: &str = r#"[sources.tiny.inputs.page]
into = "web/dist"
from.npm = { project = "web", output = "out", env = { TAG = "{upstream-tag}" }, reads = ["lib"] }
npm-licenses = { project = "web", code = "src", other-code = ["lib"], also = ["work*"] }"#;

const BUILD: &str = r#"const fs = require('fs');
if (!process.env.NODE_OPTIONS.includes('old-space-size=99')) throw 'the options of .npmrc are lost';
fs.readFileSync('../lib/part.js');
fs.mkdirSync('out');
fs.writeFileSync('out/page.txt', `${require('./src/page.js')} of ${process.env.TAG} at ${Date.now()}`);"#;

/// Serves a package as the registry's API describes it, and returns its entry for a lock file.
fn publish(
    sandbox: &Sandbox,
    registry: &Server,
    name: &str,
    version: &str,
    dependencies: Value,
) -> Value {
    let manifest = json!({ "name": name, "version": version, "dependencies": dependencies, "scripts": { "install": "exit 1" } });
    sandbox.write("package/package.json", manifest.to_string());
    sandbox.write("package/index.js", format!("module.exports = '{name} {version}';"));
    sandbox.write("package/LICENSE.md", format!("the terms of {name} {version}"));
    let digest = sandbox.sh("tar -czf package.tgz package; sha512sum package.tgz | cut -d' ' -f1 | tr a-f A-F | basenc -d --base16 | base64 -w0");
    let (path, integrity) = (format!("/{name}/-/{version}.tgz"), format!("sha512-{digest}"));
    registry.serve(&path, std::fs::read(sandbox.path("package.tgz")).unwrap());
    let (tarball, listing) =
        (format!("{}{path}", registry.url), format!("/{}", name.replace('/', "%2f")));
    let known =
        registry.state().files.get(&listing).map(|bytes| serde_json::from_slice(bytes).unwrap());
    let mut all = known.unwrap_or(json!({ "name": name }));
    all["versions"][version] = json!({ "name": name, "version": version, "dist": { "tarball": tarball, "integrity": integrity } });
    registry.serve(&listing, all.to_string());
    json!({ "version": version, "resolved": tarball, "integrity": integrity, "license": "MIT", "dependencies": dependencies })
}

fn project() -> (Sandbox, Server) {
    let (sandbox, registry) = (native(EMBEDS_PAGE), Server::start());
    let publish =
        |name, version, dependencies| publish(&sandbox, &registry, name, version, dependencies);
    let wanted = json!({
        "@ui/widget": "1.0.0", "inner": "2.0.0", "part": "1.0.0", "tester": "1.0.0", "worker": "1.0.0",
    });
    let lock = json!({ "lockfileVersion": 3, "packages": {
        "": { "devDependencies": wanted },
        "node_modules/@ui/widget": publish("@ui/widget", "1.0.0", json!({ "inner": "1.0.0" })),
        "node_modules/@ui/widget/node_modules/inner": publish("inner", "1.0.0", json!({})),
        "node_modules/inner": publish("inner", "2.0.0", json!({})),
        "node_modules/part": publish("part", "1.0.0", json!({})),
        "node_modules/tester": publish("tester", "1.0.0", json!({})),
        "node_modules/worker": publish("worker", "1.0.0", json!({})),
    } });
    sandbox.write("upstream/web/package-lock.json", lock.to_string());
    sandbox.write(
        "upstream/web/package.json",
        json!({ "scripts": { "build": "node build.js" }, "devDependencies": wanted }).to_string(),
    );
    sandbox.write("upstream/web/build.js", BUILD);
    sandbox.write("upstream/web/.npmrc", "node-options=--max-old-space-size=999");
    sandbox.write("upstream/lib/part.js", "import 'part';");
    sandbox.write("upstream/web/src/page.js", "module.exports = require('@ui/widget/index.js');");
    sandbox.write("upstream/web/src/page.spec.js", "require('tester');");
    sandbox.write("upstream/web/src/types.ts", "import type { Test } from 'tester';");
    (sandbox, registry)
}

fn release(sandbox: &Sandbox, registry: &Server) -> Ran {
    sandbox.pin_archive();
    sandbox.append(PINS, INPUT);
    let mut command = sandbox.command("release tiny");
    command.env("npm_config_registry", &registry.url).env("npm_config_noproxy", "127.0.0.1");
    Ran::of(command.env("npm_config_fetch_retries", "0"))
}

#[test]
#[ignore = "needs npm, CMake and Ninja"]
fn a_page_is_built_from_its_lock_and_only_what_it_imports_is_credited() {
    let (sandbox, registry) = project();
    release(&sandbox, &registry).exits(0);
    unpack(&sandbox);
    sandbox.sh("grep -q '@ui/widget 1.0.0 of v1.0 at 946684800000' x/tiny-cli");
    assert_eq!(sandbox.list("x/licenses"), ["@ui", "inner", "part", "tiny", "worker"]);
    assert_eq!(sandbox.read("x/licenses/inner/LICENSE"), "the terms of inner 1.0.0");
    let purls = sandbox.sh(&format!("grep -o 'pkg:npm/[^\"]*' {FOLDER}/sbom.cdx.json"));
    assert_eq!(
        purls,
        "pkg:npm/%40ui/widget@1.0.0\npkg:npm/inner@1.0.0\npkg:npm/part@1.0.0\npkg:npm/worker@1.0.0"
    );

    sandbox.append("upstream/main.c", "/* The page is as it was. */");
    release(&sandbox, &registry).exits(0).never_says("with npm");
    sandbox.append("upstream/lib/part.js", "// Another version.");
    release(&sandbox, &registry).exits(0).says("with npm");
    sandbox.write("upstream/web/build.js", "console.log('no room for the page'); process.exit(3)");
    release(&sandbox, &registry).exits(1).says("input `page`").says("no room for the page");
    sandbox.write("upstream/web/build.js", "");
    release(&sandbox, &registry).exits(1).says("made no folder out");
}

#[test]
#[ignore = "needs npm, CMake and Ninja"]
fn a_package_that_is_not_the_locked_one_is_refused() {
    let (sandbox, registry) = project();
    publish(&sandbox, &registry, "worker", "1.0.0", json!({ "other": "1" }));
    assert!(release(&sandbox, &registry).says("EINTEGRITY").code != Some(0));

    // With a page that upstream has built, the packages are read only for their licences.
    sandbox.write("prebuilt/page.txt", "page");
    sandbox.sh("tar -czf files/page.tgz prebuilt");
    let digest = sandbox.sha256("files/page.tgz");
    let from = format!(
        "from.archive = {{ url = '../files/page.tgz', sha256 = '{digest}', folder = 'prebuilt' }} #"
    );
    sandbox.edit(PINS, "from.npm", &from);
    let mut command = sandbox.command("release tiny");
    command.env("npm_config_registry", &registry.url).env("npm_config_noproxy", "127.0.0.1");
    Ran::of(&mut command).exits(1).says("worker 1.0.0 does not have the SHA-512");
}
