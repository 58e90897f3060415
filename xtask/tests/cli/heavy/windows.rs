//! The real whisper.cpp, for Windows.

#[test]
#[ignore = "a real build"]
fn the_gate_and_wine_agree_on_a_lost_dll_and_a_lost_export() {
    let sandbox = super::release("whisper-cpu --os windows");
    sandbox.sh("unzip -qd x dist/*/*/*.zip");
    sandbox.is_sound("x");
    let is_refused = |check: &str, cause: &str| {
        sandbox.is_broken("x", check, cause);
        // Given any two files, the program gets as far as the call.
        let ran = sandbox
            .wine("x/whisper-cli.exe -m x/licenses/whisper.cpp/LICENSE -f x/whisper-cli.exe");
        assert!(ran.code != Some(0) && ran.mentions(cause), "{ran:?}");
    };
    sandbox.sh("mv x/libwinpthread-1.dll aside");
    is_refused("libraries", "libwinpthread-1.dll");
    sandbox.sh("mv aside x/libwinpthread-1.dll");
    sandbox.remove_export("x/libwhisper.dll", "whisper_context_default_params");
    is_refused("symbols", "whisper_context_default_params");
}
