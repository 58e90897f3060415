//! The real llama-server's page, in Chromium.

use super::with_callers_cache;
use crate::support::{PACKAGE, Ran, Sandbox};

#[test]
#[ignore = "a real build"]
fn a_browser_chats_with_the_model() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp -rL '{PACKAGE}/recipes' .; sed -i '/^package = /d' recipes/llama-cpu.toml"
    ));
    // The smoke test's model counts, and exists only while that test runs.
    let model = sandbox.path("model.gguf");
    sandbox.append(
        "recipes/llama-cpu.toml",
        &format!(
            "[[smoke.commands]]\nname = 'keep the model'\nprogram = 'llama-quantize'
        args = ['{{llama-model-half}}', '{model}', 'COPY']\nexpect = ['total time']"
        ),
    );
    let mut release = sandbox.command("release llama-cpu --pins mirror --install-tools");
    Ran::of(with_callers_cache(&mut release)).exits(0);
    sandbox.sh("mkdir x; tar -xf dist/*/*/*.tar.gz --strip-components=1 -C x; test -s x/licenses/svelte/LICENSE");
    let page = sandbox.sh(&format!(
        "python3 '{PACKAGE}/tests/fixtures/chat.py' x/llama-server model.gguf 'one two' five"
    ));
    assert!(page.contains("three four five"), "{page}");
}
