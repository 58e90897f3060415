//! Debian's own Lemonade installs, then upgrades, what was published. It exits with 0 when an
//! upgrade fails, so only its files and its table of backends are believed.

use serde_json::{Value, json};

use super::with_callers_cache;
use crate::support::project::{PINS, RECIPE};
use crate::support::{PACKAGE, Ran, Sandbox};

const ROOT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/lemonade");

/// Lemonade refuses a gfx1151 whose kernel is too old to report these.
const SAVE_AREAS: &str = "cwsr_size 19185664\nctl_stack_size 16384\n";

/// A machine with one GPU, which KFD reports as `gfx_target_version`.
fn prepare(sandbox: &Sandbox, gfx_target_version: u32) {
    sandbox.sh(&format!(
        r#"exec 9>'{ROOT}.lock'; flock 9
        [ -d '{ROOT}' ] || {{
            rm -rf '{ROOT}.new'
            mmdebstrap --mode=chrootless --variant=extract --format=directory --aptopt='Acquire::Check-Valid-Until "false"' \
                --include=lemonade-server,base-files,coreutils,curl,dash,grep,gzip,tar,unzip forky '{ROOT}.new'
            mv '{ROOT}.new' '{ROOT}'
        }}
        mkdir -p etc/ssl/certs tmp
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=github.com -addext subjectAltName=DNS:github.com \
            -keyout tls.key -out etc/ssl/certs/ca-certificates.crt"#
    ));
    for (path, text) in [
        ("etc/hosts", "127.0.0.1 localhost github.com\n"),
        ("home/config/config.json", r#"{"no_fetch_executables": false}"#),
        ("home/rocm/.info/version", "7.2.4\n"),
        ("home/rocm/lib/libamdhip64.so", ""),
        (
            "sys/class/kfd/kfd/topology/nodes/1/properties",
            &format!("gfx_target_version {gfx_target_version}\ndrm_render_minor 128\n{SAVE_AREAS}"),
        ),
    ] {
        sandbox.write(path, text);
    }
}

fn overlay(base: &mut Value, top: &Value) {
    match top.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| overlay(&mut base[key], value)),
        None => *base = top.clone(),
    }
}

/// What Lemonade's commands call a backend, whatever its channel.
fn family(backend: &str) -> &str {
    backend.split('-').next().unwrap()
}

/// Returns the installed version, after checking that Lemonade's table agrees.
fn install(sandbox: &Sandbox, recipe: &str, backend: &str, fragment: &Value) -> (String, Ran) {
    let mut pins =
        sandbox.json(&format!("{ROOT}/usr/share/lemonade-server/resources/backend_versions.json"));
    overlay(&mut pins, fragment);
    overlay(&mut pins, &json!({ "therock": { "version": "7.2.4" } }));
    sandbox.write("pins.json", pins.to_string());
    let channel = backend.strip_prefix("rocm-").unwrap_or("stable");
    sandbox.write(
        "home/config/config.json",
        json!({ "no_fetch_executables": false, "rocm_channel": channel }).to_string(),
    );
    let ran = sandbox.try_sh(&format!(
        "bwrap --dev-bind / / --unshare-user --uid 0 --cap-add ALL --unshare-net --die-with-parent \
            python3 '{PACKAGE}/tests/fixtures/lemonade.py' '{ROOT}' {recipe}:{}", family(backend))).exits(0);
    let version = sandbox.path(&format!("home/cache/bin/{recipe}/{backend}/version.txt"));
    (std::fs::read_to_string(version).unwrap_or_default(), ran)
}

/// A recipe stands at the left edge, and its further backends are indented below it.
fn state(table: &Ran, recipe: &str, backend: &str) -> String {
    let mut rows = table.stdout.lines().skip_while(|row| !row.starts_with(&format!("{recipe} ")));
    let own = rows.next().into_iter().chain(rows.take_while(|row| row.starts_with(' ')));
    let mut words = own.flat_map(str::split_whitespace).skip_while(|word| *word != family(backend));
    words.nth(1).unwrap_or_else(|| panic!("{table:?}")).to_owned()
}

/// `release` cuts one release, at the given revision, and returns its folder.
fn installs_then_upgrades(
    sandbox: &Sandbox,
    [recipe, backend, server]: [&str; 3],
    release: impl Fn(u32) -> String,
) {
    let mut installed = String::new();
    for revision in [1, 2] {
        let folder = release(revision);
        sandbox.run(&format!("publish {folder} --to dir:store --allow-partial")).exits(0);
        let manifest = sandbox.json(&format!("{folder}/manifest.json"));
        let fragment = sandbox.json(&format!("{folder}/backend_versions.json"));
        if revision == 2 {
            let asset = &manifest["assets"][0];
            let last = asset["parts"].as_array().unwrap().last().unwrap_or(asset)["sha256"]
                .as_str()
                .unwrap();
            let wrong =
                serde_json::from_str(&fragment.to_string().replace(last, &"0".repeat(64))).unwrap();
            let (version, table) = install(sandbox, recipe, backend, &wrong);
            let table = table.says(&"0".repeat(64));
            assert_eq!(
                (version, &*state(&table, recipe, backend)),
                (installed, "update_required"),
                "{table:?}"
            );
        }
        let table;
        (installed, table) = install(sandbox, recipe, backend, &fragment);
        assert_eq!(manifest["tag"], installed, "{}\n{}", table.stdout, table.stderr);
        assert_eq!(state(&table, recipe, backend), "installed");
        sandbox.sh(&format!(
            r#"rm -rf unpacked; mkdir unpacked
            cat {folder}/*.tar.gz >whole || cp {folder}/*.zip whole; bsdtar -xf whole -C unpacked
            ours=$(find unpacked -name {server}); theirs=$(find home/cache/bin/{recipe}/{backend} -name {server})
            diff -r --no-dereference -x version.txt "${{ours%/*}}" "${{theirs%/*}}""#
        ));
    }
}

#[test]
#[ignore = "needs Debian's Lemonade"]
fn whisper_and_a_split_vllm_from_fixtures() {
    for (recipe, repository, tag, archive) in [
        (
            "whispercpp",
            "whisper.cpp-rocm",
            "{version}",
            "name = 'whisper-{tag}-linux-rocm-{target}.tar.gz'",
        ),
        (
            "vllm",
            "vllm-rocm",
            "vllm{bare-version}-rocm{rocm-full}-{target}",
            "name = '{tag}-x64.tar.gz'\nsplit = '6KiB'",
        ),
    ] {
        let (sandbox, server) =
            (Sandbox::tiny_rocm(), format!("{}-server", recipe.trim_end_matches("cpp")));
        sandbox
            .sh(&format!("sed -i s/tiny-cli/{server}/g {RECIPE} upstream/*.txt upstream/*.cmake"));
        sandbox.pin_archive();
        sandbox.pin_sdk("\"installed\"");
        sandbox.edit(RECIPE, "name = \"tiny-{tag}-{target}.tar.gz\"", archive);
        sandbox.edit(RECIPE, "tag = \"{version}\"", &format!("tag = '{tag}'"));
        sandbox.append(RECIPE, &format!("[lemonade]\nrecipe = '{recipe}'\nbackend = 'rocm'\nrepository = 'lemonade-sdk/{repository}'"));
        prepare(&sandbox, 120001);
        let pins = sandbox.read(PINS);
        installs_then_upgrades(&sandbox, [recipe, "rocm", &server], |revision| {
            sandbox.write(
                PINS,
                pins.replace("[sources.tiny]", &format!("[sources.tiny]\nrevision = {revision}")),
            );
            sandbox.cut("--gpu gfx120X")
        });
    }
}

/// Releases a built-in recipe with ROCm 7.2, at two revisions of its source `pin`.
fn from_a_real_build(arguments: &str, pin: &str, gfx_target_version: u32, names: [&str; 3]) {
    const PINS: &str = "recipes/pins/mirror-rocm7.toml";
    let sandbox = Sandbox::new();
    // Lemonade takes no .deb.
    sandbox
        .sh(&format!("cp -rL '{PACKAGE}/recipes' .; sed -i '/^package = /d' recipes/*-rocm.toml recipes/*-vulkan.toml"));
    sandbox.append("recipes/shared/ggml.toml", "[smoke]\nskip-simulator = 'Other tests run it.'");
    prepare(&sandbox, gfx_target_version);
    let pins = sandbox.read(PINS);
    installs_then_upgrades(&sandbox, names, |revision| {
        sandbox.write(PINS, format!("{pins}\n[sources.{pin}]\nrevision = {revision}\n"));
        let mut command =
            sandbox.command(&format!("release {arguments} --pins mirror-rocm7 --install-tools"));
        Ran::of(with_callers_cache(&mut command)).exits(0).stdout.trim().to_owned()
    });
}

#[test]
#[ignore = "a real build"]
fn stable_and_nightly_from_real_builds() {
    for (name, backend) in [("llama-rocm-thin", "rocm-stable"), ("llama-rocm", "rocm-nightly")] {
        let arguments = format!("{name} --gpu gfx1151");
        from_a_real_build(&arguments, "llama", 110501, ["llamacpp", backend, "llama-server"]);
    }
}

#[test]
#[ignore = "a real build"]
fn whisper_from_a_real_build() {
    let names = ["whispercpp", "rocm", "whisper-server"];
    from_a_real_build("whisper-rocm --gpu gfx120X", "whisper", 120001, names);
}

#[test]
#[ignore = "a real build"]
fn vulkan_from_real_builds() {
    from_a_real_build("llama-vulkan", "llama", 110501, ["llamacpp", "vulkan", "llama-server"]);
    from_a_real_build(
        "whisper-vulkan",
        "whisper",
        110501,
        ["whispercpp", "vulkan", "whisper-server"],
    );
}
